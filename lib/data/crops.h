// Columns of images that are cropped at random as they are gathered.
//
// Such a column's numbers are the bytes of its images, as data/kept_image.h has them, and then an int64_t for the end
// of each.
#pragma once

#include "data/batch.h"
#include "data/source.h"

// Evaluation and prediction inherit the option, but their images are resized once, as any others are.
static inline bool dtf_source_is_cropped(const dtf_source *source) {
    return source->framing.random && !source->trained_on && source->label == DTF_NO_OPTION && !source->carried;
}

bool dtf_dataset_is_cropped(const dtf_dataset *dataset, int column);

// In place of dtf_batch_gather, and thread-safe too. Outside training, each image is framed by the source's "resize".
DTF_MUST_USE dtf_status dtf_batch_crop(const dtf_dataset *dataset, int column, const dtf_batch *batch, bool training,
                                       dtf_team team, void *out);

// For dtf-inspect: the first examples, as they are outside training. One that cannot be made is left out.
json_t *dtf_describe_crops(const dtf_dataset *dataset, int column, int64_t count);
