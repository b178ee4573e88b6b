// Which of a source's files are images, and the folders that label them. Internal to this module.
#pragma once

#include "data/files.h"
#include "data/image_options.h"

// By their names. A data set may have as many files of boxes or captions as it has images.
bool dtf_files_look_like_images(const dtf_data_files *files);

// Drops the files that are no images by name or by content; `*note`, to free(), then says so. With `names_count`, the
// files' identities take in their paths as they are spelt, which links would hide.
DTF_MUST_USE dtf_status dtf_keep_only_images(dtf_data_files *files, bool names_count, char **note);

// Refuses a layout in which the label could be more than one folder, or is none.
DTF_MUST_USE dtf_status dtf_check_image_folders(const dtf_data_files *files, dtf_image_label label);

// Before classes are fitted: refuses a folder without an image beside those with some, which some programs count.
DTF_MUST_USE dtf_status dtf_check_no_empty_class(const dtf_data_files *files);

// With accents composed, since macOS takes them apart. Freed with free().
DTF_MUST_USE dtf_status dtf_image_folder_name(const dtf_data_file *file, dtf_image_label label, char **name);

// For dtf-inspect: the path, bytes, examples and folders below each folder that the source spells out.
json_t *dtf_describe_image_files(const dtf_data_files *files);
