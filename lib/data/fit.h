// "classes": "auto" and "scale", which depend on all of a column. Internal to this module.
//
// Such a column is decoded to provisional numbers: float64s, or those of a census. They give the fit if there is none
// yet, and are then turned into the column's own, so the files are read once.
#pragma once

#include "data/census.h"
#include "data/column.h"

bool dtf_column_lacks_fit(const dtf_column *column);
DTF_MUST_USE dtf_status dtf_column_set_fit(dtf_column *column, json_t *fit);

// `unfitted` is the key that stands for the column's files and options, whatever its fit.
dtf_cache_key dtf_fitted_key(const dtf_column *column, dtf_cache_key unfitted);

// Gives a column that lacks its fit the one in the cache. False if it still lacks it.
bool dtf_column_load_fit(dtf_column *column, const dtf_cache *cache, dtf_cache_key unfitted);

// Starts zeroed.
typedef struct {
    dtf_column *column;
    dtf_cache_key unfitted;
    dtf_dtype dtype; // the column's own
    dtf_census *census;
    bool provisional;
} dtf_fitting;

// In place of dtf_column_begin and dtf_column_finish, for any column.
DTF_MUST_USE dtf_status dtf_fitting_begin(dtf_fitting *fitting, dtf_column *column, const dtf_cache *cache,
                                          dtf_cache_key unfitted);
DTF_MUST_USE dtf_status dtf_fitting_finish(dtf_fitting *fitting, const dtf_cache *cache);
void dtf_fitting_free(dtf_fitting *fitting);

// The nodes that take a column of fitted classes must have room for them.
DTF_MUST_USE dtf_status dtf_column_check_room(const dtf_column *column, const dtf_value_bound *bound);
