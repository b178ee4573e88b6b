#include "accepted.h"
#include "base/json.h"
#include "data/request.h"
#include "data/source.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

// No file is opened, since the input could name any.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    json_auto_t *json = NULL;
    dtf_column_request request;
    dtf_status status = dtf_json_parse((const char *)bytes, length, 1 << 20, &json);
    if (!status)
        status = dtf_column_request_from_json(json, &request);
    if (!status)
        status = dtf_source_check(request.source);
    accepted(status);
    return 0;
}
