#include "formats/parquet/codec.h"

#include <isa-l/igzip_lib.h>
#include <lz4.h>
#include <snappy-c.h>
#include <string.h>
#include <zstd.h>

#include "base/memory.h"
#include "formats/parquet/format.h"

static bool unpack_snappy(const uint8_t *packed, size_t packed_length, uint8_t *out, size_t length) {
    size_t got = length;
    return snappy_uncompress((const char *)packed, packed_length, (char *)out, &got) == SNAPPY_OK && got == length;
}

// A page may be several members, one after another.
static bool unpack_gzip(const uint8_t *packed, size_t packed_length, uint8_t *out, size_t length) {
    DTF_AUTO_FREE struct inflate_state *state = dtf_realloc(NULL, 1, sizeof *state);
    while (packed_length > 0) {
        isal_inflate_init(state);
        state->crc_flag = ISAL_GZIP;
        state->next_in = (uint8_t *)packed;
        state->avail_in = (uint32_t)packed_length;
        state->next_out = out;
        state->avail_out = (uint32_t)length;
        if (isal_inflate(state) != ISAL_DECOMP_OK || state->block_state != ISAL_BLOCK_FINISH)
            return false;
        packed += packed_length - state->avail_in;
        packed_length = state->avail_in;
        out += length - state->avail_out;
        length = state->avail_out;
    }
    return length == 0;
}

static bool unpack_zstd(const uint8_t *packed, size_t packed_length, uint8_t *out, size_t length) {
    return ZSTD_decompress(out, length, packed, packed_length) == length;
}

static bool unpack_lz4(const uint8_t *packed, size_t packed_length, uint8_t *out, size_t length) {
    return LZ4_decompress_safe((const char *)packed, (char *)out, (int)packed_length, (int)length) == (int)length;
}

static bool read_big_endian(const uint8_t **at, const uint8_t *end, size_t *number) {
    uint32_t bits;
    if (end - *at < (ptrdiff_t)sizeof bits)
        return false;
    memcpy(&bits, *at, sizeof bits);
    *at += sizeof bits;
    *number = __builtin_bswap32(bits);
    return true;
}

// Each block is its unpacked length, and then pieces that each start with their packed length.
static bool unpack_hadoop_blocks(const uint8_t *at, const uint8_t *end, uint8_t *out, size_t length) {
    for (size_t block, piece; at < end;) {
        if (!read_big_endian(&at, end, &block) || block > length)
            return false;
        for (length -= block; block > 0; at += piece) {
            if (!read_big_endian(&at, end, &piece) || piece > (size_t)(end - at))
                return false;
            int got = LZ4_decompress_safe((const char *)at, (char *)out, (int)piece, (int)block);
            if (got <= 0)
                return false;
            out += got;
            block -= (size_t)got;
        }
    }
    return length == 0;
}

// Writers other than Hadoop's put bare blocks under the same number.
static bool unpack_hadoop_lz4(const uint8_t *packed, size_t packed_length, uint8_t *out, size_t length) {
    return unpack_hadoop_blocks(packed, packed + packed_length, out, length) ||
           unpack_lz4(packed, packed_length, out, length);
}

static const struct {
    const char *name;
    bool (*unpack)(const uint8_t *packed, size_t packed_length, uint8_t *out, size_t length);
    size_t most_growth;
} codecs[] = {
    [DTF_PARQUET_UNCOMPRESSED] = {"none", NULL, 1},      [DTF_PARQUET_SNAPPY] = {"snappy", unpack_snappy, 22},
    [DTF_PARQUET_GZIP] = {"gzip", unpack_gzip, 1032},    [DTF_PARQUET_LZO] = {"lzo", NULL, 0},
    [DTF_PARQUET_BROTLI] = {"brotli", NULL, 0},          [DTF_PARQUET_HADOOP_LZ4] = {"lz4", unpack_hadoop_lz4, 256},
    [DTF_PARQUET_ZSTD] = {"zstd", unpack_zstd, 1 << 15}, [DTF_PARQUET_LZ4_RAW] = {"lz4_raw", unpack_lz4, 256},
};

static bool is_known(int codec) {
    return codec >= 0 && (size_t)codec < DTF_COUNT(codecs);
}

const char *dtf_parquet_codec_name(int codec) {
    return is_known(codec) ? codecs[codec].name : "an unknown codec";
}

dtf_status dtf_parquet_check_codec(int codec) {
    if (is_known(codec) && codecs[codec].most_growth)
        return DTF_OK;
    return dtf_invalid("it is compressed with %s; write it with snappy, zstd, gzip or lz4",
                       dtf_parquet_codec_name(codec));
}

bool dtf_parquet_may_unpack_to(int codec, size_t packed_length, size_t length) {
    return length <= packed_length * codecs[codec].most_growth;
}

bool dtf_parquet_unpack(int codec, const uint8_t *packed, size_t packed_length, uint8_t *out, size_t length) {
    return codecs[codec].unpack(packed, packed_length, out, length);
}
