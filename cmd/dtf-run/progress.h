// The line that shows training on a terminal: a bar, a plot of the loss, and as many figures as the window has room
// for.
#pragma once

#include <stdint.h>

#include "base/text.h"

enum { PLOT_POINTS = 128, NARROWEST_PICTURE = 8, WIDEST_PICTURE = 24 };

// The whole run so far, in points that are each the mean of as many reports. Empty when zeroed.
typedef struct {
    double sums[PLOT_POINTS];
    int halvings; // a point has 2^halvings reports
    int64_t reports;
} loss_plot;

void plot_add(loss_plot *plot, double loss);

// In at most `columns` characters, for standard output.
void plot_draw(const loss_plot *plot, int columns, dtf_text *line);

// In the order in which they are shown.
typedef enum { PART_STEP, PART_BAR, PART_LOSS, PART_PLOT, PART_METRICS, PART_RATE, PART_LEFT, PART_REST, PARTS } part;

// Zeroed at first.
typedef struct {
    loss_plot plot;
    int widest[PARTS]; // so that the parts keep their places as figures change
} progress_line;

// `texts` are printable, and empty for the bar, the plot and what is not known. To free().
char *progress_draw(progress_line *progress, const dtf_text texts[PARTS], double share_done, int columns);
