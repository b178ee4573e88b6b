// The options of format images.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/status.h"

typedef enum {
    DTF_RESIZE_STRETCH,
    DTF_RESIZE_COVER,   // the aspect is kept, and what sticks out is cut off
    DTF_RESIZE_CONTAIN, // the aspect is kept, and the rest is background
    DTF_RESIZE_SHORTER_SIDE,
} dtf_resize_rule;

typedef enum { DTF_LABEL_FOLDER, DTF_LABEL_TOP_FOLDER } dtf_image_label;

extern const char *const dtf_image_label_names[];

typedef struct {
    dtf_resize_rule rule;
    int shorter_side;
    bool random;               // training takes a random crop, in place of the rule
    double scale[2], ratio[2]; // the ranges of its share of the area, and of its width over its height
} dtf_image_framing;

// Either may be NULL.
DTF_MUST_USE dtf_status dtf_image_framing_parse(json_t *resize, json_t *random_crop, dtf_image_framing *framing);
