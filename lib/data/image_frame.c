#include "data/image_frame.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"

static bool counts_channels(int64_t size) {
    return size == 1 || size == 3;
}

dtf_status dtf_image_target_init(const dtf_spec *spec, const dtf_image_framing *framing, int background,
                                 dtf_image_target *target) {
    const dtf_shape *shape = &spec->shape;
    const int64_t *dims = shape->dims;
    bool last = shape->rank == 3 && counts_channels(dims[2]);
    bool first = shape->rank == 3 && !last && counts_channels(dims[0]);
    if (dtf_shape_count(shape) == DTF_UNKNOWN)
        return dtf_invalid("images are resized to the placeholder, so it needs fixed sizes, found %s; for a model's "
                           "input, put a Placeholder of its name in \"nodes\"",
                           dtf_shape_text(shape).chars);
    if (shape->rank != 2 && !last && !first)
        return dtf_invalid(
            "an image cannot be %s; expected [height, width], or that with 1 or 3 channels last or first%s",
            dtf_shape_text(shape).chars, dtf_shape_count(shape) == 1 ? ", or \"label\": \"folder\" in the source" : "");
    int64_t height = dims[first], width = dims[first + 1];
    if (height > DTF_MAX_IMAGE_SIDE || width > DTF_MAX_IMAGE_SIDE || height * width > DTF_MAX_IMAGE_PIXELS)
        return dtf_invalid("an image cannot be %s; expected at most %d pixels, and %d on a side",
                           dtf_shape_text(shape).chars, DTF_MAX_IMAGE_PIXELS, DTF_MAX_IMAGE_SIDE);
    int channels = last ? (int)dims[2] : first ? (int)dims[0] : 1;
    bool is_mask = channels == 1 && (spec->dtype == DTF_INT32 || spec->dtype == DTF_INT64);
    *target = (dtf_image_target){(int)height, (int)width, channels, first, background, *framing, is_mask};
    if (framing->rule == DTF_RESIZE_SHORTER_SIDE && framing->shorter_side < DTF_MAX(height, width))
        return dtf_invalid("\"resize\": found %d, expected at least %d, so that a crop of %s fits",
                           framing->shorter_side, (int)DTF_MAX(height, width), dtf_shape_text(shape).chars);
    return DTF_OK;
}

// --- EXIF's orientations, as what is done to the stored image to show it

static bool swaps_axes(int orientation) {
    return orientation >= 5;
}

static bool mirrors_stored_x(int orientation) {
    return orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
}

static bool mirrors_stored_y(int orientation) {
    return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
}

typedef struct {
    int64_t width, height;
} extent;

static extent shown_size(const dtf_image_header *header) {
    return swaps_axes(header->orientation) ? (extent){header->height, header->width}
                                           : (extent){header->width, header->height};
}

// From axes of the image as it is shown.
static dtf_image_frame make_frame(const dtf_image_target *target, const dtf_image_header *header, dtf_resampled_axis x,
                                  dtf_resampled_axis y) {
    bool swaps = swaps_axes(header->orientation);
    dtf_image_frame frame = {swaps ? y : x, swaps ? x : y, (target->width - x.count) / 2,
                             (target->height - y.count) / 2, header->orientation};
    if (mirrors_stored_x(header->orientation))
        frame.x = dtf_mirror_axis(frame.x, header->width);
    if (mirrors_stored_y(header->orientation))
        frame.y = dtf_mirror_axis(frame.y, header->height);
    return frame;
}

// --- Frames

// Sizes round down and an odd margin's half rounds to even, as in torchvision's Resize and CenterCrop.
static extent scaled_size(const dtf_image_target *target, extent image) {
    dtf_resize_rule rule = target->framing.rule;
    extent box = {target->width, target->height};
    if (rule == DTF_RESIZE_STRETCH)
        return box;
    if (rule == DTF_RESIZE_SHORTER_SIDE)
        box.width = box.height = target->framing.shorter_side;
    bool wider = image.width * box.height > box.width * image.height;
    if (wider == (rule == DTF_RESIZE_CONTAIN))
        return (extent){box.width, DTF_MAX(box.width * image.height / image.width, 1)};
    return (extent){DTF_MAX(box.height * image.width / image.height, 1), box.height};
}

static dtf_resampled_axis centred(int64_t length, int64_t scaled, int room) {
    int count = (int)DTF_MIN(scaled, room);
    return (dtf_resampled_axis){0, (int)length, scaled, llrint((double)(scaled - count) / 2), count};
}

