#include "front/sizes.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/number.h"
#include "ops/cut.h"
#include "ops/sized.h"

enum { LONGEST_NAME = 32 };

static bool is_name(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length && length <= LONGEST_NAME && !text[length] && !isdigit((unsigned char)*text);
}

// 0 if the graph has no such name.
static int number_of(const dtf_graph *graph, const char *name) {
    int number = graph->dim_names.count;
    while (number && strcmp(graph->dim_names.names[number], name) != 0)
        number--;
    return number;
}

static dtf_status name_axis(dtf_graph *graph, const json_t *entry, size_t axis, int *number) {
    dtf_dim_names *names = &graph->dim_names;
    const char *name = json_string_value(entry);
    if (!is_name(name))
        return dtf_invalid("expected a number, or a name of up to %d letters, digits and '_', found %s", LONGEST_NAME,
                           dtf_json_describe(entry).chars);
    *number = number_of(graph, name);
    if (*number == DTF_BATCH_NAME && axis > 0)
        return dtf_invalid("only the first axis can be \"batch\"");
    if (*number)
        return DTF_OK;
    if (names->count == DTF_MAX_DIM_NAMES)
        return dtf_invalid("a graph has at most %d names for sizes", DTF_MAX_DIM_NAMES);
    *number = ++names->count;
    names->names[*number] = dtf_arena_strdup(&graph->arena, name);
    return DTF_OK;
}

static dtf_status name_placeholder_axes(dtf_graph *graph, json_t *shape, json_t *attrs) {
    json_t *numbers = json_array(), *entry;
    json_object_set_new(attrs, "_names", numbers);
    size_t axis;
    json_array_foreach (shape, axis, entry) {
        int number = 0;
        if (json_is_string(entry)) {
            DTF_TRY(name_axis(graph, entry, axis, &number));
            json_array_set_new(shape, axis, json_integer(DTF_UNKNOWN));
        }
        json_array_append_new(numbers, json_integer(number));
    }
    return DTF_OK;
}

// The nearest of the inputs and what they are computed from that has an axis of this size; or "none".
static dtf_output find_sized(const dtf_outputs *inputs, int64_t size, int *axis) {
    DTF_CLEANUP(dtf_int_map_free) dtf_int_map seen = {0};
    DTF_AUTO_FREE dtf_outputs queue = {0};
    DTF_EACH (input, inputs)
        DTF_PUSH(&queue, *input);
    for (size_t next = 0; next < queue.count; next++) {
        dtf_output value = queue.items[next];
        const dtf_shape *shape = &dtf_output_spec(value)->shape;
        for (*axis = 0; *axis < shape->rank; ++*axis)
            if (shape->dims[*axis] == size)
                return value;
        if (dtf_int_map_get(&seen, (uint64_t)value.node->id))
            continue;
        dtf_int_map_put(&seen, (uint64_t)value.node->id, value.node);
        for (int i = 0; i < value.node->input_count; i++)
            DTF_PUSH(&queue, value.node->inputs[i]);
    }
    return (dtf_output){0};
}

// Multiplies the expression by the named size, which it reads from a further input.
static dtf_status add_factor(const dtf_graph *graph, const char *name, json_t **product, dtf_outputs *inputs) {
    int number = number_of(graph, name), axis = 0;
    dtf_output sized = number ? find_sized(inputs, dtf_dim_named(number), &axis) : (dtf_output){0};
    if (!sized.node) {
        dtf_speller speller = {.wrong = name};
        for (int other = 1; !number && other <= graph->dim_names.count; other++)
            dtf_speller_offer(&speller, graph->dim_names.names[other]);
        return dtf_invalid("\"%s\" names no axis of a placeholder that \"%s\" is computed from%s", name,
                           dtf_node_label(inputs->items[0].node), dtf_speller_hint(&speller).chars);
    }
    if (inputs->count > DTF_MOST_SIZE_INPUTS)
        return dtf_invalid("expected at most %d names", DTF_MOST_SIZE_INPUTS);
    json_t *factor = json_pack("[s, i, i]", "size", (int)inputs->count, axis);
    *product = *product ? json_pack("[s, o, o]", "*", *product, factor) : factor;
    DTF_PUSH(inputs, sized);
    return DTF_OK;
}

