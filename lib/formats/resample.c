#include "formats/resample.h"

#include <string.h>

#include "base/memory.h"

// Rows are blended first, in integers, and keep KEPT_BITS of fraction. A sum along the row then stays below 2^24, so
// floats hold it exactly.
enum { WEIGHT_BITS = 14, KEPT_BITS = 2 };

// A decoder's reduction averages blocks, which aliases a little unless the filter spans several.
enum { REDUCED_PIXELS_FOR_ONE = 2 };

typedef float four_floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t four_ints __attribute__((vector_size(16)));

// Places are in units of 1 / (2 * scaled) of a stored pixel, which makes them whole.
static int64_t centre_of(const dtf_resampled_axis *axis, int index) {
    return 2 * axis->scaled * axis->begin + (2 * (axis->first + index) + 1) * axis->length;
}

static int64_t reach_of(const dtf_resampled_axis *axis, int reduction) {
    return 2 * DTF_MAX(axis->length, axis->scaled * reduction);
}

static void find_span(const dtf_resampled_axis *axis, int *first, int *count) {
    int64_t reach = reach_of(axis, 1), unit = 2 * axis->scaled;
    *first = (int)DTF_MAX((centre_of(axis, 0) - reach) / unit, axis->begin);
    *count =
        (int)DTF_MIN(dtf_ceil_div(centre_of(axis, axis->count - 1) + reach, unit), axis->begin + axis->length) - *first;
}

dtf_pixel_box dtf_resampled_box(const dtf_resampled_axis *x, const dtf_resampled_axis *y) {
    dtf_pixel_box box;
    find_span(x, &box.left, &box.width);
    find_span(y, &box.top, &box.height);
    return box;
}

int dtf_harmless_reduction(const dtf_resampled_axis *x, const dtf_resampled_axis *y) {
    return (int)DTF_MAX(DTF_MIN(x->length / x->scaled, y->length / y->scaled) / REDUCED_PIXELS_FOR_ONE, 1);
}

// Each result along one axis is a weighted sum of `taps` pixels in a row.
typedef struct {
    int first, count; // the pixels that are read at all
    int taps;
    int32_t *starts; // from `first`
    float *weights;  // whole numbers, and each result's add up to 1 << WEIGHT_BITS
} filter;

static dtf_status size_filter(const dtf_resampled_axis *axis, int reduction, int first_here, int count_here,
                              filter *f) {
    int first, count;
    find_span(axis, &first, &count);
    f->first = DTF_MAX(first / reduction, first_here);
    f->count = DTF_MIN((int)dtf_ceil_div(first + count, reduction), first_here + count_here) - f->first;
    f->taps = (int)DTF_MIN(dtf_ceil_div(reach_of(axis, reduction), axis->scaled * reduction), f->count);
    return f->count > 0 ? DTF_OK : dtf_invalid("the image is smaller than its header says");
}

static void fill_filter(const dtf_resampled_axis *axis, int reduction, filter *f) {
    int64_t reach = reach_of(axis, reduction), half_pixel = axis->scaled * reduction;
    for (int i = 0; i < axis->count; i++) {
        int64_t centre = centre_of(axis, i), nearest = (centre - reach + half_pixel) / (2 * half_pixel);
        f->starts[i] = (int32_t)DTF_MAX(DTF_MIN(nearest - f->first, f->count - f->taps), 0);
        int64_t distance = (2 * (int64_t)(f->first + f->starts[i]) + 1) * half_pixel - centre, total = 0;
        for (int tap = 0; tap < f->taps; tap++)
            total += DTF_MAX(reach - llabs(distance + 2 * half_pixel * tap), 0);
        // Rounding the running sum, and not each weight, keeps a flat image flat.
        int64_t sum = 0, given = 0;
        for (int tap = 0; tap < f->taps; tap++) {
            sum += DTF_MAX(reach - llabs(distance + 2 * half_pixel * tap), 0);
            int64_t due = total ? ((sum << WEIGHT_BITS) + total / 2) / total : 1 << WEIGHT_BITS;
            f->weights[(size_t)i * (size_t)f->taps + (size_t)tap] = (float)(due - given);
            given = due;
        }
    }
}

static void blend_rows(const uint8_t *row, size_t row_bytes, const float *weights, int taps, size_t length,
                       int32_t *restrict sums, float *restrict out) {
    memset(sums, 0, length * sizeof *sums);
    for (int tap = 0; tap < taps; tap++, row += row_bytes) {
        int16_t weight = (int16_t)weights[tap];
        for (size_t i = 0; weight && i < length; i++)
            sums[i] += weight * row[i];
    }
    for (size_t i = 0; i < length; i++)
        out[i] = (float)((sums[i] + (1 << (WEIGHT_BITS - KEPT_BITS - 1))) >> (WEIGHT_BITS - KEPT_BITS));
}

