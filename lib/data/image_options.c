#include "data/image_options.h"

#include "base/fields.h"
#include "base/json.h"
#include "formats/image.h"

const char *const dtf_image_label_names[] = {"folder", "top_folder", NULL};

static dtf_status parse_resize(json_t *resize, dtf_image_framing *framing) {
    static const char *const rules[] = {"stretch", "cover", "contain", NULL};
    int64_t side;
    if (json_is_string(resize)) {
        int rule;
        DTF_TRY(dtf_parse_choice(resize, rules, &rule));
        framing->rule = (dtf_resize_rule)rule;
    } else if (dtf_json_to_int(resize, &side) && side >= 1 && side <= DTF_MAX_IMAGE_SIDE) {
        framing->rule = DTF_RESIZE_SHORTER_SIDE;
        framing->shorter_side = (int)side;
    } else {
        return dtf_invalid("expected \"stretch\", \"cover\", \"contain\" or the shorter side's pixels, found %s",
                           dtf_json_describe(resize).chars);
    }
    return DTF_OK;
}

static dtf_status parse_range(json_t *json, double least, double most, double range[2]) {
    if (!json || (json_unpack(json, "[F, F!]", &range[0], &range[1]) == 0 && least <= range[0] &&
                  range[0] <= range[1] && range[1] <= most))
        return DTF_OK;
    return dtf_invalid("expected [least, most], from %g to %g", least, most);
}

static dtf_status parse_random_crop(json_t *crop, dtf_image_framing *framing) {
    typedef struct {
        json_t *scale, *ratio;
    } ranges;
    static const dtf_field fields[] = {{DTF_FIELD(ranges, scale, JSON)}, {DTF_FIELD(ranges, ratio, JSON)}, {0}};
    if (json_is_boolean(crop))
        return DTF_OK;
    if (!json_is_object(crop))
        return dtf_invalid("expected true, false, or an object with \"scale\" and \"ratio\", found %s",
                           dtf_json_describe(crop).chars);
    ranges given;
    DTF_TRY(dtf_fields_parse(fields, crop, &given));
    DTF_TRY_IN(parse_range(given.scale, 0.001, 1, framing->scale), "\"scale\"");
    return dtf_context(parse_range(given.ratio, 0.01, 100, framing->ratio), "\"ratio\"");
}

dtf_status dtf_image_framing_parse(json_t *resize, json_t *random_crop, dtf_image_framing *framing) {
    bool random = random_crop && !json_is_false(random_crop);
    // A model that learns from crops sees little distortion, so it is evaluated with none.
    *framing =
        (dtf_image_framing){random ? DTF_RESIZE_COVER : DTF_RESIZE_STRETCH, 0, random, {0.08, 1}, {0.75, 4.0 / 3}};
    if (resize)
        DTF_TRY_IN(parse_resize(resize, framing), "\"resize\"");
    return random_crop ? dtf_context(parse_random_crop(random_crop, framing), "\"random_crop\"") : DTF_OK;
}
