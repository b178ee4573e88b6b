// An image on its way to an example: as a file, and as the cache keeps it for crops.
#include "accepted.h"
#include "base/memory.h"
#include "data/kept_image.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

enum { MOST_PIXELS = 1 << 18 }; // larger ones are only slower

static void draw_file(const dtf_image_target *target, const uint8_t *bytes, size_t length,
                      const dtf_image_header *header, dtf_image_scratch *scratch, uint8_t *example) {
    dtf_image_frame frame = dtf_fixed_frame(target, header);
    dtf_pixels pixels;
    if (accepted(dtf_decode_frame(target, &frame, bytes, length, true, scratch, &pixels)) &&
        dtf_draw_frame(target, &frame, &pixels, scratch, example))
        abort();
}

static dtf_status crop_kept(const dtf_image_target *target, const uint8_t *bytes, size_t length,
                            dtf_image_scratch *scratch, uint8_t *example) {
    dtf_kept_image image;
    DTF_TRY(dtf_kept_image_read(target, bytes, length, &image));
    dtf_image_frame frame = dtf_random_frame(target, &image.header, 0, (int64_t)length);
    return dtf_kept_image_draw(target, &image, &frame, scratch, example);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    int side = 1 + (int)(length % 13);
    dtf_image_framing framing = {(dtf_resize_rule)(length / 2 % 4), 20, true, {0.08, 1}, {0.75, 1.5}};
    dtf_image_target target = {side,
                               7,
                               length % 3 ? 3 : 1,
                               length % 2,
                               length % 5 ? DTF_NO_BACKGROUND : 9,
                               framing,
                               .is_mask = length % 11 == 0 && length % 3 == 0};
    DTF_AUTO_FREE uint8_t *example = malloc((size_t)side * 7 * (size_t)target.channels);
    DTF_CLEANUP(dtf_image_scratch_free) dtf_image_scratch scratch = {0};
    DTF_AUTO_FREE dtf_image_buffer kept = {0};
    dtf_image_header header;
    dtf_kept_image damaged;
    size_t kept_length;
    if (!accepted(dtf_image_read_header(bytes, length, &header))) {
        dtf_status status = dtf_kept_image_read(&target, bytes, length, &damaged);
        if (!status && damaged.reduction)
            status = crop_kept(&target, bytes, length, &scratch, example);
        dtf_status_free(status);
    } else if ((int64_t)header.width * header.height <= MOST_PIXELS) {
        draw_file(&target, bytes, length, &header, &scratch, example);
        // What has been kept must never fail in training.
        if (accepted(dtf_keep_image(&target, bytes, length, &scratch, &kept, &kept_length)) &&
            crop_kept(&target, kept.bytes, kept_length, &scratch, example))
            abort();
    }
    return 0;
}
