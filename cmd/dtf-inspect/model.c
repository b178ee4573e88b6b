// A model file: what it takes and gives, what is trained, and what dtf lacks.
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

#include "import/import.h"
#include "inspect.h"
#include "table.h"

static json_t *describe_ports(const dtf_model_ports *ports) {
    json_t *list = json_array();
    DTF_EACH (port, ports)
        json_array_append_new(
            list, json_pack("{s:o, s:o}", "name", dtf_json_text(port->name), "type", dtf_json_text(port->type)));
    return list;
}

static json_t *describe_weight(const dtf_weight *weight) {
    json_t *entry = json_pack("{s:o}", "name", dtf_json_text(weight->name));
    json_object_update_new(entry, dtf_spec_to_json(&weight->spec));
    bool unclear = weight->kind == DTF_WEIGHT_UNCLEAR && !weight->listing;
    json_object_update_new(entry, json_pack("{s:I, s:o, s:s}", "bytes", (json_int_t)dtf_spec_bytes(&weight->spec),
                                            "trained", unclear ? json_null() : json_boolean(weight->trained), "why",
                                            dtf_weight_reason(weight)));
    return entry;
}

static json_t *describe(const dtf_model *model) {
    json_t *variables = json_array(), *missing = json_array();
    DTF_EACH (weight, &model->weights)
        json_array_append_new(variables, describe_weight(weight));
    DTF_EACH (gap, &model->gaps)
        json_array_append_new(missing, json_pack("{s:o, s:o, s:I, s:o}", "op", dtf_json_text((*gap)->op), "reason",
                                                 dtf_json_text((*gap)->reason), "nodes", (json_int_t)(*gap)->count,
                                                 "first", dtf_json_text((*gap)->first_node)));
    DTF_AUTO_FREE char *signs = dtf_model_signs_of_inference(model);
    if (!signs && dtf_model_lacks_dropout(model))
        signs = dtf_strdup("it has no dropout");
    return json_pack("{s:o, s:s, s:o, s:o*, s:o, s:o, s:o, s:o, s:o}", "path", dtf_json_text(model->path), "format",
                     model->format_name, "producer", dtf_json_text(model->producer), "opset",
                     model->onnx ? json_integer(model->opset) : NULL, "inputs", describe_ports(&model->inputs),
                     "outputs", describe_ports(&model->outputs), "variables", variables, "missing", missing,
                     "for_inference", signs ? json_string(signs) : json_null());
}

static dtf_status gather_model(const inspect_options *options, json_t **result) {
    bool is_model = dtf_is_model_path(options->operand);
    json_auto_t *document = is_model ? json_pack("{s:{s:s}}", "model", "path", options->operand) : NULL;
    if (is_model && !document)
        return dtf_invalid("%s: expected a path in UTF-8", options->operand);
    if (!is_model)
        DTF_TRY_IN(dtf_job_read_file(options->operand, &document), "%s, which is not named *.onnx, *.meta or *.pb",
                   options->operand);
    DTF_EACH (assignment, &options->sets)
        DTF_TRY(dtf_job_override(document, *assignment));
    DTF_AUTO_FREE char *folder = dtf_strdup(options->operand);
    DTF_CLEANUP(dtf_models_free) dtf_models models = {0};
    dtf_status status = dtf_import_models(
        document, &(dtf_import_request){is_model ? NULL : dirname(folder), .describes = true}, &models);
    DTF_TRY(is_model ? status : dtf_context(status, "%s", options->operand));
    if (!models.count)
        return dtf_invalid("%s: expected a model's file, or a graph file with a \"model\"", options->operand);
    *result = json_pack("{s:[]}", "models");
    DTF_EACH (model, &models)
        json_array_append_new(json_object_get(*result, "models"), describe(model));
    return DTF_OK;
}

static void print_ports(json_t *model, const char *key, const char *headings) {
    table ports = table_new(headings);
    json_t *port;
    EACH_AT (port, model, key) {
        table_member(&ports, port, "name");
        table_member(&ports, port, "type");
    }
    putchar('\n');
    table_finish(&ports, NULL);
}

static void print_variables(json_t *model) {
    table variables = table_new("VARIABLE|TYPE|>BYTES|TRAINED|WHY");
    int64_t bytes[2] = {0};
    json_t *variable;
    EACH_AT (variable, model, "variables") {
        const json_t *trained = json_object_get(variable, "trained");
        table_member(&variables, variable, "name");
        table_spec(&variables, variable);
        table_bytes(&variables, variable, "bytes");
        table_cell(&variables, json_is_null(trained) ? "?" : json_is_true(trained) ? "yes" : "no");
        table_member(&variables, variable, "why");
        bytes[json_is_true(trained)] += dtf_json_int_at(variable, "bytes");
    }
    putchar('\n');
    table_finish(&variables, "It has no variables.");
    if (bytes[0] + bytes[1])
        print_line("%s of %s are trained.", dtf_bytes_text(bytes[1]).chars, dtf_bytes_text(bytes[0] + bytes[1]).chars);
}

static void print_missing(json_t *model) {
    table missing = table_new("DTF LACKS|>NODES|FIRST AT|BECAUSE OF");
    json_t *gap;
    EACH_AT (gap, model, "missing") {
        table_member(&missing, gap, "op");
        table_member(&missing, gap, "nodes");
        table_member(&missing, gap, "first");
        table_member(&missing, gap, "reason");
    }
    putchar('\n');
    table_finish(&missing, "dtf has all the ops that its outputs need.");
}

static void print_model(const inspect_options *options, json_t *document) {
    (void)options;
    json_t *model;
    EACH_AT (model, document, "models") {
        const char *producer = dtf_json_string_at(model, "producer"),
                   *signs = dtf_json_string_at(model, "for_inference");
        if (model_index)
            putchar('\n');
        DTF_AUTO_FREE char *format = json_object_get(model, "opset")
                                         ? dtf_format("opset %" PRId64, dtf_json_int_at(model, "opset"))
                                         : dtf_strdup(dtf_json_string_at(model, "format"));
        print_line("%s: %s%s%s", dtf_json_string_at(model, "path"), format, *producer ? ", from " : "", producer);
        print_ports(model, "inputs", "INPUT|TYPE");
        print_ports(model, "outputs", "OUTPUT|TYPE");
        print_variables(model);
        print_missing(model);
        if (!*signs)
            continue;
        putchar('\n');
        print_line("It may have been exported for inference: %s.", signs);
        if (!json_object_get(model, "opset")) {
            puts("It trains as it is. To train it as Keras would, save a signature with training=True, as in\n"
                 "dtf-tensorflow(5).");
            continue;
        }
        puts("It trains as it is. To train it as PyTorch would, export it with dtf_torch.export, or with\n"
             "  torch.onnx.export(model.train(), ..., dynamo=False, training=torch.onnx.TrainingMode.TRAINING,\n"
             "                    do_constant_folding=False)");
    }
}

const inspect_verb model_verb = {
    .name = "model",
    .operand = "FILE",
    .takes = TAKES_SET,
    .gather = gather_model,
    .print = print_model,
    .summary = "a model's inputs, outputs and variables",
    .example = "dtf-inspect model bert.onnx",
};