static dtf_status read_product(const dtf_graph *graph, json_t *shape, size_t axis, json_t *sizes, dtf_outputs *inputs) {
    const json_t *entry = json_array_get(shape, axis);
    DTF_AUTO_FREE char *text = dtf_strdup(json_string_value(entry));
    json_auto_t *named = NULL;
    int64_t product = 1;
    for (char *rest = text, *factor; (factor = strsep(&rest, "*"));) {
        factor += strspn(factor, " ");
        for (size_t end = strlen(factor); end && factor[end - 1] == ' ';)
            factor[--end] = '\0';
        int number;
        if (is_name(factor))
            DTF_TRY(add_factor(graph, factor, &named, inputs));
        else if (!dtf_parse_digits(factor, INT_MAX, &number) || number < 1 ||
                 !dtf_checked_mul(product, number, &product))
            return dtf_invalid("expected a number, a name, or a product such as \"4*length\", found %s",
                               dtf_json_describe(entry).chars);
    }
    if (named)
        json_array_set_new(sizes, axis, json_pack("[s, I, O]", "*", (json_int_t)product, named));
    json_array_set_new(shape, axis, json_integer(product));
    return DTF_OK;
}

static dtf_status read_products(const dtf_graph *graph, json_t *shape, json_t *attrs, dtf_outputs *inputs) {
    json_t *sizes = json_array();
    json_object_set_new(attrs, "_sizes", sizes);
    for (size_t axis = 0; axis < DTF_MIN(json_array_size(shape), DTF_MAX_RANK); axis++) {
        json_array_append_new(sizes, json_null());
        if (json_is_string(json_array_get(shape, axis)))
            DTF_TRY(read_product(graph, shape, axis, sizes, inputs));
    }
    return DTF_OK;
}

dtf_status dtf_read_named_sizes(dtf_graph *graph, const dtf_op *op, json_t *attrs, dtf_outputs *inputs) {
    bool placeholder = strcmp(op->name, "Placeholder") == 0, named = false;
    if (strcmp(op->name, "Reshape") == 0 && inputs->count != 1)
        return dtf_invalid("expected 1 input (x), found %zu", inputs->count);
    json_t *written = json_object_get(attrs, "shape"), *entry;
    size_t axis;
    json_array_foreach (written, axis, entry)
        named |= json_is_string(entry);
    if (!named || !(placeholder || (op->fields == dtf_shape_fields && inputs->count)))
        return DTF_OK;
    json_t *shape = json_copy(written);
    json_object_set_new(attrs, "shape", shape);
    return dtf_context(placeholder ? name_placeholder_axes(graph, shape, attrs)
                                   : read_products(graph, shape, attrs, inputs),
                       "\"shape\"");
}

// --- Broadcasting

// As it would be written for a Reshape, with ones before and after it.
static dtf_phrase padded_shape(const dtf_graph *graph, const dtf_shape *shape, int before, int after) {
    DTF_AUTO_FREE dtf_text text = {0};
    for (int axis = -before; axis < shape->rank + after; axis++) {
        int64_t dim = axis < 0 || axis >= shape->rank ? 1 : shape->dims[axis];
        dtf_phrase size = dtf_dim_text(dim, &graph->dim_names);
        dtf_text_printf(&text, dim >= 0 || *size.chars == '?' ? "%s%s" : "%s\"%s\"", text.length ? ", " : "",
                        *size.chars == '?' ? "-1" : size.chars);
    }
    dtf_phrase phrase;
    (void)snprintf(phrase.chars, sizeof phrase.chars, "[%.180s]", dtf_text_get(&text));
    return phrase;
}

dtf_status dtf_check_broadcast(const dtf_graph *graph, const dtf_node *node) {
    if (node->op->cut != dtf_cut_elementwise || dtf_shape_batch_degree(&node->outputs[0].shape) < 2)
        return DTF_OK;
    int longest = -1, shortest = -1;
    for (int i = 0; i < node->input_count; i++) {
        const dtf_shape *shape = &dtf_input_spec(node, i)->shape;
        if (dtf_shape_batch_degree(shape) > 1)
            return DTF_OK;
        if (dtf_shape_batch_degree(shape) && (longest < 0 || shape->rank > dtf_input_spec(node, longest)->shape.rank))
            longest = i;
        if (dtf_shape_batch_degree(shape) && (shortest < 0 || shape->rank < dtf_input_spec(node, shortest)->shape.rank))
            shortest = i;
    }
    const dtf_shape *wide = &dtf_input_spec(node, longest)->shape, *narrow = &dtf_input_spec(node, shortest)->shape;
    int missing = wide->rank - narrow->rank;
    if (!missing)
        return DTF_OK;
    const char *name = dtf_node_label(node->inputs[shortest].node);
    return dtf_invalid("%s from \"%s\" and %s from \"%s\" would broadcast to %s, each example against every other; to "
                       "match them one to one, Reshape \"%s\" to %s, or if all pairs are meant, to %s",
                       dtf_shape_named_text(wide, &graph->dim_names).chars, dtf_node_label(node->inputs[longest].node),
                       dtf_shape_named_text(narrow, &graph->dim_names).chars, name,
                       dtf_shape_named_text(&node->outputs[0].shape, &graph->dim_names).chars, name,
                       padded_shape(graph, narrow, 0, missing).chars, padded_shape(graph, narrow, missing, 0).chars);
}
