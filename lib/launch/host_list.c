#include "launch/host_list.h"

#include <limits.h>
#include <string.h>

#include "base/number.h"
#include "cluster/address.h"
#include "cluster/spec.h"

// Adds every name that is `prefix` followed by an expansion of `pattern`.
static dtf_status expand(const char *prefix, const char *pattern, dtf_arena *arena, dtf_host_list *hosts) {
    int plain = (int)strcspn(pattern, "[]");
    DTF_AUTO_FREE char *stem = dtf_format("%s%.*s", prefix, plain, pattern);
    if (strlen(stem) > DTF_MAX_HOST || (!*stem && !pattern[plain]))
        return dtf_invalid("a name has %zu characters, expected 1 to %d", strlen(stem), DTF_MAX_HOST);
    if (!pattern[plain]) {
        if (hosts->count == DTF_MAX_TASKS)
            return dtf_invalid("there are more than %d hosts", DTF_MAX_TASKS);
        DTF_PUSH(hosts, dtf_arena_strdup(arena, stem));
        return DTF_OK;
    }
    const char *opening = pattern + plain, *closing = strchr(opening, ']');
    if (*opening != '[' || !closing)
        return dtf_invalid("its brackets do not match");
    DTF_AUTO_FREE char *ranges = dtf_format("%.*s", (int)(closing - opening - 1), opening + 1);
    for (char *rest = ranges; rest;) {
        char *last_text = strsep(&rest, ",");
        const char *first_text = strsep(&last_text, "-");
        int first, last;
        if (!dtf_parse_digits(first_text, INT_MAX - 1, &first) ||
            !dtf_parse_digits(last_text ? last_text : first_text, INT_MAX - 1, &last) || last < first)
            return dtf_invalid("expected numbers and rising ranges in brackets, as in n[01-04,07]");
        for (int number = first; number <= last; number++) {
            DTF_AUTO_FREE char *longer = dtf_format("%s%0*d", stem, (int)strlen(first_text), number);
            DTF_TRY(expand(longer, closing + 1, arena, hosts));
        }
    }
    return DTF_OK;
}

dtf_status dtf_host_list_expand(const char *text, dtf_arena *arena, dtf_host_list *hosts) {
    *hosts = (dtf_host_list){0};
    bool in_brackets = false;
    for (const char *start = text, *c = text;; c++) {
        in_brackets = *c == '[' || (in_brackets && *c != ']');
        if (*c && (*c != ',' || in_brackets))
            continue;
        DTF_AUTO_FREE char *pattern = dtf_format("%.*s", (int)(c - start), start);
        DTF_TRY_IN(expand("", pattern, arena, hosts), "host list \"%.200s\"", text);
        if (!*c)
            return DTF_OK;
        start = c + 1;
    }
}

static bool parse_run(char *text, int *count, int *times) {
    char *repeat = strstr(text, "(x"), *last = repeat ? strchr(repeat, '\0') - 1 : NULL;
    *times = 1;
    if (repeat) {
        if (*last != ')')
            return false;
        *repeat = *last = '\0';
    }
    return dtf_parse_digits(text, DTF_MAX_TASKS, count) &&
           (!repeat || dtf_parse_digits(repeat + 2, DTF_MAX_TASKS, times));
}

dtf_status dtf_count_list_expand(const char *text, dtf_count_list *counts) {
    *counts = (dtf_count_list){0};
    DTF_AUTO_FREE char *copy = dtf_strdup(text);
    for (char *rest = copy; rest;) {
        int count, times;
        if (!parse_run(strsep(&rest, ","), &count, &times) || counts->count + (size_t)times > DTF_MAX_TASKS)
            return dtf_invalid("found \"%.200s\", expected counts like 2(x3),1 for at most %d hosts", text,
                               DTF_MAX_TASKS);
        while (times-- > 0)
            DTF_PUSH(counts, count);
    }
    return DTF_OK;
}
