#include "formats/jpeg.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "base/headroom.h"
#include "base/memory.h"

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    const uint8_t *bytes;
    size_t length;
    jmp_buf way_out;
    dtf_status failure;
} reader;

static _Noreturn void leave(j_common_ptr jpeg, dtf_status failure) {
    reader *r = jpeg->client_data;
    r->failure = failure;
    longjmp(r->way_out, 1);
}

static _Noreturn void on_error(j_common_ptr jpeg) {
    char text[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, text);
    switch (jpeg->err->msg_code) {
    case JWRN_JPEG_EOF:
        leave(jpeg, dtf_invalid("the JPEG is cut off"));
    case JERR_OUT_OF_MEMORY:
        leave(jpeg, dtf_fail(DTF_FAILED, "no memory to decode the JPEG"));
    case JERR_BAD_PRECISION:
    case JERR_SOF_UNSUPPORTED:
    case JERR_IMAGE_TOO_BIG:
        leave(jpeg, dtf_invalid("this kind of JPEG is not read (%s)", text));
    default:
        leave(jpeg, dtf_invalid("the JPEG is damaged (%s)", text));
    }
}

// Some cameras pad a scan with zeros. Other bytes that a scan leaves over mean that the decoder lost its way in it.
static bool passed_padding(const reader *r) {
    const uint8_t *end = r->jpeg.src->next_input_byte;
    size_t count = (size_t)r->errors.msg_parm.i[0];
    if (end < r->bytes || end > r->bytes + r->length || count > (size_t)(end - r->bytes))
        return false;
    while (count && end[-(ptrdiff_t)count] == 0)
        count--;
    return count == 0;
}

static void on_message(j_common_ptr jpeg, int level) {
    const reader *r = jpeg->client_data;
    int code = jpeg->err->msg_code;
    bool harmless = code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL ||
                    (code == JWRN_EXTRANEOUS_DATA && (r->jpeg.input_scan_number == 0 || passed_padding(r)));
    if (level < 0 && !harmless)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    const reader *r = jpeg->client_data;
    if (r->jpeg.input_scan_number > DTF_MAX_JPEG_SCANS)
        leave(jpeg, dtf_invalid("the JPEG has more than %d scans, which is the limit", DTF_MAX_JPEG_SCANS));
}

// libjpeg may jump out of a job at any call, so a job owns nothing.
static dtf_status run(reader *r, dtf_status (*job)(reader *, void *), void *context) {
    r->jpeg.err = jpeg_std_error(&r->errors);
    r->jpeg.client_data = r;
    r->errors.error_exit = on_error;
    r->errors.emit_message = on_message;
    r->progress.progress_monitor = on_progress;
    if (setjmp(r->way_out) == 0) {
        jpeg_create_decompress(&r->jpeg);
        r->jpeg.progress = &r->progress;
        jpeg_mem_src(&r->jpeg, r->bytes, r->length);
        r->failure = job(r, context);
    }
    jpeg_destroy_decompress(&r->jpeg);
    return r->failure;
}

static dtf_status begin(struct jpeg_decompress_struct *jpeg) {
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->jpeg_color_space == JCS_UNKNOWN)
        return dtf_invalid("found a JPEG of %d channels, expected 1, 3 or 4", jpeg->num_components);
    return dtf_image_check_size(jpeg->image_width, jpeg->image_height);
}

static int find_orientation(const struct jpeg_decompress_struct *jpeg) {
    static const char prefix[] = "Exif\0";
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length >= sizeof prefix && memcmp(marker->data, prefix, sizeof prefix) == 0)
            return dtf_exif_orientation(marker->data + sizeof prefix, marker->data_length - sizeof prefix);
    return 1;
}

static dtf_status read_header(reader *r, void *header) {
    jpeg_save_markers(&r->jpeg, JPEG_APP0 + 1, UINT16_MAX);
    DTF_TRY(begin(&r->jpeg));
    *(dtf_image_header *)header = (dtf_image_header){(int)r->jpeg.image_width, (int)r->jpeg.image_height,
                                                     r->jpeg.num_components == 1 ? 1 : 3, find_orientation(&r->jpeg)};
    return DTF_OK;
}

dtf_status dtf_jpeg_read_header(const uint8_t *bytes, size_t length, dtf_image_header *header) {
    return run(&(reader){.bytes = bytes, .length = length}, read_header, header);
}

