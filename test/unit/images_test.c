#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "data/crops.h"
#include "data/image_frame.h"
#include "support/datasets.h"
#include "support/gather.h"
#include "support/image_files.h"

static int slopes(int x, int y, int channel) {
    return channel == 0 ? 3 * x : channel == 1 ? 5 * y : channel == 2 ? 200 - x - y : 255;
}

static int noise(int x, int y, int channel) {
    return (int)(((unsigned)(x + 1000 * y + 1000000 * channel) * 2654435761U >> 7) * 2654435761U >> 24);
}

static const image_recipe SLOPES = {40, 24, 3, .paint = slopes};

static dtf_status open_images(const char *source, dtf_spec spec, dtf_team team, dtf_dataset **dataset) {
    json_auto_t *json = datasets_json(source);
    dtf_column_request request = {"a", json, .spec = spec};
    return dtf_dataset_open(&request, 1, &(dtf_data_options){.cache_dir = "cache", .team = team}, dataset);
}

static dtf_dataset *opened(const char *source, dtf_shape shape) {
    dtf_dataset *dataset;
    assert_succeeds(open_images(source, (dtf_spec){.dtype = DTF_UINT8, .shape = shape}, (dtf_team){0}, &dataset));
    return dataset;
}

static uint8_t *read_images(const char *source, dtf_shape shape) {
    dtf_dataset *dataset = opened(source, shape);
    uint8_t *pixels = dtf_calloc((size_t)dtf_dataset_size(dataset), (size_t)dtf_shape_count(&shape));
    gather_examples(dataset, 0, (dtf_order){0}, 0, dtf_dataset_size(dataset), pixels);
    dtf_dataset_close(dataset);
    return pixels;
}

static void assert_close(const uint8_t *found, const uint8_t *expected, size_t count, int tolerance) {
    for (size_t i = 0; i < count; i++)
        if (abs(found[i] - expected[i]) > tolerance)
            fail_msg("number %zu is %d, expected %d", i, found[i], expected[i]);
}

static void assert_shows(const char *source, image_recipe expected, int tolerance) {
    DTF_AUTO_FREE uint8_t *found = read_images(source, SHAPE(expected.height, expected.width, expected.channels));
    const uint8_t *next = found;
    for (int y = 0; y < expected.height; y++)
        for (int i = 0; i < expected.width * expected.channels; i++, next++)
            if (abs(*next - expected.paint(i / expected.channels, y, i % expected.channels)) > tolerance)
                fail_msg("%s: row %d has %d at %d", source, y, *next, i);
}

static int grey_slope(int x, int y, int channel) {
    (void)channel;
    return slopes(x, y, 0);
}

static int luma(int x, int y, int channel) {
    (void)channel;
    return (int)lrint(0.299 * slopes(x, y, 0) + 0.587 * slopes(x, y, 1) + 0.114 * slopes(x, y, 2));
}

static int through_palette(int x, int y, int channel) {
    return channel == 0 ? slopes(x, y, 0) : channel == 1 ? 255 - slopes(x, y, 0) : 7;
}

static int checks(int x, int y, int channel) {
    (void)channel;
    return (x + y) % 2 * 255;
}

static void every_kind_of_file_shows_the_same(void **state) {
    (void)state;
    for (int kind = 0; kind < 16; kind++) {
        bool grey = kind & 1, extra = kind & 2;
        image_recipe recipe = {40, 24, (grey ? 1 : 3) + extra, slopes, .in_passes = kind & 4};
        recipe.bit_depth = kind & 8 ? 16 : 8;
        recipe.subsampled = kind & 8;
        image_write_png("a.JPG", recipe);
        recipe.channels = grey ? 1 : recipe.channels;
        image_write_jpeg("b", recipe);
        for (int jpeg = 0; jpeg < 2; jpeg++) {
            const char *source = jpeg ? "'b'" : "'a.JPG'";
            assert_shows(source, (image_recipe){40, 24, 3, .paint = grey ? grey_slope : slopes}, jpeg ? 6 : 0);
            assert_shows(source, (image_recipe){40, 24, 1, .paint = grey ? grey_slope : luma}, jpeg ? 3 : 1);
        }
    }
    image_write_png("palette.png", (image_recipe){40, 24, 1, slopes, .palette = true});
    assert_shows("'palette.png'", (image_recipe){40, 24, 3, .paint = through_palette}, 0);
    image_write_png("bits.png", (image_recipe){13, 5, 1, checks, .bit_depth = 1});
    assert_shows("'bits.png'", (image_recipe){13, 5, 1, .paint = checks}, 0);
}

