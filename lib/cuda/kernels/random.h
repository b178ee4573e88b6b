// Dropout, RandomUniform, RandomCrop and RandomFlip, with the draws of ops/random.h.
#pragma once

#include "cuda/kernels/body.h"
#include "ops/random.h"

typedef struct {
    int64_t count;
    uint64_t key;
    dtf_random_layout layout;
    const float *x; // NULL for the draws themselves
    float *y;
    float rate, scale;
} dtf_gpu_dropout_args;

DTF_GPU_INLINE void dtf_gpu_dropout(const dtf_gpu_dropout_args *a, int64_t item) {
    const int64_t element = dtf_random_index(a->layout, item);
    if (!a->x) {
        a->y[item] = dtf_random_unit(a->key, element);
        return;
    }
    const float kept = a->x[item] * a->scale;
    a->y[item] = dtf_dropout_keeps(a->key, element, a->rate) ? kept : 0;
}

// An item is a word of the result.
typedef struct {
    int64_t size, pixel_words;
    uint64_t key;
    dtf_random_layout layout;
    const char *from;
    char *to;
    int64_t height, width; // of the result
} dtf_gpu_images;

typedef struct {
    int64_t example, y, x, word;
} dtf_gpu_image_place;

DTF_GPU_INLINE dtf_gpu_image_place dtf_gpu_image_place_of(const dtf_gpu_images *images, int64_t item) {
    const int64_t pixel = item / images->pixel_words, row = pixel / images->width;
    const dtf_gpu_image_place place = {row / images->height, row % images->height, pixel % images->width,
                                       item % images->pixel_words};
    return place;
}

typedef struct {
    int64_t count;
    dtf_gpu_images images;
    int64_t from_height, from_width; // for the gradient these are the window's, and the result is the whole image
    int32_t training, backward;
} dtf_gpu_crop_args;

// How far the source's pixel is from the result's along an axis.
DTF_GPU_INLINE int64_t dtf_gpu_crop_shift(const dtf_gpu_crop_args *a, int64_t example, int axis, int64_t longer_by) {
    const int64_t sign = a->backward ? -1 : 1;
    return sign * dtf_crop_start(a->training != 0, a->images.key, example, axis, sign * longer_by);
}

DTF_GPU_INLINE void dtf_gpu_crop(const dtf_gpu_crop_args *a, int64_t item) {
    const dtf_gpu_images *images = &a->images;
    const dtf_gpu_image_place place = dtf_gpu_image_place_of(images, item);
    const int64_t example = dtf_random_index(images->layout, place.example);
    const int64_t y = place.y + dtf_gpu_crop_shift(a, example, 0, a->from_height - images->height);
    const int64_t x = place.x + dtf_gpu_crop_shift(a, example, 1, a->from_width - images->width);
    const int64_t word = ((place.example * a->from_height + y) * a->from_width + x) * images->pixel_words + place.word;
    if (y < 0 || y >= a->from_height || x < 0 || x >= a->from_width)
        dtf_gpu_fill_word(images->to + item * images->size, 0, images->size);
    else
        dtf_gpu_move_word(images->to + item * images->size, images->from + word * images->size, images->size);
}

typedef struct {
    int64_t count;
    dtf_gpu_images images;
} dtf_gpu_flip_args;

DTF_GPU_INLINE void dtf_gpu_flip(const dtf_gpu_flip_args *a, int64_t item) {
    const dtf_gpu_images *images = &a->images;
    const dtf_gpu_image_place place = dtf_gpu_image_place_of(images, item);
    const bool flips = dtf_random_flips(images->key, dtf_random_index(images->layout, place.example));
    const int64_t word = flips ? item + (images->width - 1 - 2 * place.x) * images->pixel_words : item;
    dtf_gpu_move_word(images->to + item * images->size, images->from + word * images->size, images->size);
}
