// The codecs of Parquet's pages.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

const char *dtf_parquet_codec_name(int codec);

// An error unless it can be read.
DTF_MUST_USE dtf_status dtf_parquet_check_codec(int codec);

// False if no stream of that codec grows so much, which is worth asking before memory is taken.
bool dtf_parquet_may_unpack_to(int codec, size_t packed_length, size_t length);

// False unless the bytes unpack to exactly `length`. Both lengths are within a page's limit.
bool dtf_parquet_unpack(int codec, const uint8_t *packed, size_t packed_length, uint8_t *out, size_t length);
