#include "protocol/stored.h"

#include <inttypes.h>

int dtf_stored_add(dtf_stored_list *list, dtf_stored stored, dtf_arena *arena) {
    if (dtf_stored_is_state(&stored)) {
        stored.key = dtf_arena_format(arena, "%s:%s:%" PRId64, stored.variable, stored.slot, stored.first_row);
        stored.name = *stored.slot ? dtf_arena_format(arena, "%s/%s", stored.variable, stored.slot) : stored.variable;
    } else {
        stored.key = dtf_arena_format(arena, "%s:%zu", dtf_stored_role_names[stored.role], list->count);
        stored.variable = stored.slot = "";
    }
    DTF_PUSH(list, stored);
    return (int)list->count - 1;
}
