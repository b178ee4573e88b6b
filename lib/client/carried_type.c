#include "client/carried_type.h"

#include "client/value_text.h"

#define KIND(name) (1U << DTF_VALUE_##name)

void dtf_carried_survey_add(dtf_carried_survey *survey, const dtf_carried *carried) {
    dtf_value value = carried->value;
    survey->undeclared |= !carried->typed || (survey->any && carried->type != survey->declared);
    survey->declared = carried->type;
    survey->any = true;
    survey->kinds |= 1U << value.kind;
    if (value.kind == DTF_VALUE_INTEGER) {
        survey->negative |= value.integer < 0;
        survey->beyond_double |= value.integer < -(1LL << 53) || value.integer > 1LL << 53;
    }
    survey->binary |= dtf_value_is_text(value) && !dtf_is_utf8(value.text, value.length);
}

static bool has_only(const dtf_carried_survey *survey, unsigned kinds) {
    return (survey->kinds & ~(kinds | KIND(NULL))) == 0;
}

dtf_parquet_field_type dtf_carried_type(const dtf_carried_survey *survey) {
    bool declares_text = survey->declared == DTF_PARQUET_AS_TEXT || survey->declared == DTF_PARQUET_AS_BYTES;
    if (survey->binary)
        return DTF_PARQUET_AS_BYTES;
    if (!survey->undeclared && (declares_text || !(survey->kinds & (KIND(TEXT) | KIND(CELL)))))
        return survey->declared;
    if (has_only(survey, 0))
        return DTF_PARQUET_AS_TEXT;
    if (has_only(survey, KIND(BOOL)))
        return DTF_PARQUET_AS_BOOL;
    if (has_only(survey, KIND(INTEGER)))
        return DTF_PARQUET_AS_INT64;
    if (has_only(survey, KIND(INTEGER) | KIND(UNSIGNED)) && !survey->negative)
        return DTF_PARQUET_AS_UINT64;
    if (has_only(survey, KIND(FLOAT)))
        return DTF_PARQUET_AS_FLOAT;
    if (has_only(survey, KIND(INTEGER) | KIND(FLOAT) | KIND(DOUBLE)) && !survey->beyond_double)
        return DTF_PARQUET_AS_DOUBLE;
    if (has_only(survey, KIND(DATE)))
        return DTF_PARQUET_AS_DATE;
    return has_only(survey, KIND(TIME)) ? DTF_PARQUET_AS_TIMESTAMP : DTF_PARQUET_AS_TEXT;
}
