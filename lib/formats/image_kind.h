// Which files are images, whether or not dtf can decode them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { DTF_IMAGE_HEAD_BYTES = 16 };

// "JPEG", "PNG", "WebP" and so on, by a file's first bytes; or NULL.
const char *dtf_image_kind(const unsigned char *head, size_t length);

// By the extension, in any letter case.
bool dtf_is_named_as_image(const char *path);
