// IDX, the format of MNIST.
#pragma once

#include "formats/array.h"

bool dtf_idx_matches(const unsigned char *head, size_t length);

DTF_MUST_USE dtf_status dtf_idx_read_header(dtf_stream *stream, dtf_array_header *header);
