#include "values.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"

// With the fewest digits that give the same float32 back.
static void print_float(FILE *out, float number, bool as_json) {
    if (!isfinite(number)) {
        (void)fprintf(out, as_json ? "\"%s\"" : "%s", isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
        return;
    }
    char text[32];
    int digits = 0;
    do
        (void)snprintf(text, sizeof text, "%.*e", digits++, (double)number);
    while (digits < FLT_DECIMAL_DIG && strtof(text, NULL) != number);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= DBL_DIG)
        (void)fputs(text, out);
    else
        (void)fprintf(out, "%.*f", DTF_MAX(digits - 1 - exponent, 1), strtod(text, NULL));
}

static void print_string(FILE *out, const char *padded, int width, bool as_json) {
    DTF_AUTO_FREE char *text = dtf_format("%.*s", width, padded);
    json_auto_t *string = dtf_json_text(text);
    DTF_AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY | (as_json ? JSON_ENSURE_ASCII : 0));
    dtf_make_printable(quoted);
    (void)fputs(quoted, out);
}

static void print_element(FILE *out, const dtf_tensor *value, int64_t index, bool as_json) {
    const void *at = (const char *)value->data + (size_t)index * dtf_spec_item_size(&value->spec);
    switch (value->spec.dtype) {
    case DTF_FLOAT32:
        print_float(out, *(const float *)at, as_json);
        break;
    case DTF_INT32:
        (void)fprintf(out, "%" PRId32, *(const int32_t *)at);
        break;
    case DTF_INT64:
        (void)fprintf(out, "%" PRId64, *(const int64_t *)at);
        break;
    case DTF_UINT8:
        (void)fprintf(out, "%d", *(const uint8_t *)at);
        break;
    case DTF_BOOL:
        (void)fputs(*(const uint8_t *)at ? "true" : "false", out);
        break;
    case DTF_STRING:
        print_string(out, at, value->spec.text_width, as_json);
        break;
    }
}

static void print_axis(FILE *out, const dtf_tensor *value, int axis, int64_t *next, bool as_json) {
    const dtf_shape *shape = &value->spec.shape;
    if (axis == shape->rank) {
        print_element(out, value, (*next)++, as_json);
        return;
    }
    (void)fputc('[', out);
    for (int64_t i = 0; i < shape->dims[axis] && !ferror(out); i++) {
        if (i > 0 && !as_json && axis < shape->rank - 1)
            (void)fprintf(out, ",\n%*s", axis + 1, "");
        else if (i > 0)
            (void)fputs(as_json ? "," : ", ", out);
        print_axis(out, value, axis + 1, next, as_json);
    }
    (void)fputc(']', out);
}

void print_value(FILE *out, const dtf_tensor *value, bool as_json) {
    int64_t next = 0;
    print_axis(out, value, 0, &next, as_json);
}
