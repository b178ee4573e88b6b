// Telling a source's format from its options, content and name. Internal to this module.
#pragma once

#include "data/files.h"
#include "data/source.h"
#include "ir/tensor.h"

// Goes by the first file that is not empty. `dtype` is the placeholder's.
DTF_MUST_USE dtf_status dtf_detect_format(const dtf_source *source, const dtf_data_files *files, dtf_dtype dtype,
                                          dtf_data_format *format);

// Names a well-known format that dtf does not read, and says what to do about it.
DTF_MUST_USE dtf_status dtf_refuse_foreign_format(const char *path, const unsigned char *head, size_t length);
