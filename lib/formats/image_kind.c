#include "formats/image_kind.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"

// A ? stands for any byte.
#define SIGNATURE(kind, bytes) \
    { kind, bytes, sizeof(bytes) - 1 }

const char *dtf_image_kind(const unsigned char *head, size_t length) {
    static const struct {
        const char *kind, *bytes;
        size_t length;
    } signatures[] = {
        SIGNATURE("JPEG", "\xff\xd8\xff"),
        SIGNATURE("PNG", "\x89PNG\r\n\x1a\n"),
        SIGNATURE("WebP", "RIFF????WEBP"),
        SIGNATURE("GIF", "GIF87a"),
        SIGNATURE("GIF", "GIF89a"),
        SIGNATURE("BMP", "BM????\0\0\0\0"),
        SIGNATURE("TIFF", "II*\0"),
        SIGNATURE("TIFF", "MM\0*"),
        SIGNATURE("HEIF", "\0\0??ftyphei"),
        SIGNATURE("HEIF", "\0\0??ftypmif1"),
        SIGNATURE("AVIF", "\0\0??ftypavi"),
        SIGNATURE("JPEG 2000", "\0\0\0\x0cjP  "),
        SIGNATURE("JPEG XL", "\0\0\0\x0cJXL "),
    };
    for (size_t i = 0; i < DTF_COUNT(signatures); i++) {
        const char *bytes = signatures[i].bytes;
        size_t same = 0;
        while (same < DTF_MIN(length, signatures[i].length) && (bytes[same] == '?' || bytes[same] == (char)head[same]))
            same++;
        if (same == signatures[i].length)
            return signatures[i].kind;
    }
    return NULL;
}

bool dtf_is_named_as_image(const char *path) {
    static const char *const extensions[] = {"jpg",  "jpeg", "jpe",  "jfif", "png", "webp", "gif", "bmp", "tif", "tiff",
                                             "heic", "heif", "avif", "jp2",  "jxl", "ppm",  "pgm", "pbm", "pnm", "tga",
                                             "svg",  "psd",  "exr",  "dcm",  "dng", "cr2",  "cr3", "nef", "arw"};
    size_t length = strlen(path);
    if (length > 3 && strcasecmp(path + length - 3, ".gz") == 0)
        length -= 3;
    const char *dot = memrchr(path, '.', length);
    size_t letters = dot ? length - (size_t)(dot + 1 - path) : 0;
    for (size_t i = 0; dot && i < DTF_COUNT(extensions); i++)
        if (letters == strlen(extensions[i]) && strncasecmp(dot + 1, extensions[i], letters) == 0)
            return true;
    return false;
}
