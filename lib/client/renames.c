#include "client/renames.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"

static size_t from_length(const char *rule) {
    return strcspn(rule, "=");
}

static dtf_status check_rules(const char *const *rules, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t length = from_length(rules[i]);
        if (!rules[i][length])
            return dtf_invalid("found \"%s\", expected FROM=TO", rules[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strncmp(rules[earlier], rules[i], length + 1) == 0)
                return dtf_invalid("\"%s\" and \"%s\" rename the same prefix", rules[earlier], rules[i]);
    }
    return DTF_OK;
}

// `count` if none applies.
static size_t rule_for(const char *name, const char *const *rules, size_t count) {
    size_t best = count;
    for (size_t i = 0; i < count; i++)
        if (strncmp(name, rules[i], from_length(rules[i])) == 0 &&
            (best == count || from_length(rules[i]) > from_length(rules[best])))
            best = i;
    return best;
}

dtf_status dtf_rename_all(const char *const *rules, size_t rule_count, const char *const *names, size_t count,
                          dtf_arena *arena, const char **renamed) {
    DTF_TRY(check_rules(rules, rule_count));
    DTF_AUTO_FREE bool *applied = DTF_NEW_ARRAY(bool, rule_count + 1);
    DTF_CLEANUP(dtf_map_free) dtf_map origins = {0};
    for (size_t i = 0; i < count; i++) {
        size_t index = rule_for(names[i], rules, rule_count);
        applied[index] = true;
        const char *rule = index < rule_count ? rules[index] : "=";
        renamed[i] = dtf_arena_format(arena, "%s%s", rule + from_length(rule) + 1, names[i] + from_length(rule));
        const char *rival = dtf_map_get(&origins, renamed[i]);
        if (rival)
            return dtf_invalid("\"%s\" and \"%s\" would both be named \"%s\"", rival, names[i], renamed[i]);
        dtf_map_put(&origins, renamed[i], (void *)names[i]);
    }
    for (size_t i = 0; i < rule_count; i++)
        if (!applied[i])
            return dtf_invalid("\"%s\" matches none of the file's names, such as \"%s\"", rules[i],
                               count ? names[0] : "");
    return DTF_OK;
}
