#include "formats/idx.h"

#include <endian.h>

static bool type_of_code(unsigned char code, dtf_number_type *type) {
    static const struct {
        unsigned char code;
        dtf_number_type type;
    } types[] = {{0x08, DTF_NUMBER_U8},  {0x09, DTF_NUMBER_I8},  {0x0b, DTF_NUMBER_I16},
                 {0x0c, DTF_NUMBER_I32}, {0x0d, DTF_NUMBER_F32}, {0x0e, DTF_NUMBER_F64}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        *type = types[i].type;
        if (types[i].code == code)
            return true;
    }
    return false;
}

bool dtf_idx_matches(const unsigned char *head, size_t length) {
    dtf_number_type type;
    return length >= 4 && head[0] == 0 && head[1] == 0 && type_of_code(head[2], &type) && head[3] <= DTF_MAX_RANK;
}

dtf_status dtf_idx_read_header(dtf_stream *stream, dtf_array_header *header) {
    const char *path = dtf_stream_path(stream);
    unsigned char magic[4];
    size_t got;
    DTF_TRY(dtf_stream_read(stream, magic, sizeof magic, &got));
    if (!dtf_idx_matches(magic, got))
        return dtf_invalid("%s is not an IDX file: expected two zero bytes, a type, and a rank of at most %d", path,
                           DTF_MAX_RANK);
    *header = (dtf_array_header){.big_endian = true, .shape.rank = magic[3]};
    type_of_code(magic[2], &header->type);
    uint32_t dims[DTF_MAX_RANK];
    DTF_TRY(dtf_stream_read(stream, dims, magic[3] * sizeof *dims, &got));
    if (got < magic[3] * sizeof *dims)
        return dtf_invalid("%s is cut off in its header", path);
    for (int axis = 0; axis < header->shape.rank; axis++)
        header->shape.dims[axis] = be32toh(dims[axis]);
    return dtf_context(dtf_array_check(header), "%s", path);
}
