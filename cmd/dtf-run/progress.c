#include "progress.h"

#include <math.h>

#include "base/memory.h"
#include "common/style.h"

enum { GAP = 2 };

// --- The plot

static int point_count(const loss_plot *plot) {
    return (int)dtf_ceil_div(plot->reports, (int64_t)1 << plot->halvings);
}

void plot_add(loss_plot *plot, double loss) {
    if (!isfinite(loss))
        return;
    if (plot->reports >> plot->halvings == PLOT_POINTS) {
        for (size_t i = 0; i < PLOT_POINTS; i++)
            plot->sums[i] = i < PLOT_POINTS / 2 ? plot->sums[2 * i] + plot->sums[2 * i + 1] : 0;
        plot->halvings++;
    }
    plot->sums[plot->reports++ >> plot->halvings] += loss;
}

static double mean_of(const loss_plot *plot, int64_t from, int64_t to) {
    double sum = 0;
    for (int64_t i = from; i < to; i++)
        sum += plot->sums[i];
    return sum / (double)(DTF_MIN(to << plot->halvings, plot->reports) - (from << plot->halvings));
}

void plot_draw(const loss_plot *plot, int columns, dtf_text *line) {
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const letters[] = {"_", "_", ".", ".", "-", "-", "^", "^"};
    int points = point_count(plot), count = DTF_MIN(columns, points);
    double means[PLOT_POINTS], low = INFINITY, high = -INFINITY;
    for (int i = 0; i < count; i++) {
        means[i] = mean_of(plot, i * points / count, (i + 1) * points / count);
        low = fmin(low, means[i]);
        high = fmax(high, means[i]);
    }
    dtf_text_printf(line, "%s", dtf_style_on(stdout, DTF_CYAN));
    for (int i = 0; i < count; i++) {
        // On a logarithmic scale if it can be, or the first drop would flatten all that follows.
        double height = high <= low ? 0
                        : low > 0   ? log(means[i] / low) / log(high / low)
                                    : (means[i] - low) / (high - low);
        int level = DTF_MIN((int)(height * (int)DTF_COUNT(blocks)), (int)DTF_COUNT(blocks) - 1);
        dtf_text_printf(line, "%s", (dtf_locale_is_utf8() ? blocks : letters)[level]);
    }
    dtf_text_printf(line, "%s", dtf_style_off(stdout, DTF_CYAN));
}

// --- The line

static void repeat(const char *character, int count, dtf_style style, dtf_text *line) {
    dtf_text_printf(line, "%s", dtf_style_on(stdout, style));
    for (int i = 0; i < count; i++)
        dtf_text_printf(line, "%s", character);
    dtf_text_printf(line, "%s", dtf_style_off(stdout, style));
}

static void draw_bar(double share_done, int columns, dtf_text *line) {
    int done = (int)(fmin(fmax(share_done, 0), 1) * columns);
    repeat(dtf_locale_is_utf8() ? "█" : "#", done, DTF_GREEN, line);
    repeat(dtf_locale_is_utf8() ? "░" : "-", columns - done, DTF_FAINT, line);
}

// A part that is left out has no width.
static void share_out(const int wanted[PARTS], int columns, int widths[PARTS]) {
    static const part by_worth[] = {PART_STEP, PART_LOSS,    PART_BAR,  PART_PLOT,
                                    PART_LEFT, PART_METRICS, PART_RATE, PART_REST};
    int room = columns + GAP;
    for (size_t i = 0; i < PARTS; i++) {
        part each = by_worth[i];
        bool shown = wanted[each] > 0 && (each == PART_STEP || wanted[each] + GAP <= room);
        widths[each] = shown ? wanted[each] : 0;
        room -= shown ? wanted[each] + GAP : 0;
    }
    int growth = DTF_MIN(DTF_MAX(room, 0) / 2, WIDEST_PICTURE - NARROWEST_PICTURE);
    widths[PART_BAR] += widths[PART_BAR] ? growth : 0;
    widths[PART_PLOT] += widths[PART_PLOT] ? growth : 0;
}

char *progress_draw(progress_line *progress, const dtf_text texts[PARTS], double share_done, int columns) {
    for (part each = 0; each < PARTS; each++)
        progress->widest[each] = DTF_MAX(progress->widest[each], dtf_text_columns(dtf_text_get(&texts[each])));
    progress->widest[PART_BAR] = progress->widest[PART_PLOT] = NARROWEST_PICTURE;
    int widths[PARTS], start = 0;
    share_out(progress->widest, columns, widths);
    dtf_text line = {0};
    for (part each = 0; each < PARTS; each++) {
        if (!widths[each])
            continue;
        dtf_text_printf(&line, "%*s", start - dtf_text_columns(dtf_text_get(&line)), "");
        if (each == PART_BAR)
            draw_bar(share_done, widths[each], &line);
        else if (each == PART_PLOT)
            plot_draw(&progress->plot, widths[each], &line);
        else
            dtf_text_printf(&line, "%s", dtf_text_get(&texts[each]));
        start += widths[each] + GAP;
    }
    return line.chars;
}