static void the_placeholder_gives_the_layout(void **state) {
    (void)state;
    image_write_png("a.png", SLOPES);
    DTF_AUTO_FREE uint8_t *planes = read_images("'a.png'", SHAPE(3, 24, 40)),
                          *flat = read_images("'a.png'", SHAPE(24, 40));
    dtf_dataset *dataset;
    float reals[3][24][40];
    assert_succeeds(open_images("'a.png'", (dtf_spec){.shape = SHAPE(3, 24, 40)}, (dtf_team){0}, &dataset));
    gather_examples(dataset, 0, (dtf_order){0}, 0, 1, reals);
    dtf_dataset_close(dataset);
    for (int i = 0; i < 3 * 24 * 40; i++) {
        assert_int_equal(planes[i], slopes(i % 40, i / 40 % 24, i / 960));
        assert_true(reals[i / 960][i / 40 % 24][i % 40] == planes[i]);
        assert_true(abs(flat[i % 960] - luma(i % 40, i / 40 % 24, 0)) <= 1);
    }
    assert_fails(datasets_try_shape("'a.png'", SHAPE(960)), DTF_INVALID, "expected [height, width]");
    assert_fails(datasets_try_shape("'a.png'", SHAPE(24, 40, 4)), DTF_INVALID, "1 or 3 channels");
    assert_fails(datasets_try_shape("'a.png'", SHAPE(DTF_UNKNOWN, 40, 3)), DTF_INVALID, "needs fixed sizes");
    assert_fails(datasets_try("'a.png'", DTF_INT64, 0), DTF_INVALID, "\"label\": \"folder\"");
    static const char *const mistakes[][2] = {
        {"{'path': 'a.png', 'resize': 30}", "expected at least 40"},
        {"{'path': 'a.png', 'resize': 'covr'}", "did you mean \"cover\""},
        {"{'path': 'a.png', 'random_crop': {'scale': [0.5, 2]}}", "\"scale\": expected [least, most]"},
        {"{'path': 'a.png', 'random_crop': {'ratio': [2, 1]}}", "\"ratio\""},
        {"{'path': 'a.png', 'label': 'folder'}", "one number"},
        {"{'path': 'a.png', 'classes': ['a']}", "add \"label\""},
    };
    for (size_t i = 0; i < DTF_COUNT(mistakes); i++)
        assert_fails(datasets_try_shape(mistakes[i][0], SHAPE(24, 40)), DTF_INVALID, mistakes[i][1]);
}

static int ink_in_alpha(int x, int y, int channel) {
    return channel == 1 ? 255 - checks(x, y, 0) : 0;
}

static void a_drawing_in_alpha_needs_a_background(void **state) {
    (void)state;
    image_write_png("a.png", (image_recipe){6, 4, 2, .paint = ink_in_alpha});
    assert_fails(datasets_try_shape("'a.png'", SHAPE(4, 6)), DTF_INVALID, "a.png", "set \"background\"");
    assert_shows("{'path': 'a.png', 'background': 255}", (image_recipe){6, 4, 3, .paint = checks}, 0);
}

// --- Resizing

static double triangle(int source, int length, int scaled, int place) {
    double scale = (double)length / scaled;
    return fmax(1 - fabs(source + 0.5 - (place + 0.5) * scale) / fmax(scale, 1), 0);
}

