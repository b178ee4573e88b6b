// A placement in Graphviz's language. Names appear only inside labels, where they are plain text.
#include <stdio.h>
#include <string.h>

#include "cluster/device_name.h"
#include "inspect.h"
#include "table.h"

static void print_escaped(const char *text) {
    DTF_AUTO_FREE char *plain = dtf_strdup(text);
    make_one_line(plain);
    for (const char *c = plain; *c; c++) {
        if (*c == '&') // a label's entities would be expanded
            printf("&amp;");
        else
            printf(*c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    }
}

static void print_label(const char *first_line, const char *second_line) {
    printf("label=\"");
    print_escaped(first_line);
    printf("\\n");
    print_escaped(second_line);
    putchar('"');
}

static dtf_phrase task_of(const char *device) {
    dtf_device_name name = {0};
    dtf_status_free(dtf_device_name_parse(device, &name));
    return dtf_task_name(name.job, name.task);
}

static bool has_op(const json_t *node, const char *op) {
    return strcmp(dtf_json_string_at(node, "op"), op) == 0;
}

static bool is_variable(const json_t *node) {
    return has_op(node, "Variable") || has_op(node, "Table");
}

static bool is_drawn(const json_t *node, bool all) {
    return all || is_users_node(node) || strcmp(dtf_json_string_at(node, "kind"), "replica") == 0;
}

static void print_task(json_t *placement, const json_t *task, size_t number, bool all) {
    const char *name = dtf_json_string_at(task, "name");
    DTF_AUTO_FREE char *load =
        dtf_format("%s in memory, sends %s a step", dtf_bytes_text(dtf_json_int_at(task, "memory_bytes")).chars,
                   dtf_bytes_text(dtf_json_int_at(task, "bytes_per_step")).chars);
    printf("  subgraph cluster_%zu {\n    ", number);
    print_label(name, load);
    printf(";\n    task%zu [shape=point, style=invis];\n", number); // an empty box would not be drawn
    json_t *node;
    EACH_AT (node, placement, "nodes") {
        if (!is_drawn(node, all) || strcmp(task_of(dtf_json_string_at(node, "device")).chars, name) != 0)
            continue;
        printf("    n%zu [", node_index);
        print_label(dtf_json_string_at(node, "name"), dtf_json_string_at(node, "op"));
        printf("%s];\n", is_variable(node) ? ", style=filled" : "");
    }
    printf("  }\n");
}

// The place in the list of the node that an input names, or -1.
static json_int_t find_input(const json_t *places, const char *input) {
    input += *input == '^';
    const json_t *place = json_object_get(places, input);
    const char *colon = strrchr(input, ':');
    if (!place && colon) {
        DTF_AUTO_FREE char *name = dtf_format("%.*s", (int)(colon - input), input);
        place = json_object_get(places, name);
    }
    return place ? json_integer_value(place) : -1;
}

typedef DTF_VEC(json_int_t) node_places;

// What a variable has in common with the nodes that read it. No node's name holds a newline.
static char *storage_key(const json_t *node) {
    return dtf_format("%s\n%s", dtf_json_string_at(node, "label"), dtf_json_string_at(node, "device"));
}

static json_t *index_nodes(json_t *placement) {
    json_t *places = json_object(), *node;
    EACH_AT (node, placement, "nodes") {
        json_auto_t *place = json_integer((json_int_t)node_index);
        DTF_AUTO_FREE char *key = storage_key(node);
        json_object_set(places, dtf_json_string_at(node, "name"), place);
        if (is_variable(node))
            json_object_set(places, key, place);
    }
    return places;
}

static void push_inputs(const json_t *places, const json_t *node, node_places *pending) {
    DTF_AUTO_FREE char *key = storage_key(node);
    if (has_op(node, "ReadVariable") && json_object_get(places, key))
        DTF_PUSH(pending, dtf_json_int_at(places, key));
    json_t *input;
    EACH_AT (input, node, "inputs") {
        json_int_t place = json_is_string(input) ? find_input(places, json_string_value(input)) : -1;
        if (place >= 0)
            DTF_PUSH(pending, place);
    }
}

// An arrow passes through the nodes that are left out, and is dashed if it leaves its task.
static void print_arrows(json_t *placement, bool all) {
    const json_t *nodes = json_object_get(placement, "nodes");
    json_auto_t *places = index_nodes(placement);
    json_t *node;
    DTF_AUTO_FREE const json_t **reached_from = DTF_NEW_ARRAY(const json_t *, json_array_size(nodes) + 1);
    DTF_AUTO_FREE node_places pending = {0};
    EACH_AT (node, placement, "nodes") {
        if (is_drawn(node, all))
            push_inputs(places, node, &pending);
        while (pending.count) {
            size_t place = (size_t)pending.items[--pending.count];
            const json_t *source = json_array_get(nodes, place);
            if (reached_from[place] == node)
                continue;
            reached_from[place] = node;
            if (!is_drawn(source, all)) {
                push_inputs(places, source, &pending);
                continue;
            }
            bool crosses = strcmp(task_of(dtf_json_string_at(source, "device")).chars,
                                  task_of(dtf_json_string_at(node, "device")).chars) != 0;
            printf("  n%zu -> n%zu%s;\n", place, node_index, crosses ? " [style=dashed, color=blue]" : "");
        }
    }
}

void print_dot(json_t *placement, bool all) {
    printf("digraph placement {\n  node [shape=box];\n");
    json_t *task;
    EACH_AT (task, placement, "tasks")
        print_task(placement, task, task_index, all);
    print_arrows(placement, all);
    printf("}\n");
}