// In place. Adobe's programs write the inks inverted.
static void convert_inks(uint8_t *row, int count, bool inverted, int channels) {
    uint8_t *out = row;
    unsigned flip = inverted ? 0 : 255;
    for (const uint8_t *inks = row; count--; inks += 4) {
        unsigned light = inks[3] ^ flip;
        out = dtf_put_pixel(out, channels, ((inks[0] ^ flip) * light + 127) / 255,
                            ((inks[1] ^ flip) * light + 127) / 255, ((inks[2] ^ flip) * light + 127) / 255);
    }
}

static dtf_status start(struct jpeg_decompress_struct *jpeg, const dtf_image_request *request, dtf_pixels *pixels) {
    DTF_TRY(begin(jpeg));
    *pixels = (dtf_pixels){.channels = request->grey || jpeg->num_components == 1 ? 1 : 3, .reduction = 1};
    while (pixels->reduction < DCTSIZE && 2 * pixels->reduction <= request->most_reduction)
        pixels->reduction *= 2;
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)pixels->reduction;
    jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : pixels->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    if (jpeg_has_multiple_scans(jpeg))
        DTF_TRY(
            dtf_check_headroom((double)jpeg->image_width * jpeg->image_height * jpeg->num_components * sizeof(JCOEF),
                               "the progressive JPEG"));
    jpeg_start_decompress(jpeg);
    return DTF_OK;
}

static dtf_pixel_box narrow(struct jpeg_decompress_struct *jpeg, const dtf_image_request *request, int reduction) {
    enum { MARGIN = 4 }; // colour is interpolated from neighbours, which a cut edge lacks
    const dtf_pixel_box *box = &request->box;
    int width = (int)jpeg->output_width, height = (int)jpeg->output_height;
    int right = DTF_MIN((int)dtf_ceil_div(box->left + box->width, reduction) + MARGIN, width);
    JDIMENSION left = (JDIMENSION)DTF_MAX(DTF_MIN(box->left / reduction, right) - MARGIN, 0);
    JDIMENSION columns = (JDIMENSION)right - left;
    jpeg_crop_scanline(jpeg, &left, &columns);
    int bottom = DTF_MIN((int)dtf_ceil_div(box->top + box->height, reduction), height);
    int top = DTF_MIN(box->top / reduction, bottom - 1);
    return (dtf_pixel_box){(int)left, top, (int)columns, bottom - top};
}

// Skipping to the end would not decode what is skipped.
static void verify_rest(struct jpeg_decompress_struct *jpeg, uint8_t *spare_row) {
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &spare_row, 1);
    jpeg_finish_decompress(jpeg);
}

typedef struct {
    const dtf_image_request *request;
    dtf_image_buffer *buffer;
    dtf_pixels *pixels;
} decoding;

static dtf_status decode(reader *r, void *context) {
    const decoding *d = context;
    struct jpeg_decompress_struct *jpeg = &r->jpeg;
    dtf_pixels *pixels = d->pixels;
    DTF_TRY(start(jpeg, d->request, pixels));
    pixels->box = narrow(jpeg, d->request, pixels->reduction);
    pixels->row_bytes = (size_t)pixels->box.width * (size_t)jpeg->output_components;
    DTF_TRY(dtf_image_buffer_reserve(d->buffer, pixels->row_bytes * (size_t)(pixels->box.height + 1)));
    uint8_t *row = d->buffer->bytes;
    pixels->first = row;
    jpeg_skip_scanlines(jpeg, (JDIMENSION)pixels->box.top);
    for (int y = 0; y < pixels->box.height; y++, row += pixels->row_bytes) {
        if (jpeg_read_scanlines(jpeg, &row, 1) != 1)
            return dtf_invalid("the JPEG is cut off");
        if (jpeg->out_color_space == JCS_CMYK)
            convert_inks(row, pixels->box.width, jpeg->saw_Adobe_marker, pixels->channels);
    }
    if (d->request->verify)
        verify_rest(jpeg, row);
    return DTF_OK;
}

dtf_status dtf_jpeg_decode(const uint8_t *bytes, size_t length, const dtf_image_request *request,
                           dtf_image_buffer *buffer, dtf_pixels *pixels) {
    return run(&(reader){.bytes = bytes, .length = length}, decode, &(decoding){request, buffer, pixels});
}
