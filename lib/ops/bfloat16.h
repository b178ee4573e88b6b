// ToBfloat16 and FromBfloat16. A bfloat16 tensor is uint8 with a last axis of 2, the low byte first.
#pragma once

#include <stdint.h>

#include "base/formula.h"

// From a float32's bits, to the nearest and on a tie to even. Rounding must not turn a NaN into anything else.
DTF_FORMULA uint16_t dtf_round_to_bfloat16(uint32_t bits) {
    uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1), quiet_nan = bits | 0x00400000;
    return (uint16_t)(((bits & 0x7fffffff) > 0x7f800000 ? quiet_nan : rounded) >> 16);
}