static uint8_t resized_sample(image_recipe image, int width, int height, int x, int y, int channel) {
    double sum = 0, total = 0;
    for (int row = 0; row < image.height; row++) {
        double down = triangle(row, image.height, height, y);
        for (int column = 0; down > 0 && column < image.width; column++) {
            double weight = down * triangle(column, image.width, width, x);
            sum += weight * image.paint(column, row, channel);
            total += weight;
        }
    }
    return (uint8_t)lrint(sum / total);
}

// The example is a window of the image at the scaled size, and is 9 outside it.
static void assert_window(const char *source, image_recipe image, int width, int height, dtf_pixel_box window) {
    DTF_AUTO_FREE uint8_t *found = read_images(source, SHAPE(window.height, window.width, 3));
    for (int i = 0; i < window.height * window.width * 3; i++) {
        int x = i / 3 % window.width + window.left, y = i / 3 / window.width + window.top;
        bool inside = x >= 0 && x < width && y >= 0 && y < height;
        int expected = inside ? resized_sample(image, width, height, x, y, i % 3) : 9;
        if (abs(found[i] - expected) > 1)
            fail_msg("%s at %d x %d: (%d, %d) is %d, expected %d", source, width, height, x, y, found[i], expected);
    }
}

static void resizing_is_a_triangle_filter_as_wide_as_the_shrinking(void **state) {
    (void)state;
    image_recipe image = {61, 37, 3, .paint = noise};
    image_write_png("a.png", image);
    static const int sizes[][2] = {{61, 37}, {1, 1}, {7, 5}, {60, 38}, {130, 9}, {30, 80}, {2, 37}};
    for (size_t i = 0; i < DTF_COUNT(sizes); i++)
        assert_window("'a.png'", image, sizes[i][0], sizes[i][1], (dtf_pixel_box){0, 0, sizes[i][0], sizes[i][1]});
    assert_window("{'path': 'a.png', 'resize': 'cover'}", image, 26, 16, (dtf_pixel_box){5, 0, 16, 16});
    assert_window("{'path': 'a.png', 'resize': 'cover'}", image, 40, 24, (dtf_pixel_box){0, 8, 40, 8});
    assert_window("{'path': 'a.png', 'resize': 21}", image, 34, 21, (dtf_pixel_box){9, 2, 16, 16});
    assert_window("{'path': 'a.png', 'resize': 'contain', 'background': 9}", image, 16, 9,
                  (dtf_pixel_box){0, -3, 16, 16});
    image = (image_recipe){1, 1, 3, .paint = noise};
    image_write_png("dot.png", image);
    assert_window("'dot.png'", image, 5, 4, (dtf_pixel_box){0, 0, 5, 4});
}

static int waves(int x, int y, int channel) {
    return (int)(128 + 100 * sin(x / (40.0 + 9 * channel)) * cos(y / 33.0));
}

static void a_jpeg_that_is_decoded_in_part_or_reduced_stays_in_place(void **state) {
    (void)state;
    image_recipe image = {403, 291, 3, waves, .subsampled = true};
    image_write_jpeg("a.jpg", image);
    image_write_png("a.png", image);
    for (int side = 9; side < 200; side *= 2) {
        DTF_AUTO_FREE char *options = dtf_format("{'path': 'a.*g', 'resize': %d}", side + side / 2);
        DTF_AUTO_FREE uint8_t *both = read_images(options, SHAPE(side, side, 3));
        size_t count = (size_t)3 * (size_t)(side * side);
        assert_close(both, both + count, count, 5);
    }
}

static int orientation_stored;

// The stored image that a viewer turns into 31 x 20 pixels of noise, by the table in EXIF's specification.
static int turned_noise(int x, int y, int channel) {
    const int shown[][2] = {{x, y}, {30 - x, y}, {30 - x, 19 - y}, {x, 19 - y},
                            {y, x}, {30 - y, x}, {30 - y, 19 - x}, {y, 19 - x}};
    return noise(shown[orientation_stored - 1][0], shown[orientation_stored - 1][1], channel);
}

