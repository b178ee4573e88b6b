#include "master/retention.h"

#include <math.h>

#include "protocol/news.h"

static const double LARGEST_SHARE_OF_TIME = 0.02, DIVERGED_FACTOR = 10;

double dtf_rolling_interval(double usual_seconds, double cost) {
    return fmax(usual_seconds, cost / LARGEST_SHARE_OF_TIME);
}

dtf_rated_checkpoint dtf_better_checkpoint(dtf_rated_checkpoint best, dtf_rated_checkpoint candidate,
                                           double next_loss) {
    if (isnan(candidate.loss))
        candidate.loss = next_loss;
    else if (!isnan(next_loss))
        candidate.loss += (next_loss - candidate.loss) / DTF_RECENT_STEPS;
    bool wins = candidate.step >= 0 && (best.step < 0 || candidate.loss <= best.loss);
    return wins ? candidate : best;
}

bool dtf_has_diverged(dtf_rated_checkpoint best, double last_loss) {
    return best.step >= 0 && last_loss - best.loss > (DIVERGED_FACTOR - 1) * fabs(best.loss);
}
