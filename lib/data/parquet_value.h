// From the values of a Parquet page to what they mean. Internal to this module.
#pragma once

#include "data/value.h"
#include "formats/number.h"
#include "formats/parquet/encodings.h"
#include "formats/parquet/writer.h"

// Room for the text of a value that has none in the file, as a UUID.
typedef struct {
    char chars[96];
} dtf_parquet_room;

// False unless the column's values are a plain array of numbers.
bool dtf_parquet_number_type(const dtf_parquet_column *column, dtf_number_type *type);

// True if the column's values are texts or bytes just as they lie in the page.
bool dtf_parquet_holds_texts(const dtf_parquet_column *column);

// The type in which a column is carried to an output.
dtf_parquet_field_type dtf_parquet_carried_type(const dtf_parquet_column *column);

// The values are not indexes. With `carried`, one that only a text can hold exactly becomes that text.
DTF_MUST_USE dtf_status dtf_parquet_value(const dtf_parquet_column *column, const dtf_parquet_values *values,
                                          size_t index, bool carried, dtf_parquet_room *room, dtf_value *value);