static void images_are_turned_as_exif_says(void **state) {
    (void)state;
    image_recipe upright = {31, 20, 3, .paint = noise};
    for (orientation_stored = 1; orientation_stored <= 8; orientation_stored++) {
        bool sideways = orientation_stored > 4;
        image_recipe stored = {sideways ? 20 : 31, sideways ? 31 : 20, 3, turned_noise,
                               .orientation = orientation_stored};
        image_write_jpeg("a.jpg", stored);
        image_write_png("a.png", stored);
        assert_shows("'a.jpg'", upright, 4);
        assert_window("{'path': 'a.png', 'resize': 11}", upright, 17, 11, (dtf_pixel_box){4, 2, 8, 8});
    }
}

// --- Files that cannot be read

static dtf_status try_decoding(const dtf_text *file, size_t length) {
    DTF_AUTO_FREE dtf_image_buffer buffer = {0};
    dtf_image_request request = {{0, 0, 1, 1}, 1, .verify = true};
    return dtf_image_decode((const uint8_t *)file->chars, length, &request, &buffer, &(dtf_pixels){0});
}

static void a_file_cut_off_anywhere_is_refused(void **state) {
    (void)state;
    for (int kind = 0; kind < 4; kind++) {
        (kind & 1 ? image_write_png : image_write_jpeg)("a", (image_recipe){20, 18, 3, slopes, .in_passes = kind & 2});
        DTF_AUTO_FREE dtf_text file = {0};
        assert_succeeds(dtf_read_file("a", 1 << 20, &file));
        assert_succeeds(try_decoding(&file, file.length));
        size_t idle = kind & 1 ? 4 : 0; // the CRC of a PNG's last chunk, which is empty
        for (size_t length = 8; length < file.length - idle; length++)
            assert_fails(try_decoding(&file, length), DTF_INVALID, "cut off");
        dtf_text_append(&file, "what a phone appends", 20);
        assert_succeeds(try_decoding(&file, file.length));
    }
}

static void damage_is_refused_but_not_padding(void **state) {
    (void)state;
    DTF_AUTO_FREE dtf_text png = {0}, jpeg = {0};
    image_write_png("a.png", SLOPES);
    assert_succeeds(dtf_read_file("a.png", 1 << 20, &png));
    for (size_t at = 8; at < png.length - 12; at++) { // up to the last chunk, which is empty
        png.chars[at] ^= 4;
        assert_fails(try_decoding(&png, png.length), DTF_INVALID, "");
        png.chars[at] ^= 4;
    }
    image_write_jpeg("a.jpg", SLOPES);
    assert_succeeds(dtf_read_file("a.jpg", 1 << 20, &jpeg));
    jpeg.length -= 2;
    for (int i = 0; i < 40; i++)
        dtf_text_append(&jpeg, "", 1);
    dtf_text_append(&jpeg, "\xff\xd9", 2);
    assert_succeeds(try_decoding(&jpeg, jpeg.length));
    jpeg.chars[jpeg.length - 10] = 'x';
    assert_fails(try_decoding(&jpeg, jpeg.length), DTF_INVALID, "damaged", "extraneous");
    memcpy(jpeg.chars + jpeg.length - 200, "\xff\xd9", 2);
    assert_fails(try_decoding(&jpeg, jpeg.length), DTF_INVALID, "damaged", "premature end");

    memcpy((char *)memmem(jpeg.chars, jpeg.length, "\xff\xc0", 2) + 5, "\x7f\0\x7f\0", 4);
    assert_fails(try_decoding(&jpeg, jpeg.length), DTF_INVALID, "32512 x 32512 pixels, expected at most");
    png.chars[17] = 1;
    uint32_t crc = __builtin_bswap32((uint32_t)crc32(0, (const Bytef *)png.chars + 12, 17));
    memcpy(png.chars + 29, &crc, sizeof crc);
    assert_fails(try_decoding(&png, png.length), DTF_INVALID, "65576 x 24 pixels, expected at most");
}

