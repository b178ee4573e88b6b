#include "protocol/stored.h"

#include <inttypes.h>

#include "base/text.h"

char *dtf_stored_state_key(const dtf_stored *stored) {
    return dtf_format("%s:%s:%" PRId64, stored->variable, stored->slot,
                      dtf_stored_is_table(stored) ? stored->table.part : stored->first_row);
}

char *dtf_stored_text(const dtf_stored *stored) {
    return dtf_stored_is_table(stored) ? dtf_keyed_form_text(&stored->table)
                                       : dtf_strdup(dtf_spec_text(&stored->whole).chars);
}

int dtf_stored_add(dtf_stored_list *list, dtf_stored stored, dtf_arena *arena) {
    if (dtf_stored_is_of_variable(&stored)) {
        DTF_AUTO_FREE char *key = dtf_stored_state_key(&stored);
        stored.key = dtf_arena_format(arena, "%s%s", key, stored.role == DTF_STORED_BEST ? ":best" : "");
        stored.name = *stored.slot ? dtf_arena_format(arena, "%s/%s", stored.variable, stored.slot) : stored.variable;
    } else {
        stored.key = dtf_arena_format(arena, "%s:%zu", dtf_stored_role_names[stored.role], list->count);
        stored.variable = stored.slot = "";
    }
    DTF_PUSH(list, stored);
    return (int)list->count - 1;
}
