#include "base/prometheus.h"

#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

void dtf_metric_describe(dtf_text *page, const char *name, const char *help) {
    const char *suffix = strrchr(name, '_');
    dtf_text_printf(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                    suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
}

static void append_label_value(dtf_text *page, const char *value) {
    for (const char *c = value; *c; c++) {
        if (*c == '\\' || *c == '"' || *c == '\n')
            dtf_text_append(page, "\\", 1);
        dtf_text_append(page, *c == '\n' ? "n" : c, 1);
    }
}

void dtf_metric_sample(dtf_text *page, const char *name, const char *const *labels, double value) {
    dtf_text_printf(page, "%s", name);
    for (const char *const *label = labels; label && *label; label += 2) {
        dtf_text_printf(page, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        append_label_value(page, label[1]);
        dtf_text_printf(page, "\"%s", label[2] ? "" : "}");
    }
    if (isfinite(value))
        dtf_text_printf(page, " %.15g\n", value);
    else
        dtf_text_printf(page, " %s\n", isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf");
}

void dtf_metric_single(dtf_text *page, const char *name, const char *help, double value) {
    dtf_metric_describe(page, name, help);
    dtf_metric_sample(page, name, NULL, value);
}

void dtf_process_metrics(dtf_text *page) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    dtf_metric_single(page, "process_cpu_seconds_total", "User and system CPU time.",
                      (double)used.tv_sec + (double)used.tv_nsec * 1e-9);
    DTF_AUTO_FREE dtf_text pages = {0};
    dtf_status_free(dtf_read_file("/proc/self/statm", 1024, &pages));
    if (!pages.length)
        return;
    char *resident;
    double page_bytes = (double)sysconf(_SC_PAGESIZE), all = strtod(pages.chars, &resident);
    dtf_metric_single(page, "process_virtual_memory_bytes", "Address space in use.", all * page_bytes);
    dtf_metric_single(page, "process_resident_memory_bytes", "Memory in use.", strtod(resident, NULL) * page_bytes);
}
