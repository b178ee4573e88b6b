// JPEG and PNG files of any kind, written into the scratch folder.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A sample from 0 to 255.
typedef int image_painter(int x, int y, int channel);

typedef struct {
    int width, height, channels; // 4 channels are CMYK in a JPEG; 2 and 4 have alpha in a PNG
    image_painter *paint;
    int orientation;
    bool in_passes; // progressive, or interlaced
    bool subsampled;
    int bit_depth; // of a PNG, if not 8
    bool palette;  // of a PNG with one channel: entry i is (i, 255 - i, 7)
} image_recipe;

// Both make the file's folder.
void image_write_jpeg(const char *path, image_recipe recipe);
void image_write_png(const char *path, image_recipe recipe);