static void only_what_is_no_image_is_passed_over(void **state) {
    (void)state;
    image_write_png("d/a/x.PNG", SLOPES);
    image_write_jpeg("d/a/no extension", SLOPES);
    scratch_write_text("d/README", "1,2\n3,4\n");
    scratch_write_text("d/a/Thumbs.db", "\xd0\xcf\x11\xe0");
    dtf_dataset *dataset = opened("'d'", SHAPE(4, 4));
    json_auto_t *notes = dtf_dataset_notes(dataset), *described = dtf_dataset_describe(dataset, 1);
    json_auto_t *expected = datasets_json("['passed over d/README and 1 more file, which are no images']");
    json_t *files = json_object_get(json_array_get(json_object_get(described, "placeholders"), 0), "files");
    assert_true(json_equal(notes, expected));
    assert_int_equal(json_array_size(files), 1);
    assert_int_equal(dtf_json_int_at(json_array_get(files, 0), "examples"), 2);
    dtf_dataset_close(dataset);

    scratch_write_text("d/a/animation", "GIF89a....");
    scratch_write_text("d/a/empty.jpg", "");
    scratch_write_text("d/a/page.jpg", "<!DOCTYPE html>");
    scratch_write_text("d/a/web.jpg", "RIFF....WEBPVP8 ");
    assert_int_equal(truncate("d/a/x.PNG", 60), 0);
    for (int random = 0; random < 2; random++)
        assert_fails(datasets_try_shape(random ? "{'path': 'd', 'random_crop': true}" : "'d'", SHAPE(4, 4)),
                     DTF_INVALID, "5 images cannot be read", "animation: expected JPEG or PNG, found GIF",
                     "found an empty file", "page.jpg: expected JPEG or PNG, found HTML", "found WebP",
                     "x.PNG: the PNG is cut off");
    assert_fails(datasets_try_shape("{'path': 'd/R*', 'format': 'images'}", SHAPE(4, 4)), DTF_INVALID,
                 "found no image");
}

// --- Labels

static void write_dots(const char *const *paths) {
    for (; *paths; paths++)
        image_write_png(*paths, (image_recipe){1, 1, 1, .paint = noise});
}

static void a_label_is_its_folders_place_among_the_sorted_names(void **state) {
    (void)state;
    write_dots(
        (const char *[]){"d/1.1/a", "d/1.10/a", "d/NA/a", "d/a-b/a", "d/a/a", "d/a/b", "d/e\xcc\x81/a", "d/f/a", NULL});
    assert_reads("{'path': 'd', 'label': 'folder'}", DTF_INT64, 0, 0, 1, 2, 4, 3, 3, 6, 5);
    assert_reads("{'path': ['d/f', 'd/a/'], 'label': 'folder'}", DTF_FLOAT32, 1, 1, 0, 0);
    assert_reads("{'path': 'd/[ef]*/*', 'label': 'folder', 'classes': ['x', '\xc3\xa9', 'f']}", DTF_INT32, 0, 1, 2);
    assert_fails(datasets_try("{'path': 'd', 'label': 'folder', 'classes': ['1.1']}", DTF_INT32, 0), DTF_INVALID,
                 "d/1.10/a", "found \"1.10\"");

    assert_int_equal(symlink("d/a", "m") | symlink("d/f", "n"), 0);
    assert_reads("{'path': '[m-z]', 'label': 'folder'}", DTF_INT64, 0, 0, 0, 1);
    assert_int_equal(rename("m", "z"), 0);
    assert_reads("{'path': ['z', 'n'], 'label': 'folder'}", DTF_INT64, 0, 1, 1, 0);
}

static void a_label_that_could_be_two_folders_is_refused(void **state) {
    (void)state;
    write_dots((const char *[]){"d/cat/old/a", "d/dog/new/a", "e/a", "e/cat/a", NULL});
    assert_fails(datasets_try("{'path': 'd', 'label': 'folder'}", DTF_INT64, 0), DTF_INVALID, "d/cat/old/a",
                 "\"top_folder\" for \"cat\"", "\"d/*/*/*\"");
    assert_reads("{'path': 'd', 'label': 'top_folder'}", DTF_INT64, 0, 0, 1);
    assert_reads("{'path': 'd/*/*/*', 'label': 'folder'}", DTF_INT64, 0, 1, 0);
    assert_fails(datasets_try("{'path': 'e', 'label': 'folder'}", DTF_INT64, 0), DTF_INVALID, "e/a is in no class");
}

