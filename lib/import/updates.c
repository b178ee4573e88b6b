#include "import/updates.h"

#include "base/json.h"

// A derived name has a number after its '#', and TensorFlow's have none.
#define VALUE_NAME "%s#update"

void dtf_name_update_values(const dtf_updates *updates, dtf_arena *arena, dtf_outputs *values, dtf_names *names) {
    DTF_EACH (update, updates) {
        DTF_PUSH(values, update->value);
        DTF_PUSH(names, dtf_arena_format(arena, VALUE_NAME, update->variable->name));
    }
}

static json_t *add_node(json_t *nodes, const char *variable, const char *op, json_t *inputs) {
    json_t *name = json_sprintf("%s#%s", variable, op);
    json_array_append_new(nodes, json_pack("{s:O, s:s, s:o}", "name", name, "op", op, "inputs", inputs));
    return name;
}

json_t *dtf_list_updates(const dtf_updates *updates, json_t *nodes) {
    json_t *entries = json_array();
    DTF_EACH (update, updates) {
        const char *variable = update->variable->name;
        bool is_real = update->variable->outputs->dtype == DTF_FLOAT32;
        json_auto_t *value = json_sprintf(VALUE_NAME, variable);
        json_t *assignment = NULL, *increment = NULL;
        if (!is_real || !update->adds)
            assignment =
                add_node(nodes, variable, update->adds ? "AssignAdd" : "Assign", json_pack("[s, O]", variable, value));
        if (is_real)
            increment = update->adds ? json_incref(value)
                                     : add_node(nodes, variable, "Sub", json_pack("[O, s]", value, variable));
        json_array_append_new(entries, json_pack("{s:s, s:o*, s:o*}", "variable", variable, "assignment", assignment,
                                                 "increment", increment));
    }
    return entries;
}
