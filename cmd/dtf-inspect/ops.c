// The ops verb: the ops that a graph file may use, from the table that checks such files.
#include "ops/ops.h"

#include "inspect.h"
#include "table.h"

static const char *const kind_names[] = {
    [DTF_FIELD_BOOL] = "bool",     [DTF_FIELD_INT] = "integer",   [DTF_FIELD_REAL] = "number",
    [DTF_FIELD_STRING] = "string", [DTF_FIELD_CHOICE] = "choice", [DTF_FIELD_INTS] = "integers",
    [DTF_FIELD_JSON] = "json",
};

// NULL where the op works the default out from its inputs or other attributes.
static json_t *default_of(const dtf_field *field) {
    switch (field->kind) {
    case DTF_FIELD_BOOL:
        return json_boolean(field->fallback != 0);
    case DTF_FIELD_INT:
        return json_integer((json_int_t)field->fallback);
    case DTF_FIELD_REAL:
        return dtf_json_real(field->fallback);
    case DTF_FIELD_CHOICE:
        return json_string(field->choices[(int)field->fallback]);
    default:
        return NULL;
    }
}

static json_t *describe_attribute(const dtf_field *field) {
    json_t *choices = field->choices ? json_array() : NULL;
    for (const char *const *choice = field->choices; choice && *choice; choice++)
        json_array_append_new(choices, json_string(*choice));
    return json_pack("{s:s, s:s, s:b, s:o*, s:o*}", "name", field->name, "type", kind_names[field->kind], "required",
                     field->required, "default", field->required ? NULL : default_of(field), "choices", choices);
}

static dtf_status gather_ops(const inspect_options *options, json_t **document) {
    (void)options;
    json_t *ops = json_array();
    const dtf_op *op;
    for (size_t i = 0; (op = dtf_op_at(i)); i++) {
        if (op->flags & DTF_OP_INTERNAL)
            continue;
        json_t *attributes = json_array();
        for (const dtf_field *field = op->fields; field && field->name; field++)
            if (field->name[0] != '_')
                json_array_append_new(attributes, describe_attribute(field));
        json_array_append_new(ops, json_pack("{s:s, s:s, s:s, s:b, s:o}", "name", op->name, "inputs",
                                             op->inputs ? op->inputs : "", "summary", op->summary, "gradient",
                                             op->gradient != NULL, "attributes", attributes));
    }
    *document = json_pack("{s:o}", "ops", ops);
    return DTF_OK;
}

static void print_op(json_t *op) {
    print_line("%s(%s): %s", dtf_json_string_at(op, "name"), dtf_json_string_at(op, "inputs"),
               dtf_json_string_at(op, "summary"));
    json_t *attribute;
    EACH_AT (attribute, op, "attributes") {
        const json_t *choices = json_object_get(attribute, "choices"), *usual = json_object_get(attribute, "default");
        DTF_AUTO_FREE dtf_text text = {0};
        append_value(&text, choices ? choices : json_object_get(attribute, "type"), SIZE_MAX);
        if (dtf_json_bool_at(attribute, "required"))
            dtf_text_printf(&text, "; required");
        else
            dtf_text_printf(&text, "; %s", usual ? "default " : "optional");
        append_value(&text, usual, SIZE_MAX);
        print_line("    %-12s %s", dtf_json_string_at(attribute, "name"), text.chars);
    }
}

static void print_ops(const inspect_options *options, json_t *document) {
    (void)options;
    json_t *op;
    EACH_AT (op, document, "ops")
        print_op(op);
}

const inspect_verb ops_verb = {"ops", .gather = gather_ops, .print = print_ops,
                               .summary = "the ops, with their attributes",
                               .example = "dtf-inspect ops --json | jq -r '.ops[].name'"};
