#include "base/headroom.h"

#include <malloc.h>

#include "base/machine.h"
#include "base/memory.h"
#include "base/text.h"

double dtf_headroom(void) {
    double available = (double)dtf_machine_memory().available;
    return DTF_MAX(available - DTF_KEPT_FREE, 0);
}

dtf_status dtf_check_headroom(double bytes, const char *format, ...) {
    double room = bytes < DTF_TRIFLING_BYTES ? bytes : dtf_headroom();
    if (bytes > room && malloc_trim(0)) // glibc keeps what earlier work has freed
        room = dtf_headroom();
    if (bytes <= room)
        return DTF_OK;
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *what = dtf_vformat(format, args);
    va_end(args);
    return dtf_invalid("%s would take %s of memory, over the limit of %s that this process has free", what,
                       dtf_bytes_text((int64_t)DTF_MIN(bytes, 0x1p62)).chars, dtf_bytes_text((int64_t)room).chars);
}

dtf_status dtf_grow(dtf_growth *growth, double bytes, const char *what) {
    growth->bytes += bytes;
    if (growth->bytes <= growth->granted)
        return DTF_OK;
    double wanted = growth->bytes * 9 / 8;
    DTF_TRY(dtf_check_headroom(wanted, "%s", what));
    growth->granted = wanted;
    return DTF_OK;
}
