#include "data/kept_image.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "formats/image_kind.h"

enum { MOST_JPEG_GROWTH = 2, MOST_PNG_GROWTH = 4, FASTEST_REDUCTION = 8 };

// The file or the pixels follow it.
typedef struct {
    dtf_image_header header;
    int reduction;
} prefix;

static int reduction_for(const dtf_image_target *target, const dtf_image_header *header) {
    const dtf_image_framing *framing = &target->framing;
    double area = framing->scale[0] * header->width * header->height;
    double side =
        fmin(sqrt(area * fmin(framing->ratio[0], 1 / framing->ratio[1])), fmin(header->width, header->height));
    return (int)fmax(side / DTF_MAX(DTF_MAX(target->width, target->height), framing->shorter_side), 1);
}

static dtf_pixels describe_pixels(const prefix *kept, const uint8_t *first) {
    dtf_pixel_box box = {0, 0, (int)dtf_ceil_div(kept->header.width, kept->reduction),
                         (int)dtf_ceil_div(kept->header.height, kept->reduction)};
    return (dtf_pixels){first, (size_t)box.width * (size_t)kept->header.channels, box, kept->header.channels,
                        .reduction = kept->reduction};
}

static size_t bytes_of(dtf_pixels pixels) {
    return pixels.row_bytes * (size_t)pixels.box.height;
}

static dtf_status shrink(const dtf_image_target *target, const prefix *kept, const uint8_t *file, size_t length,
                         dtf_image_scratch *scratch, uint8_t *out) {
    dtf_pixels whole, shrunk = describe_pixels(kept, out);
    dtf_image_frame frame = {{0, shrunk.box.width * kept->reduction, shrunk.box.width, 0, shrunk.box.width},
                             {0, shrunk.box.height * kept->reduction, shrunk.box.height, 0, shrunk.box.height},
                             .orientation = 1};
    DTF_TRY(dtf_decode_frame(target, &frame, file, length, true, scratch, &whole));
    dtf_canvas canvas = {out, shrunk.channels, (ptrdiff_t)shrunk.row_bytes, 1, shrunk.channels};
    return dtf_resample(&whole, &frame.x, &frame.y, &canvas, &scratch->filters);
}

static dtf_status verify(const dtf_image_target *target, const uint8_t *file, size_t length,
                         dtf_image_scratch *scratch) {
    dtf_image_request request = {
        {0, 0, 1, 1}, FASTEST_REDUCTION, target->channels == 1, target->background, .verify = true};
    return dtf_image_decode(file, length, &request, &scratch->decoded, &(dtf_pixels){0});
}

dtf_status dtf_keep_image(const dtf_image_target *target, const uint8_t *file, size_t length,
                          dtf_image_scratch *scratch, dtf_image_buffer *kept, size_t *kept_length) {
    prefix head;
    DTF_TRY(dtf_image_read_header(file, length, &head.header));
    head.header.channels = DTF_MIN(head.header.channels, target->channels);
    head.reduction = reduction_for(target, &head.header);
    size_t pixel_bytes = bytes_of(describe_pixels(&head, NULL));
    bool is_png = strcmp(dtf_image_kind(file, length), "PNG") == 0;
    if ((is_png && target->is_mask) || pixel_bytes > (is_png ? MOST_PNG_GROWTH : MOST_JPEG_GROWTH) * length)
        head.reduction = 0;
    *kept_length = sizeof head + (head.reduction ? pixel_bytes : length);
    DTF_TRY(dtf_image_buffer_reserve(kept, *kept_length));
    memcpy(kept->bytes, &head, sizeof head);
    if (head.reduction)
        return shrink(target, &head, file, length, scratch, kept->bytes + sizeof head);
    memcpy(kept->bytes + sizeof head, file, length);
    return verify(target, file, length, scratch);
}

static bool is_from_one_to(int value, int most) {
    return value >= 1 && value <= most;
}

dtf_status dtf_kept_image_read(const dtf_image_target *target, const uint8_t *bytes, size_t length,
                               dtf_kept_image *image) {
    prefix head = {0};
    if (length >= sizeof head)
        memcpy(&head, bytes, sizeof head);
    const dtf_image_header *header = &head.header;
    bool sound = is_from_one_to(header->width, DTF_MAX_IMAGE_SIDE) &&
                 is_from_one_to(header->height, DTF_MAX_IMAGE_SIDE) && is_from_one_to(header->orientation, 8) &&
                 (header->channels == 1 || header->channels == target->channels) &&
                 (head.reduction == 0 || (is_from_one_to(head.reduction, DTF_MAX_IMAGE_SIDE) &&
                                          bytes_of(describe_pixels(&head, NULL)) == length - sizeof head));
    if (!sound)
        return dtf_fail(DTF_FAILED, "its copy in the data cache is damaged; delete the cache's folder");
    *image = (dtf_kept_image){head.header, head.reduction, bytes + sizeof head, length - sizeof head};
    return DTF_OK;
}

dtf_status dtf_kept_image_draw(const dtf_image_target *target, const dtf_kept_image *image,
                               const dtf_image_frame *frame, dtf_image_scratch *scratch, uint8_t *example) {
    dtf_pixels pixels;
    if (image->reduction)
        pixels = describe_pixels(&(prefix){image->header, image->reduction}, image->bytes);
    else
        DTF_TRY(dtf_decode_frame(target, frame, image->bytes, image->length, false, scratch, &pixels));
    return dtf_draw_frame(target, frame, &pixels, scratch, example);
}
