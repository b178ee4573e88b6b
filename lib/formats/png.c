#include "formats/png.h"

#include <spng.h>
#include <string.h>

#include "base/memory.h"

enum { MOST_METADATA_BYTES = 1 << 26 };

static dtf_status check(int error) {
    if (error == SPNG_OK)
        return DTF_OK;
    if (error == SPNG_EMEM)
        return dtf_fail(DTF_FAILED, "no memory to decode the PNG");
    if (error == SPNG_IO_EOF)
        return dtf_invalid("the PNG is cut off");
    if (error == SPNG_ECHUNK_LIMITS)
        return dtf_invalid("the PNG has more metadata than the limit of 64 MB and 1000 chunks");
    return dtf_invalid("the PNG is damaged (%s)", spng_strerror(error));
}

static void free_context(spng_ctx **context) {
    spng_ctx_free(*context);
}

static dtf_status begin(const uint8_t *bytes, size_t length, spng_ctx **context, struct spng_ihdr *ihdr) {
    *context = spng_ctx_new(SPNG_CTX_IGNORE_ADLER32); // the chunks' CRCs cover the same bytes
    DTF_TRY(check(*context ? spng_set_png_buffer(*context, bytes, length) : SPNG_EMEM));
    DTF_TRY(check(spng_set_chunk_limits(*context, MOST_METADATA_BYTES, MOST_METADATA_BYTES)));
    DTF_TRY(check(spng_get_ihdr(*context, ihdr)));
    return dtf_image_check_size(ihdr->width, ihdr->height);
}

static bool is_grey(const struct spng_ihdr *ihdr) {
    return ihdr->color_type == SPNG_COLOR_TYPE_GRAYSCALE || ihdr->color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA;
}

// For a chunk that a file need not have.
static dtf_status check_optional(int error, bool *found) {
    *found = error == SPNG_OK;
    return check(error == SPNG_ECHUNKAVAIL ? SPNG_OK : error);
}

dtf_status dtf_png_read_header(const uint8_t *bytes, size_t length, dtf_image_header *header) {
    DTF_CLEANUP(free_context) spng_ctx *context = NULL;
    struct spng_ihdr ihdr;
    struct spng_exif exif;
    bool has_exif;
    DTF_TRY(begin(bytes, length, &context, &ihdr));
    DTF_TRY(check_optional(spng_get_exif(context, &exif), &has_exif));
    *header = (dtf_image_header){(int)ihdr.width, (int)ihdr.height, is_grey(&ihdr) ? 1 : 3,
                                 has_exif ? dtf_exif_orientation((const uint8_t *)exif.data, exif.length) : 1};
    return DTF_OK;
}

static bool is_drawn_in_alpha(const uint8_t *rgba, size_t count) {
    bool alpha_varies = false;
    for (const uint8_t *pixel = rgba; count--; pixel += 4) {
        if (memcmp(pixel, rgba, 3) != 0)
            return false;
        alpha_varies |= pixel[3] != rgba[3];
    }
    return alpha_varies;
}

// In place.
static void repack(uint8_t *bytes, size_t count, int from_channels, int channels) {
    uint8_t *out = bytes;
    for (const uint8_t *pixel = bytes; count--; pixel += from_channels)
        out = dtf_put_pixel(out, channels, pixel[0], pixel[1], pixel[2]);
}

static void lay_on(uint8_t *rgba, size_t count, int background) {
    for (uint8_t *pixel = rgba; count--; pixel += 4)
        for (int i = 0; i < 3; i++)
            pixel[i] = (uint8_t)((pixel[i] * pixel[3] + background * (255 - pixel[3]) + 127) / 255);
}

static dtf_status decode_indexes(spng_ctx *context, const struct spng_ihdr *ihdr, dtf_image_buffer *buffer,
                                 dtf_pixels *pixels) {
    size_t width = ihdr->width, depth = ihdr->bit_depth, packed_row = (width * depth + 7) / 8;
    DTF_TRY(dtf_image_buffer_reserve(buffer, width * ihdr->height));
    memset(buffer->bytes, 0, packed_row * ihdr->height); // an interlaced image's passes add their bits
    DTF_TRY(check(spng_decode_image(context, buffer->bytes, packed_row * ihdr->height, SPNG_FMT_PNG, 0)));
    for (size_t y = ihdr->height; depth < 8 && y-- > 0;)
        for (size_t x = width; x-- > 0;)
            buffer->bytes[y * width + x] =
                (uint8_t)(buffer->bytes[y * packed_row + x * depth / 8] << x * depth % 8) >> (8 - depth);
    *pixels = (dtf_pixels){buffer->bytes, width, {0, 0, (int)width, (int)ihdr->height}, 1, 1, .are_indexes = true};
    return check(spng_decode_chunks(context));
}

dtf_status dtf_png_decode(const uint8_t *bytes, size_t length, const dtf_image_request *request,
                          dtf_image_buffer *buffer, dtf_pixels *pixels) {
    DTF_CLEANUP(free_context) spng_ctx *context = NULL;
    struct spng_ihdr ihdr;
    struct spng_trns transparency;
    bool has_alpha;
    DTF_TRY(begin(bytes, length, &context, &ihdr));
    if (request->indexes && ihdr.color_type == SPNG_COLOR_TYPE_INDEXED)
        return decode_indexes(context, &ihdr, buffer, pixels);
    DTF_TRY(check_optional(spng_get_trns(context, &transparency), &has_alpha));
    has_alpha |=
        ihdr.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA || ihdr.color_type == SPNG_COLOR_TYPE_TRUECOLOR_ALPHA;
    int decoded = has_alpha ? 4 : is_grey(&ihdr) && ihdr.bit_depth == 8 ? 1 : 3;
    int format = decoded == 4 ? SPNG_FMT_RGBA8 : decoded == 3 ? SPNG_FMT_RGB8 : SPNG_FMT_G8;
    int channels = request->grey || is_grey(&ihdr) ? 1 : 3;
    size_t count = (size_t)ihdr.width * ihdr.height;
    DTF_TRY(dtf_image_buffer_reserve(buffer, count * (size_t)decoded));
    DTF_TRY(check(spng_decode_image(context, buffer->bytes, count * (size_t)decoded, format, SPNG_DECODE_TRNS)));
    DTF_TRY(check(spng_decode_chunks(context)));
    if (has_alpha && request->background != DTF_NO_BACKGROUND)
        lay_on(buffer->bytes, count, request->background);
    else if (has_alpha && is_drawn_in_alpha(buffer->bytes, count))
        return dtf_invalid("the PNG is one colour but for its transparency; set \"background\" to the grey that lies "
                           "behind it, such as 255");
    if (decoded != channels)
        repack(buffer->bytes, count, decoded, channels);
    *pixels = (dtf_pixels){buffer->bytes,
                           (size_t)channels * ihdr.width,
                           {0, 0, (int)ihdr.width, (int)ihdr.height},
                           channels,
                           .reduction = 1};
    return DTF_OK;
}