// --- Random crops

static void crops_have_the_areas_and_ratios_that_are_asked_for(void **state) {
    (void)state;
    enum { DRAWS = 4000 };
    dtf_image_target target = {.width = 8, .height = 8};
    json_auto_t *asked = datasets_json("{'scale': [0.1, 0.4], 'ratio': [0.5, 2]}");
    assert_succeeds(dtf_image_framing_parse(NULL, asked, &target.framing));
    double areas = 0, log_ratios = 0, centres = 0;
    for (int position = 0; position < DRAWS; position++) {
        dtf_image_frame frame = dtf_random_frame(&target, &(dtf_image_header){1000, 1000, 3, 1}, 1, position);
        double area = frame.x.length * frame.y.length / 1e6, ratio = (double)frame.x.length / frame.y.length;
        assert_true(area > 0.099 && area < 0.401 && ratio > 0.49 && ratio < 2.01);
        assert_in_range(frame.x.begin, 0, 1000 - frame.x.length);
        assert_in_range(frame.y.begin, 0, 1000 - frame.y.length);
        areas += area, log_ratios += log(ratio), centres += frame.x.begin + frame.x.length / 2.0;
    }
    assert_true(fabs(areas / DRAWS - 0.25) < 0.005 && fabs(log_ratios / DRAWS) < 0.02 &&
                fabs(centres / DRAWS - 500) < 10);
    dtf_image_frame strip = dtf_random_frame(&target, &(dtf_image_header){1000, 10, 3, 1}, 1, 0);
    assert_true(strip.x.begin == 490 && strip.x.length == 20 && strip.y.length == 10);

    // A checkpoint resumes by these.
    dtf_image_frame frame = dtf_random_frame(&target, &(dtf_image_header){500, 375, 3, 1}, 7, 123456789);
    int box[] = {frame.x.begin, frame.y.begin, frame.x.length, frame.y.length};
    assert_memory_equal(box, ((int[]){165, 1, 156, 302}), sizeof box);
}

enum { SIDE = 12, CROP_BYTES = SIDE * SIDE * 3 };

static void crop_images(const dtf_dataset *dataset, int64_t position, int64_t count, bool training, dtf_team team,
                        uint8_t *out) {
    int64_t examples[16];
    dtf_order order = {false, 5};
    dtf_order_examples(order, dtf_dataset_size(dataset), position, count, examples);
    assert_succeeds(dtf_batch_crop(dataset, 0, &(dtf_batch){order, position, count, examples, 0}, training, team, out));
}

static image_recipe window_of;
static dtf_image_frame window_frame;

static int paint_window(int x, int y, int channel) {
    return window_of.paint(x + window_frame.x.begin, y + window_frame.y.begin, channel);
}

