// Input may be refused, but only as invalid and with a message.
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#include "base/status.h"

static inline bool accepted(dtf_status status) {
    bool ok = !status;
    if (!ok && (status->code != DTF_INVALID || !*status->message))
        abort();
    dtf_status_free(status);
    return ok;
}
