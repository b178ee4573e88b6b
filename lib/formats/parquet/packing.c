#include "formats/parquet/packing.h"

#include <string.h>

#include "base/memory.h"
#include "formats/parquet/thrift.h"

static inline uint64_t load_word(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

// For a width of up to 56.
static inline uint64_t narrow_at(const uint8_t *packed, uint64_t index, unsigned width) {
    return load_word(packed + index * width / 8) >> index * width % 8 & ((UINT64_C(1) << width) - 1);
}

static inline uint64_t wide_at(const uint8_t *packed, uint64_t index, unsigned width) {
    const uint8_t *at = packed + index * width / 8;
    unsigned shift = index * width % 8;
    return (load_word(at) >> shift | (uint64_t)at[8] << 56 << (8 - shift)) & UINT64_MAX >> (64 - width);
}

// Eight numbers fill whole bytes. With the width a constant, each is a load, a shift and a mask.
static void unpack_eights(const uint8_t *restrict packed, unsigned width, size_t eights, uint32_t *restrict out) {
#define WIDTH(bits) \
    case bits: \
        for (; eights > 0; eights--, packed += (bits), out += 8) \
            for (unsigned i = 0; i < 8; i++) \
                out[i] = (uint32_t)narrow_at(packed, i, bits); \
        break;
#define FOUR_WIDTHS(first) WIDTH(first) WIDTH((first) + 1) WIDTH((first) + 2) WIDTH((first) + 3)
#define SIXTEEN_WIDTHS(first) \
    FOUR_WIDTHS(first) FOUR_WIDTHS((first) + 4) FOUR_WIDTHS((first) + 8) FOUR_WIDTHS((first) + 12)
    switch (width) {
        SIXTEEN_WIDTHS(1)
        SIXTEEN_WIDTHS(17)
    default:
        memset(out, 0, eights * 8 * sizeof *out);
    }
}

static void unpack(const uint8_t *packed, uint64_t first, unsigned width, size_t count, uint32_t *out) {
    size_t done = 0;
    for (; done < count && (first + done) % 8; done++)
        out[done] = (uint32_t)narrow_at(packed, first + done, width);
    size_t eights = (count - done) / 8;
    unpack_eights(packed + (first + done) / 8 * width, width, eights, out + done);
    for (done += 8 * eights; done < count; done++)
        out[done] = (uint32_t)narrow_at(packed, first + done, width);
}

static inline bool open_run(dtf_parquet_runs *runs) {
    uint64_t header;
    if (!dtf_read_varint(&runs->at, runs->end, &header) || header > UINT32_MAX)
        return false;
    uint64_t room = (uint64_t)(runs->end - runs->at), length = header >> 1;
    if (header & 1) {
        // Some writers leave out the bytes of the last numbers, which are only padding.
        uint64_t bytes = length * runs->width;
        runs->left = bytes <= room ? 8 * length : 8 * room / runs->width;
        runs->packed = runs->at;
        runs->index = 0;
        runs->at += DTF_MIN(bytes, room);
        return true;
    }
    unsigned bytes = (runs->width + 7) / 8;
    uint64_t value = narrow_at(runs->at, 0, 8 * bytes);
    if (bytes > room || value >> runs->width)
        return false;
    runs->left = length;
    runs->packed = NULL;
    runs->value = (uint32_t)value;
    runs->at += bytes;
    return true;
}

bool dtf_parquet_read_runs(dtf_parquet_runs *runs, size_t count, uint32_t *out) {
    for (size_t some; count > 0; count -= some, out += some) {
        if (runs->left == 0 && !open_run(runs))
            return false;
        some = (size_t)DTF_MIN(count, runs->left);
        if (runs->packed) {
            unpack(runs->packed, runs->index, runs->width, some, out);
        } else {
            const uint32_t value = runs->value;
            for (size_t i = 0; i < some; i++)
                out[i] = value;
        }
        runs->index += some;
        runs->left -= some;
    }
    return true;
}

// Eight numbers at a time are parted into halves, quarters and eighths of a word.
static void unpack_bytes(const uint8_t *packed, uint64_t first, unsigned width, size_t count, uint8_t *out) {
    const uint64_t four = (UINT64_C(1) << 4 * width) - 1, two = ((UINT64_C(1) << 2 * width) - 1) * 0x100000001U;
    const uint64_t one = ((UINT64_C(1) << width) - 1) * 0x1000100010001U;
    packed += first * width / 8;
    for (size_t done = 0; done < count; done += 8, packed += width) {
        uint64_t word = load_word(packed) >> first * width % 8;
        word = (word & four) | (word >> 4 * width & four) << 32;
        word = (word & two) | (word >> 2 * width & two) << 16;
        word = (word & one) | (word >> width & one) << 8;
        memcpy(out + done, &word, sizeof word);
    }
}

bool dtf_parquet_read_byte_runs(dtf_parquet_runs *runs, size_t count, uint8_t *out) {
    for (size_t some; count > 0; count -= some, out += some) {
        if (runs->left == 0 && !open_run(runs))
            return false;
        some = (size_t)DTF_MIN(count, runs->left);
        if (runs->packed)
            unpack_bytes(runs->packed, runs->index, runs->width, some, out);
        else
            memset(out, (int)runs->value, some);
        runs->index += some;
        runs->left -= some;
    }
    return true;
}

bool dtf_parquet_pass_repeats(dtf_parquet_runs *runs, size_t count, uint32_t value) {
    dtf_parquet_runs ahead = *runs;
    if ((ahead.left == 0 && !open_run(&ahead)) || ahead.packed || ahead.value != value || ahead.left < count)
        return false;
    ahead.left -= count;
    *runs = ahead;
    return true;
}

bool dtf_parquet_start_deltas(dtf_parquet_deltas *deltas, const uint8_t *at, const uint8_t *end) {
    uint64_t block_size, miniblocks, count, first;
    if (!dtf_read_varint(&at, end, &block_size) || !dtf_read_varint(&at, end, &miniblocks) ||
        !dtf_read_varint(&at, end, &count) || !dtf_read_varint(&at, end, &first) || block_size > INT32_MAX ||
        miniblocks == 0 || miniblocks > block_size || block_size % (8 * miniblocks))
        return false;
    *deltas = (dtf_parquet_deltas){.at = at,
                                   .end = end,
                                   .miniblocks = miniblocks,
                                   .miniblock_size = block_size / miniblocks,
                                   .unopened = count - (count > 0),
                                   .last = (uint64_t)dtf_unzigzag(first),
                                   .first_is_due = count > 0};
    return true;
}

static bool open_miniblock(dtf_parquet_deltas *deltas) {
    if (deltas->unopened == 0)
        return false;
    if (deltas->widths == deltas->widths_end) {
        uint64_t least;
        if (!dtf_read_varint(&deltas->at, deltas->end, &least) ||
            deltas->miniblocks > (uint64_t)(deltas->end - deltas->at))
            return false;
        deltas->least_delta = (uint64_t)dtf_unzigzag(least);
        deltas->widths = deltas->at;
        deltas->widths_end = deltas->at += deltas->miniblocks;
    }
    uint64_t room = (uint64_t)(deltas->end - deltas->at);
    deltas->width = *deltas->widths++;
    deltas->left = DTF_MIN(deltas->unopened, deltas->miniblock_size);
    if (deltas->width > 64 || deltas->left * deltas->width > 8 * room)
        return false;
    deltas->unopened -= deltas->left;
    deltas->packed = deltas->at;
    deltas->index = 0;
    deltas->at += DTF_MIN(deltas->miniblock_size / 8 * deltas->width, room);
    return true;
}

bool dtf_parquet_read_deltas(dtf_parquet_deltas *deltas, size_t count, uint64_t *out) {
    if (count > 0 && deltas->first_is_due) {
        deltas->first_is_due = false;
        *out++ = deltas->last;
        count--;
    }
    for (size_t some; count > 0; count -= some, out += some) {
        if (deltas->left == 0 && !open_miniblock(deltas))
            return false;
        some = (size_t)DTF_MIN(count, deltas->left);
        const dtf_parquet_deltas now = *deltas;
        uint64_t last = now.last;
        for (size_t i = 0; i < some; i++)
            out[i] = last += now.least_delta + (now.width <= 56 ? narrow_at(now.packed, now.index + i, now.width)
                                                                : wide_at(now.packed, now.index + i, now.width));
        deltas->last = last;
        deltas->index += some;
        deltas->left -= some;
    }
    return true;
}

const uint8_t *dtf_parquet_deltas_end(dtf_parquet_deltas deltas) {
    while (deltas.unopened > 0)
        if (!open_miniblock(&deltas))
            return NULL;
    return deltas.at;
}
