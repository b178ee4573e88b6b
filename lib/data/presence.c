#include "data/presence.h"

#include <inttypes.h>
#include <math.h>

#include "data/coder.h"

#define LEAST_CHANCE 1e-9

void dtf_presence_add_file(dtf_presence *presence, const char *path, int64_t having, int64_t records) {
    if (having) {
        presence->having += having;
        presence->records += records;
    } else if (records > presence->lacking_records) {
        presence->lacking = path;
        presence->lacking_records = records;
    }
}

static double log_falling(int64_t from, int64_t steps) {
    int sign;
    return lgamma_r((double)from + 1, &sign) - lgamma_r((double)(from - steps) + 1, &sign);
}

// That all the records with the name fall outside that file, if they were dealt at random.
static double chance_of(const dtf_presence *presence) {
    return exp(log_falling(presence->records, presence->having) -
               log_falling(presence->records + presence->lacking_records, presence->having));
}

dtf_status dtf_presence_check(const dtf_presence *presence, const char *kind, const char *name, bool strict) {
    if (!presence->lacking || !presence->having)
        return DTF_OK;
    bool always = presence->having == presence->records && presence->having > 1;
    if (!(strict && always) && chance_of(presence) > LEAST_CHANCE)
        return DTF_OK;
    return dtf_invalid("%s: no record has the %s %s, which %" PRId64 " of %" PRId64 " in other files have; if it is "
                       "missing there and not renamed, write it without a value in one record",
                       presence->lacking, kind, dtf_quote_text(name, strlen(name)).chars, presence->having,
                       presence->records);
}