static void a_crop_is_its_window_resized_however_the_image_is_kept(void **state) {
    (void)state;
    static const struct {
        bool jpeg;
        image_recipe image;
        const char *crop;
        int tolerance;
    } cases[] = {
        {false, {30, 20, 3, .paint = noise}, "true", 1},                             // as pixels
        {false, {60, 40, 3, .paint = slopes}, "true", 1},                            // as the file
        {true, {200, 150, 3, waves, .subsampled = true}, "{'scale': [0.01, 1]}", 5}, // as the file
        {true, {301, 203, 3, .paint = waves}, "true", 5},                            // shrunk
    };
    for (size_t i = 0; i < DTF_COUNT(cases); i++) {
        window_of = cases[i].image;
        (cases[i].jpeg ? image_write_jpeg : image_write_png)("a", window_of);
        DTF_AUTO_FREE char *source = dtf_format("{'path': 'a', 'random_crop': %s}", cases[i].crop);
        json_auto_t *option = datasets_json(cases[i].crop);
        dtf_image_target target = {.width = SIDE, .height = SIDE};
        assert_succeeds(dtf_image_framing_parse(NULL, option, &target.framing));
        dtf_dataset *dataset = opened(source, SHAPE(SIDE, SIDE, 3));
        uint8_t found[CROP_BYTES], expected[CROP_BYTES];
        for (int position = 0; position < 6; position++) {
            window_frame =
                dtf_random_frame(&target, &(dtf_image_header){window_of.width, window_of.height, 3, 1}, 5, position);
            image_recipe window = {window_frame.x.length, window_frame.y.length, 3, .paint = paint_window};
            for (int at = 0; at < CROP_BYTES; at++)
                expected[at] = resized_sample(window, SIDE, SIDE, at / 3 % SIDE, at / 3 / SIDE, at % 3);
            crop_images(dataset, position, 1, true, (dtf_team){0}, found);
            assert_close(found, expected, CROP_BYTES, cases[i].tolerance);
        }
        DTF_AUTO_FREE uint8_t *covered = read_images("{'path': 'a', 'resize': 'cover'}", SHAPE(SIDE, SIDE, 3));
        crop_images(dataset, 3, 1, false, (dtf_team){0}, found);
        assert_close(found, covered, CROP_BYTES, cases[i].tolerance);
        dtf_dataset_close(dataset);
    }
}

static void threads_and_batches_change_nothing(void **state) {
    (void)state;
    for (int i = 0; i < 200; i++) {
        DTF_AUTO_FREE char *path = dtf_format("d/%d", i);
        (i % 2 ? image_write_jpeg : image_write_png)(path, (image_recipe){5 + i % 30, 9 + i % 7, 3, .paint = noise});
    }
    dtf_team team = {dtf_pool_new(3), 3};
    dtf_spec spec = {.dtype = DTF_UINT8, .shape = SHAPE(SIDE, SIDE, 3)};
    for (int random = 0; random < 2; random++) {
        const char *source = random ? "{'path': 'd', 'random_crop': true}" : "'d'";
        dtf_dataset *alone = opened(source, spec.shape), *together;
        assert_succeeds(dtf_remove_tree("cache"));
        assert_succeeds(open_images(source, spec, team, &together));
        assert_int_equal(dtf_dataset_size(together), 200);
        assert_int_equal(dtf_dataset_fingerprint(alone), dtf_dataset_fingerprint(together));
        uint8_t batch[16][CROP_BYTES], single[CROP_BYTES];
        for (int i = 0; random && i < 16; i++) {
            crop_images(together, 190, 16, true, team, batch[0]);
            crop_images(alone, 190 + i, 1, true, (dtf_team){0}, single);
            assert_memory_equal(single, batch[i], CROP_BYTES);
            crop_images(alone, 390 + i, 1, true, (dtf_team){0}, single); // the same image, an epoch later
            assert_memory_not_equal(single, batch[i], CROP_BYTES);
        }
        dtf_dataset_close(alone);
        dtf_dataset_close(together);
    }
    dtf_pool_free(team.pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_kind_of_file_shows_the_same),
        SCRATCH_TEST(the_placeholder_gives_the_layout),
        SCRATCH_TEST(a_drawing_in_alpha_needs_a_background),
        SCRATCH_TEST(resizing_is_a_triangle_filter_as_wide_as_the_shrinking),
        SCRATCH_TEST(a_jpeg_that_is_decoded_in_part_or_reduced_stays_in_place),
        SCRATCH_TEST(images_are_turned_as_exif_says),
        SCRATCH_TEST(a_file_cut_off_anywhere_is_refused),
        SCRATCH_TEST(damage_is_refused_but_not_padding),
        SCRATCH_TEST(only_what_is_no_image_is_passed_over),
        SCRATCH_TEST(a_label_is_its_folders_place_among_the_sorted_names),
        SCRATCH_TEST(a_label_that_could_be_two_folders_is_refused),
        cmocka_unit_test(crops_have_the_areas_and_ratios_that_are_asked_for),
        SCRATCH_TEST(a_crop_is_its_window_resized_however_the_image_is_kept),
        SCRATCH_TEST(threads_and_batches_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
