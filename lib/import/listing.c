#include "import/listing.h"

#include <string.h>

#include "base/json.h"
#include "front/job.h"
#include "import/tidy.h"

typedef struct {
    const dtf_listing_request *request;
    json_t *nodes;
    const char **names; // by node id
    dtf_map taken;      // the names that are kept; and each stem with its "#", for how often it has been used
    dtf_arena arena;
} lister;

static const char *derived_name(lister *self, const char *stem) {
    json_auto_t *valid = dtf_json_text(dtf_arena_format(&self->arena, "%.300s", stem)); // a bad byte may become three
    char *clean = dtf_arena_format(&self->arena, "%s%s#", *stem == '^' ? "_" : "", json_string_value(valid));
    dtf_make_printable(clean);
    for (char *c = clean; *c; c++)
        *c = *c == '\n' || *c == '\t' ? ' ' : *c;
    for (;;) {
        uintptr_t number = (uintptr_t)dtf_map_get(&self->taken, clean) + 1;
        dtf_map_put(&self->taken, clean, (void *)number);
        const char *name = dtf_arena_format(&self->arena, "%s%ju", clean, (uintmax_t)number);
        if (!dtf_map_get(&self->taken, name) && !dtf_node_reader_has(self->request->own_nodes, name))
            return name;
    }
}

static dtf_status add_node(lister *self, const char *name, const char *op, json_t *attrs, const dtf_output *inputs,
                           int input_count) {
    DTF_AUTO_FREE char *printable = dtf_strdup(name);
    dtf_make_printable(printable);
    if (!*name || *name == '^' || strlen(name) > DTF_JOB_MAX_NAME || strpbrk(name, "\n\t") ||
        strcmp(name, printable) != 0)
        return dtf_invalid("a model has the name \"%.200s\"; expected 1 to %d bytes, with no control character, and no "
                           "'^' first",
                           printable, DTF_JOB_MAX_NAME);
    json_t *node = json_pack("{s:s, s:s}", "name", name, "op", op), *list = input_count ? json_array() : NULL;
    for (int i = 0; i < input_count; i++) {
        const char *source = self->names[inputs[i].node->id];
        json_array_append_new(list,
                              inputs[i].port ? json_sprintf("%s:%d", source, inputs[i].port) : json_string(source));
    }
    json_object_set_new(node, "inputs", list);
    json_object_update(node, attrs);
    json_object_del(node, "_key"); // it follows from the new name
    json_array_append_new(self->nodes, node);
    return node ? DTF_OK : dtf_invalid("a model has a name that is not UTF-8");
}

bool dtf_names_first_output(const char *reference, const char *name) {
    return strncmp(reference, name, strlen(name)) == 0 && strcmp(reference + strlen(name), ":0") == 0;
}

// A second node for "x:0" would keep a feed from those that read "x".
static bool needs_no_alias(const char *name, dtf_output value) {
    return dtf_is_boundary(value.node) && !value.port && dtf_names_first_output(name, value.node->name);
}

static dtf_status list_all(lister *self, bool *listed) {
    const dtf_listing_request *request = self->request;
    DTF_CLEANUP(dtf_map_free) dtf_map sources = {0};
    DTF_EACH (name, request->names)
        dtf_map_put(&self->taken, *name, (void *)1);
    DTF_EACH (each, &request->graph->nodes) {
        if (!dtf_is_boundary(*each))
            continue;
        self->names[(*each)->id] = (*each)->name;
        dtf_map_put(&self->taken, (*each)->name, (void *)1);
    }
    DTF_EACH (variable, request->variables)
        listed[(*variable)->id] = true;
    DTF_EACH (each, &request->graph->nodes) {
        const dtf_node *node = *each;
        if (!listed[node->id] || node->written)
            continue;
        if (dtf_is_boundary(node))
            dtf_map_put(&sources, node->name, *each);
        else
            self->names[node->id] = derived_name(self, node->name);
        json_t *attrs =
            dtf_node_is(node, "Placeholder") ? json_object_get(request->placeholders, node->name) : node->attrs;
        DTF_TRY(add_node(self, self->names[node->id], node->op->name, attrs, node->inputs, node->input_count));
    }
    for (size_t i = 0; i < request->names->count; i++)
        if (!dtf_map_get(&sources, request->names->items[i]) &&
            !needs_no_alias(request->names->items[i], request->values->items[i]))
            DTF_TRY(add_node(self, request->names->items[i], "Identity", NULL, &request->values->items[i], 1));
    return DTF_OK;
}

dtf_status dtf_list_nodes(const dtf_listing_request *request, json_t **nodes) {
    lister self = {request, *nodes = json_array(),
                   .names = DTF_NEW_ARRAY(const char *, request->graph->nodes.count + 1)};
    DTF_AUTO_FREE bool *listed = dtf_find_needed(request->graph, request->values);
    dtf_status status = list_all(&self, listed);
    free(self.names);
    dtf_map_free(&self.taken);
    dtf_arena_free(&self.arena);
    return status;
}
