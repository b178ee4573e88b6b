#include "import/windows.h"

json_t *dtf_pair_json(const int64_t pair[2]) {
    return json_pack("[I, I]", (json_int_t)pair[0], (json_int_t)pair[1]);
}

json_t *dtf_window_attrs(const int64_t strides[2], const int64_t dilations[2], const char *same, const int64_t *before,
                         const int64_t *after) {
    json_t *attrs = json_pack("{s:o}", "strides", dtf_pair_json(strides));
    if (dilations[0] != 1 || dilations[1] != 1)
        json_object_set_new(attrs, "dilations", dtf_pair_json(dilations));
    if (same)
        json_object_set_new(attrs, "padding", json_string(same));
    else if (before)
        json_object_set_new(attrs, "paddings",
                            json_pack("[o, o]", dtf_pair_json((int64_t[]){before[0], after[0]}),
                                      dtf_pair_json((int64_t[]){before[1], after[1]})));
    return attrs;
}
