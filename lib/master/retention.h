// How often a run saves unasked, and which of its checkpoints is the last good state. Pure functions.
#pragma once

#include <stdbool.h>

#include "checkpoint/rating.h"

// From the end of one save to the next, for saves that each take `cost` seconds from training.
double dtf_rolling_interval(double usual_seconds, double cost);

// The better of the two. `next_loss` is that of the first step from the candidate, or NaN: only that one tells of the
// last update that the candidate has.
dtf_rated_checkpoint dtf_better_checkpoint(dtf_rated_checkpoint best, dtf_rated_checkpoint candidate, double next_loss);

// Whether a run that has made all its steps has ended so far above its best that it must have diverged.
bool dtf_has_diverged(dtf_rated_checkpoint best, double last_loss);