#define HALF_A_LEVEL ((float)(1 << (WEIGHT_BITS + KEPT_BITS - 1)))

// The row has a fourth number after its last pixel.
static void blend_colours(const float *row, filter f, int count, dtf_canvas canvas) {
    for (int i = 0; i < count; i++, f.weights += f.taps, canvas.first += canvas.x_stride) {
        const float *pixel = row + (ptrdiff_t)3 * f.starts[i];
        four_floats sum = {HALF_A_LEVEL, HALF_A_LEVEL, HALF_A_LEVEL, 0};
        for (int tap = 0; tap < f.taps; tap++, pixel += 3)
            sum += f.weights[tap] * *(const four_floats *)pixel;
        four_ints levels = __builtin_convertvector(sum, four_ints) >> (WEIGHT_BITS + KEPT_BITS);
        for (int channel = 0; channel < 3; channel++)
            canvas.first[channel * canvas.channel_stride] = (uint8_t)levels[channel];
    }
}

static void blend_greys(const float *row, filter f, int count, dtf_canvas canvas) {
    for (int i = 0; i < count; i++, f.weights += f.taps, canvas.first += canvas.x_stride) {
        float sum = HALF_A_LEVEL;
        for (int tap = 0; tap < f.taps; tap++)
            sum += f.weights[tap] * row[f.starts[i] + tap];
        for (int channel = 0; channel < canvas.channels; channel++)
            canvas.first[channel * canvas.channel_stride] = (uint8_t)((int32_t)sum >> (WEIGHT_BITS + KEPT_BITS));
    }
}

static size_t filter_numbers(const filter *f, const dtf_resampled_axis *axis) {
    return (size_t)axis->count * (size_t)(f->taps + 1);
}

static float *make_filter(const dtf_resampled_axis *axis, int reduction, float *room, filter *f) {
    f->starts = (int32_t *)room;
    f->weights = room + axis->count;
    fill_filter(axis, reduction, f);
    return room + filter_numbers(f, axis);
}

// The stored pixel under the centre of one that is wanted.
static int64_t nearest(const dtf_resampled_axis *axis, int index) {
    return axis->begin + (2 * (axis->first + index) + 1) * axis->length / (2 * axis->scaled);
}

static void pick_nearest(const dtf_pixels *pixels, const dtf_resampled_axis *x, const dtf_resampled_axis *y,
                         const dtf_canvas *canvas) {
    for (int down = 0; down < y->count; down++) {
        const uint8_t *row = pixels->first + (size_t)(nearest(y, down) - pixels->box.top) * pixels->row_bytes;
        for (int across = 0; across < x->count; across++)
            canvas->first[down * canvas->y_stride + across * canvas->x_stride] =
                row[nearest(x, across) - pixels->box.left];
    }
}

dtf_status dtf_resample(const dtf_pixels *pixels, const dtf_resampled_axis *x, const dtf_resampled_axis *y,
                        const dtf_canvas *canvas, dtf_image_buffer *scratch) {
    if (pixels->are_indexes) {
        pick_nearest(pixels, x, y, canvas);
        return DTF_OK;
    }
    filter across, down;
    DTF_TRY(size_filter(x, pixels->reduction, pixels->box.left, pixels->box.width, &across));
    DTF_TRY(size_filter(y, pixels->reduction, pixels->box.top, pixels->box.height, &down));
    size_t length = (size_t)across.count * (size_t)pixels->channels;
    size_t numbers = filter_numbers(&across, x) + filter_numbers(&down, y) + 2 * length + 1;
    DTF_TRY(dtf_image_buffer_reserve(scratch, numbers * sizeof(float)));
    float *row = make_filter(x, pixels->reduction, (float *)scratch->bytes, &across);
    row = make_filter(y, pixels->reduction, row, &down);
    row[length] = 0;
    const uint8_t *corner = pixels->first + (size_t)(down.first - pixels->box.top) * pixels->row_bytes +
                            (size_t)(across.first - pixels->box.left) * (size_t)pixels->channels;
    dtf_canvas line = *canvas;
    for (int i = 0; i < y->count; i++, line.first += line.y_stride) {
        blend_rows(corner + (size_t)down.starts[i] * pixels->row_bytes, pixels->row_bytes,
                   down.weights + (size_t)i * (size_t)down.taps, down.taps, length, (int32_t *)(row + length + 1), row);
        (pixels->channels == 3 ? blend_colours : blend_greys)(row, across, x->count, line);
    }
    return DTF_OK;
}