dtf_image_frame dtf_fixed_frame(const dtf_image_target *target, const dtf_image_header *header) {
    extent image = shown_size(header), scaled = scaled_size(target, image);
    return make_frame(target, header, centred(image.width, scaled.width, target->width),
                      centred(image.height, scaled.height, target->height));
}

typedef struct {
    int64_t seed, position, drawn;
} draws;

// From 0 to under 1.
static double draw(draws *from) {
    from->drawn++;
    return (double)(XXH3_64bits(from, sizeof *from) >> 11) * 0x1p-53;
}

static extent draw_crop_size(const dtf_image_framing *framing, extent image, draws *from) {
    enum { ATTEMPTS = 10 };
    const double *scale = framing->scale, *ratios = framing->ratio;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double area = (double)(image.width * image.height) * (scale[0] + (scale[1] - scale[0]) * draw(from));
        double ratio = ratios[0] * pow(ratios[1] / ratios[0], draw(from));
        extent crop = {llrint(sqrt(area * ratio)), llrint(sqrt(area / ratio))};
        if (crop.width >= 1 && crop.width <= image.width && crop.height >= 1 && crop.height <= image.height)
            return crop;
    }
    return (extent){0};
}

static extent largest_crop_size(const dtf_image_framing *framing, extent image) {
    int64_t widest = llrint((double)image.height * framing->ratio[1]);
    int64_t tallest = llrint((double)image.width / framing->ratio[0]);
    return (extent){DTF_MIN(image.width, DTF_MAX(widest, 1)), DTF_MIN(image.height, DTF_MAX(tallest, 1))};
}

dtf_image_frame dtf_random_frame(const dtf_image_target *target, const dtf_image_header *header, int64_t seed,
                                 int64_t position) {
    draws from = {seed, position, 0};
    extent image = shown_size(header), crop = draw_crop_size(&target->framing, image, &from);
    bool central = crop.width == 0;
    if (central)
        crop = largest_crop_size(&target->framing, image);
    int64_t spare_width = image.width - crop.width, spare_height = image.height - crop.height;
    int left = (int)(central ? spare_width / 2 : (int64_t)((double)(spare_width + 1) * draw(&from)));
    int top = (int)(central ? spare_height / 2 : (int64_t)((double)(spare_height + 1) * draw(&from)));
    return make_frame(target, header, (dtf_resampled_axis){left, (int)crop.width, target->width, 0, target->width},
                      (dtf_resampled_axis){top, (int)crop.height, target->height, 0, target->height});
}

// --- Drawing

void dtf_image_scratch_free(dtf_image_scratch *scratch) {
    free(scratch->decoded.bytes);
    free(scratch->filters.bytes);
    free(scratch->example.bytes);
}

dtf_status dtf_decode_frame(const dtf_image_target *target, const dtf_image_frame *frame, const uint8_t *file,
                            size_t length, bool verify, dtf_image_scratch *scratch, dtf_pixels *pixels) {
    dtf_image_request request = {dtf_resampled_box(&frame->x, &frame->y),
                                 dtf_harmless_reduction(&frame->x, &frame->y),
                                 target->channels == 1,
                                 target->background,
                                 verify,
                                 target->is_mask};
    return dtf_image_decode(file, length, &request, &scratch->decoded, pixels);
}

dtf_status dtf_draw_frame(const dtf_image_target *target, const dtf_image_frame *frame, const dtf_pixels *pixels,
                          dtf_image_scratch *scratch, uint8_t *example) {
    ptrdiff_t area = (ptrdiff_t)target->height * target->width;
    if ((ptrdiff_t)frame->x.count * frame->y.count < area)
        memset(example, DTF_MAX(target->background, 0), (size_t)(area * target->channels));
    ptrdiff_t across = target->channels_first ? 1 : target->channels, down = across * target->width;
    bool swaps = swaps_axes(frame->orientation);
    dtf_canvas canvas = {example + frame->top * down + frame->left * across, swaps ? down : across,
                         swaps ? across : down, target->channels_first ? area : 1, target->channels};
    if (mirrors_stored_x(frame->orientation)) {
        canvas.first += (frame->x.count - 1) * canvas.x_stride;
        canvas.x_stride = -canvas.x_stride;
    }
    if (mirrors_stored_y(frame->orientation)) {
        canvas.first += (frame->y.count - 1) * canvas.y_stride;
        canvas.y_stride = -canvas.y_stride;
    }
    return dtf_resample(pixels, &frame->x, &frame->y, &canvas, &scratch->filters);
}
