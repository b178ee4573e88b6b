#include "data/request.h"

dtf_status dtf_check_column_count(size_t count) {
    if (count > DTF_MAX_COLUMNS)
        return dtf_invalid("%zu placeholders are read from the data, over the limit of %d", count, DTF_MAX_COLUMNS);
    return count ? DTF_OK : dtf_invalid("no placeholder is read from the data");
}

json_t *dtf_column_request_to_json(const dtf_column_request *request) {
    const dtf_value_bound *bound = &request->bound;
    json_t *json = json_pack("{s:s, s:O?, s:o}", "placeholder", request->placeholder, "source", request->source, "spec",
                             dtf_spec_to_json(&request->spec));
    if (bound->node)
        json_object_set_new(json, "bound",
                            json_pack("{s:s, s:I, s:b}", "node", bound->node, "most", (json_int_t)bound->most,
                                      "truncated", bound->truncated));
    if (request->batch)
        json_object_set_new(json, "batch", json_integer(request->batch));
    return json;
}

dtf_status dtf_column_request_from_json(json_t *json, dtf_column_request *request) {
    typedef struct {
        const char *placeholder;
        json_t *source, *spec, *bound;
        int64_t batch;
    } request_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(request_fields, placeholder, STRING), .required = true},
        {DTF_FIELD(request_fields, source, JSON), .required = true},
        {DTF_FIELD(request_fields, spec, JSON), .required = true},
        {DTF_FIELD(request_fields, bound, JSON)},
        {DTF_FIELD(request_fields, batch, INT), .max = 0x1p53},
        {0},
    };
    static const dtf_field bound_fields[] = {
        {DTF_FIELD(dtf_value_bound, node, STRING), .required = true},
        {DTF_FIELD(dtf_value_bound, most, INT), .required = true, .min = -1, .max = 0x1p53},
        {DTF_FIELD(dtf_value_bound, truncated, BOOL), .required = true},
        {0},
    };
    request_fields read;
    DTF_TRY(dtf_fields_parse(fields, json, &read));
    *request = (dtf_column_request){.placeholder = read.placeholder, .source = read.source, .batch = read.batch};
    DTF_TRY_IN(dtf_partial_spec_from_json(read.spec, &request->spec), "\"spec\"");
    if (read.bound)
        DTF_TRY_IN(dtf_fields_parse(bound_fields, read.bound, &request->bound), "\"bound\"");
    return DTF_OK;
}
