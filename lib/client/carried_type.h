// The one type that holds all the values of a carried column. Internal to this module.
#pragma once

#include "data/carry.h"

// What the values so far were like. It starts zeroed.
typedef struct {
    unsigned kinds; // a bit for each dtf_value_kind
    bool any, undeclared, negative, beyond_double, binary;
    dtf_parquet_field_type declared;
} dtf_carried_survey;

void dtf_carried_survey_add(dtf_carried_survey *survey, const dtf_carried *carried);

// The type that the files declare, if they agree. Values that no other type holds together become texts.
dtf_parquet_field_type dtf_carried_type(const dtf_carried_survey *survey);
