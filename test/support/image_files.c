#include "support/image_files.h"

#include <spng.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include "base/file.h"
#include "base/memory.h"
#include "support/scratch.h"

enum { EXIF_PREFIX = 6, ORIENTATION_AT = EXIF_PREFIX + 19 };

typedef struct {
    unsigned char bytes[EXIF_PREFIX + 26];
} exif_block;

static exif_block exif_of(int orientation) {
    exif_block exif = {"Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1"};
    exif.bytes[ORIENTATION_AT] = (unsigned char)orientation;
    return exif;
}

static void write_in_folder(const char *path, const void *bytes, size_t length) {
    const char *slash = strrchr(path, '/');
    DTF_AUTO_FREE char *folder = dtf_format("./%.*s", slash ? (int)(slash - path) : 0, path);
    assert_succeeds(dtf_make_folders(folder));
    scratch_write(path, bytes, length);
}

void image_write_jpeg(const char *path, image_recipe recipe) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    DTF_AUTO_FREE unsigned char *bytes = NULL, *row = dtf_calloc((size_t)recipe.width, (size_t)recipe.channels);
    unsigned long length = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &length);
    jpeg.image_width = (JDIMENSION)recipe.width;
    jpeg.image_height = (JDIMENSION)recipe.height;
    jpeg.input_components = recipe.channels;
    jpeg.in_color_space = recipe.channels == 1 ? JCS_GRAYSCALE : recipe.channels == 3 ? JCS_RGB : JCS_CMYK;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 100, TRUE);
    jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = recipe.subsampled ? 2 : 1;
    if (recipe.in_passes)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    if (recipe.orientation)
        jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif_of(recipe.orientation).bytes, sizeof(exif_block));
    for (int y = 0; y < recipe.height; y++) {
        for (int i = 0; i < recipe.width * recipe.channels; i++)
            row[i] = (unsigned char)recipe.paint(i / recipe.channels, y, i % recipe.channels);
        jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    write_in_folder(path, bytes, length);
}

static void paint_png_row(const image_recipe *recipe, int depth, int y, unsigned char *row) {
    for (int i = 0; i < recipe->width * recipe->channels; i++) {
        int sample = recipe->paint(i / recipe->channels, y, i % recipe->channels);
        if (depth == 16)
            memset(row + (ptrdiff_t)2 * i, sample, 2);
        else
            row[i * depth / 8] |= (unsigned char)(sample >> (8 - depth) << (8 - depth - i * depth % 8));
    }
}

void image_write_png(const char *path, image_recipe recipe) {
    static const uint8_t types[] = {0, SPNG_COLOR_TYPE_GRAYSCALE, SPNG_COLOR_TYPE_GRAYSCALE_ALPHA,
                                    SPNG_COLOR_TYPE_TRUECOLOR, SPNG_COLOR_TYPE_TRUECOLOR_ALPHA};
    int depth = recipe.bit_depth ? recipe.bit_depth : 8, error;
    size_t row_bytes = (size_t)dtf_ceil_div((int64_t)recipe.width * recipe.channels * depth, 8), length;
    DTF_AUTO_FREE unsigned char *samples = dtf_calloc((size_t)recipe.height, row_bytes);
    for (int y = 0; y < recipe.height; y++)
        paint_png_row(&recipe, depth, y, samples + (size_t)y * row_bytes);
    struct spng_ihdr ihdr = {(uint32_t)recipe.width, (uint32_t)recipe.height, (uint8_t)depth,
                             recipe.palette ? SPNG_COLOR_TYPE_INDEXED : types[recipe.channels],
                             .interlace_method = recipe.in_passes};
    struct spng_plte palette = {.n_entries = 256};
    for (int i = 0; i < 256; i++)
        palette.entries[i] = (struct spng_plte_entry){(uint8_t)i, (uint8_t)(255 - i), 7, 0};
    exif_block exif = exif_of(recipe.orientation);
    spng_ctx *png = spng_ctx_new(SPNG_CTX_ENCODER);
    assert_int_equal(spng_set_option(png, SPNG_ENCODE_TO_BUFFER, 1) | spng_set_ihdr(png, &ihdr), 0);
    if (recipe.palette)
        assert_int_equal(spng_set_plte(png, &palette), 0);
    if (recipe.orientation)
        assert_int_equal(
            spng_set_exif(png, &(struct spng_exif){sizeof exif - EXIF_PREFIX, (char *)exif.bytes + EXIF_PREFIX}), 0);
    assert_int_equal(
        spng_encode_image(png, samples, (size_t)recipe.height * row_bytes, SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE), 0);
    DTF_AUTO_FREE void *bytes = spng_get_png_buffer(png, &length, &error);
    spng_ctx_free(png);
    write_in_folder(path, bytes, length);
}
