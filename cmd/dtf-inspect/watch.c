// --watch: a verb, again and again. No mode of the terminal is changed, so a signal may end it at any time.
#include <time.h>

#include "base/clock.h"
#include "inspect.h"
#include "table.h"

enum { FRAME_BYTES = 1 << 16 };

static const double interval_seconds = 1;

static void print_heading(const inspect_verb *verb) {
    char clock[sizeof "00:00:00"] = "";
    struct tm local;
    if (localtime_r(&(time_t){time(NULL)}, &local))
        (void)strftime(clock, sizeof clock, "%T", &local);
    print_line("%s at %s", verb->name, clock);
}

// A master that is missing may come back, so that is only something to show.
static dtf_status show_once(const inspect_verb *verb, const inspect_options *options, bool first) {
    json_auto_t *document = NULL;
    dtf_status status = gather_document(verb, options, &document);
    if (status && status->code != DTF_UNAVAILABLE)
        return status;
    if (options->json) {
        json_auto_t *error = status ? json_pack("{s:o}", "error", dtf_status_to_json(status)) : NULL;
        print_json(status ? error : document);
    } else {
        screen_begin(first);
        print_heading(verb);
        if (status)
            print_line("%s", status->message);
        else
            verb->print(options, document);
        screen_end();
    }
    dtf_status_free(status);
    return flush_output();
}

dtf_status watch(const inspect_verb *verb, const inspect_options *options) {
    static char frame[FRAME_BYTES];
    (void)setvbuf(stdout, frame, _IOFBF, sizeof frame); // a whole screen at once does not flicker
    for (bool first = true;; first = false) {
        DTF_TRY(show_once(verb, options, first));
        dtf_sleep(interval_seconds);
    }
}
