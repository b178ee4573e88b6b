// From a profile's numbers to one cause. A worker that stands out from the others comes first; failing that, the
// workers' time goes to four causes, and the largest wins. Waiting for a core is none of the four, since on a crowded
// host it befalls whichever task wakes most often: it counts only against a task that suffers it far more than the
// rest.
#include "trace/trace.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

static const double STANDS_OUT = 1.4, STANDS_OUT_IN_A_CROWD = 2.5; // times the usual worker's step
static const double CROWDED = 0.1;                                 // of the time, waiting for a core
static const double FAR_MORE = 4;                                  // times what others wait for a core, or for a link
static const double WORTH_SAYING = 0.2;                            // of a step
static const double BIG_FRAMES_BYTES = 64e3;                       // a step on one link: below it, latency rules

#define EACH_TASK(task, profile) \
    for (size_t task##_index = 0; ((task) = json_array_get(json_object_get(profile, "tasks"), task##_index)); \
         task##_index++)

static double real_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static double own(const json_t *task, const char *on) {
    return real_at(json_object_get(task, "time"), on);
}

static double blame(const json_t *task, const char *on) {
    return real_at(json_object_get(task, "blame"), on);
}

static bool is_worker(const json_t *task) {
    return strcmp(dtf_json_string_at(task, "role"), "worker") == 0;
}

static const char *name_of(const json_t *task) {
    return dtf_json_string_at(task, "name");
}

static bool is_paced(const json_t *profile, const char *pacing) {
    return strcmp(dtf_json_string_at(profile, "pacing"), pacing) == 0;
}

static int count_tasks(const json_t *profile, bool workers) {
    int count = 0;
    const json_t *task;
    EACH_TASK (task, profile)
        count += is_worker(task) == workers;
    return count;
}

static double blame_on_all(const json_t *profile, bool workers, const char *on) {
    double sum = 0;
    const json_t *task;
    EACH_TASK (task, profile)
        sum += is_worker(task) == workers ? blame(task, on) : 0;
    return sum;
}

static double blame_on_ps(const json_t *profile, const json_t *task) {
    double share = blame(task, "compute") + blame(task, "input") + blame(task, "copying") + blame(task, "runtime") +
                   blame(task, "paused");
    bool starved = blame(task, "no_core") > FAR_MORE * blame_on_all(profile, true, "no_core");
    return share + (starved ? blame(task, "no_core") : 0);
}

static double blame_on_every_ps(const json_t *profile) {
    double sum = 0;
    const json_t *task;
    EACH_TASK (task, profile)
        sum += is_worker(task) ? 0 : blame_on_ps(profile, task);
    return sum;
}

dtf_phrase dtf_step_time_text(double seconds) {
    dtf_phrase text;
    bool micro = seconds < 0.9995e-3, milli = seconds < 0.9995;
    (void)snprintf(text.chars, sizeof text.chars, "%.3g %s",
                   seconds * (micro   ? 1e6
                              : milli ? 1e3
                                      : 1),
                   micro   ? "us"
                   : milli ? "ms"
                           : "s");
    return text;
}

// Takes `finding`.
static json_t *verdict(const char *cause, const char *task, char *finding, const char *advice) {
    json_t *made =
        json_pack("{s:s, s:s?, s:s, s:s}", "cause", cause, "task", task, "finding", finding, "advice", advice);
    free(finding);
    return made;
}

// --- One worker against the others

typedef double task_measure(const json_t *task);

static double own_share(const json_t *task) {
    return fmax(1 - own(task, "waiting") - own(task, "network"), 0);
}

static double step_length(const json_t *task) {
    return 1 / fmax(real_at(task, "steps"), 1);
}

static double own_step_length(const json_t *task) {
    return own_share(task) * step_length(task);
}

static double core_wait(const json_t *task) {
    return own(task, "no_core");
}

static const json_t *worst_worker(const json_t *profile, task_measure *measure) {
    const json_t *task, *worst = NULL;
    EACH_TASK (task, profile)
        if (is_worker(task) && (!worst || measure(task) > measure(worst)))
            worst = task;
    return worst;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median of the other workers, or NaN.
static double usual(const json_t *profile, const json_t *except, task_measure *measure) {
    DTF_AUTO_FREE DTF_VEC(double) values = {0};
    const json_t *task;
    EACH_TASK (task, profile)
        if (is_worker(task) && task != except)
            DTF_PUSH(&values, measure(task));
    if (!values.count)
        return NAN;
    qsort(values.items, values.count, sizeof(double), ascending);
    return (values.items[(values.count - 1) / 2] + values.items[values.count / 2]) / 2;
}

// With few workers, the scheduler may well leave one of them a core to itself and make another share.
static double standing_out(const json_t *profile, const json_t *task) {
    bool crowded = usual(profile, task, core_wait) > CROWDED || core_wait(task) > CROWDED;
    return crowded && own(task, "paused") < WORTH_SAYING ? STANDS_OUT_IN_A_CROWD : STANDS_OUT;
}

static json_t *blame_input(const json_t *task) {
    return verdict(
        "input", name_of(task),
        dtf_format("%s spends %.0f%% of its time gathering batches", name_of(task), 100 * own(task, "input")),
        "keep --cache-dir on a fast local disk with memory to hold it, store the examples in a narrower "
        "dtype, or give the workers more --threads");
}

static const char *straggler_advice(const json_t *profile) {
    if (is_paced(profile, "lockstep"))
        return "find what slows that host, or leave the worker out (train.workers); train.replicas_to_aggregate or "
               "--mode async keeps the others from waiting for it";
    return "find what slows that host, or leave the worker out (train.workers); the others do not wait for it, but its "
           "gradients come late";
}

static json_t *find_straggler(const json_t *profile) {
    const json_t *task = worst_worker(profile, own_step_length);
    double others = usual(profile, task, own_step_length), length = own_step_length(task);
    if (!(length > standing_out(profile, task) * others) || length - others < WORTH_SAYING * step_length(task) ||
        own_share(task) < real_at(task, "held_by_network") + own(task, "copying"))
        return NULL;
    if (own(task, "input") > own_share(task) / 2)
        return blame_input(task);
    const char *how = own(task, "paused") > WORTH_SAYING ? "paused" : core_wait(task) > WORTH_SAYING ? "no_core" : NULL;
    DTF_AUTO_FREE char *why = how ? dtf_format("it is %s %.0f%% of the time",
                                               *how == 'p' ? "paused" : "waiting for a core", 100 * own(task, how))
                                  : dtf_strdup("its kernels take longer");
    double seconds = real_at(profile, "seconds");
    return verdict("straggler", name_of(task),
                   dtf_format("%s needs %s for its part of a step, and the other workers %s: %s", name_of(task),
                              dtf_step_time_text(length * seconds).chars, dtf_step_time_text(others * seconds).chars,
                              why),
                   straggler_advice(profile));
}

// --- The network

static bool touches(const json_t *link, const char *task) {
    return strcmp(dtf_json_string_at(link, "from"), task) == 0 || strcmp(dtf_json_string_at(link, "to"), task) == 0;
}

static double share_of_links(const json_t *profile, const char *task) {
    double sum = 0;
    size_t i;
    const json_t *link;
    json_array_foreach (json_object_get(profile, "links"), i, link)
        sum += touches(link, task) ? real_at(link, "share") : 0;
    return sum;
}

// The end of the worst link that more of the trouble touches. If one link has it all, that is the worker, or the
// sender.
static const char *end_to_blame(const json_t *profile, const json_t *link) {
    const char *from = dtf_json_string_at(link, "from"), *to = dtf_json_string_at(link, "to");
    double at_from = share_of_links(profile, from), at_to = share_of_links(profile, to);
    if (fmax(at_from, at_to) > STANDS_OUT * fmin(at_from, at_to))
        return at_from > at_to ? from : to;
    const json_t *task;
    EACH_TASK (task, profile)
        if (strcmp(name_of(task), from) == 0 && is_worker(task))
            return from;
    return to;
}

static json_t *blame_network(const json_t *profile, const json_t *slow_worker, double share) {
    const json_t *link, *worst = NULL;
    size_t i;
    json_array_foreach (json_object_get(profile, "links"), i, link)
        if ((!slow_worker || touches(link, name_of(slow_worker))) &&
            (!worst || real_at(link, "share") > real_at(worst, "share")))
            worst = link;
    DTF_AUTO_FREE dtf_text finding = {0};
    dtf_text_printf(&finding, "moving tensors takes %.0f%% of the time of %s", 100 * share,
                    slow_worker ? name_of(slow_worker) : "the workers");
    double bytes = real_at(worst, "bytes_per_step"), seconds = real_at(worst, "seconds_per_step");
    bool bulky = !worst || bytes >= BIG_FRAMES_BYTES;
    if (worst)
        dtf_text_printf(&finding, "; the worst link is from %s to %s", dtf_json_string_at(worst, "from"),
                        dtf_json_string_at(worst, "to"));
    if (bulky && seconds > 0)
        dtf_text_printf(&finding, ", at %s a second", dtf_bytes_text((int64_t)fmin(bytes / seconds, 1e18)).chars);
    const char *task = slow_worker ? name_of(slow_worker) : worst ? end_to_blame(profile, worst) : NULL;
    return verdict("network", task, dtf_strdup(finding.chars),
                   bulky ? "check that link; train.wire=bfloat16 halves the bytes, and a larger train.batch_size "
                           "moves them less often"
                         : "the tensors are small, so the cost is in the trips: raise train.batch_size, or use fewer "
                           "tasks");
}

static double network_step_length(const json_t *task) {
    return real_at(task, "held_by_network") * step_length(task);
}

// In async nobody waits for a worker behind a slow link, so it would be lost in the mean.
static json_t *find_remote_worker(const json_t *profile) {
    const json_t *task = worst_worker(profile, network_step_length);
    double share = real_at(task, "held_by_network");
    double work = own(task, "compute") + own(task, "input") + own(task, "runtime");
    if (work + share > STANDS_OUT * work && share > blame_on_every_ps(profile) &&
        network_step_length(task) > FAR_MORE * usual(profile, task, network_step_length))
        return blame_network(profile, task, share);
    return NULL;
}

// --- The workers as a whole

static json_t *blame_ps(const json_t *profile, const json_t *task) {
    double held = blame(task, "no_core") + blame(task, "paused"), share = blame_on_ps(profile, task);
    double work = blame(task, "compute") + blame(task, "copying") + blame(task, "runtime");
    bool kept_from_running = share > 2 * work;
    return verdict("ps", name_of(task),
                   dtf_format("the workers wait for %s %.0f%% of their time: %.0f%% for its kernels, %.0f%% for its "
                              "copying, and %.0f%% while it cannot run",
                              name_of(task), 100 * (work + held), 100 * blame(task, "compute"),
                              100 * blame(task, "copying"), 100 * held),
                   kept_from_running
                       ? "find what else runs on that host or limits the task, or give it a host of its own"
                   : count_tasks(profile, false) > 1
                       ? "spread the variables (config.ps_strategy=auto, or partitions on the largest), add ps tasks, "
                         "or raise train.batch_size"
                       : "add ps tasks or give it more --threads, raise train.batch_size, or try --mode allreduce");
}

static double input_share(const json_t *task) {
    return own(task, "input");
}

static json_t *blame_compute(const json_t *profile, double share) {
    const json_t *node = json_array_get(json_object_get(profile, "nodes"), 0);
    DTF_AUTO_FREE dtf_text finding = {0};
    dtf_text_printf(&finding, "the workers' own nodes take %.0f%% of their time", 100 * share);
    if (node)
        dtf_text_printf(&finding, "; the costliest is \"%s\" (%s)", dtf_json_string_at(node, "name"),
                        dtf_json_string_at(node, "op"));
    return verdict("compute", name_of(worst_worker(profile, own_step_length)), dtf_strdup(finding.chars),
                   "more cores will help: add workers on other hosts, a GPU, or --threads where cores are idle");
}

static json_t *weigh_causes(const json_t *profile) {
    double compute = blame_on_all(profile, true, "compute") + blame_on_all(profile, true, "runtime");
    double input = blame_on_all(profile, true, "input"), ps = blame_on_every_ps(profile);
    double network = blame_on_all(profile, true, "network") + blame_on_all(profile, false, "network") +
                     blame_on_all(profile, true, "copying");
    const json_t *task, *hottest = NULL;
    EACH_TASK (task, profile) {
        if (is_worker(task))
            continue;
        if (!hottest || blame_on_ps(profile, task) > blame_on_ps(profile, hottest))
            hottest = task;
    }
    double largest = fmax(fmax(compute, input), fmax(network, ps));
    if (compute == largest)
        return blame_compute(profile, compute);
    if (input == largest)
        return blame_input(worst_worker(profile, input_share));
    return ps == largest && hottest ? blame_ps(profile, hottest) : blame_network(profile, NULL, network);
}

// --- The whole

static void add_note(json_t *notes, char *note) {
    json_array_append_new(notes, json_string(note));
    free(note);
}

static json_t *list_notes(const json_t *profile) {
    static const double few_steps = 5, swamped = 0.8;
    json_t *notes = json_array();
    double no_core = blame_on_all(profile, true, "no_core") + blame_on_all(profile, false, "no_core");
    double between = real_at(profile, "seconds_between_steps"), seconds = real_at(profile, "seconds");
    if (no_core > CROWDED)
        add_note(notes, dtf_format("%.0f%% of the time goes to waiting for a core: a host has more to run than it has "
                                   "cores, so more tasks or threads there will not help",
                                   100 * no_core));
    if (no_core > swamped)
        add_note(notes, dtf_strdup("so little time is left that the verdict is unsure: relieve that host first"));
    if (between > WORTH_SAYING * (between + seconds))
        add_note(notes, dtf_format("another %.3g s passed between steps, as for evaluations and checkpoints", between));
    if (seconds > 0 && real_at(profile, "steps") < few_steps)
        add_note(notes, dtf_format("this rests on fewer than %.0f steps", few_steps));
    return notes;
}

static json_t *find_silent(const json_t *profile) {
    const char *name = json_string_value(json_array_get(json_object_get(profile, "silent"), 0));
    if (!name)
        return NULL;
    return verdict(strncmp(name, "/job:ps/", strlen("/job:ps/")) == 0 ? "ps" : "straggler", name,
                   dtf_format("%s did not answer in time", name),
                   "see whether it is stopped, or its host is swapping or cut off");
}

json_t *dtf_profile_verdict(const json_t *profile) {
    static json_t *(*const finders[])(const json_t *) = {find_straggler, find_remote_worker, weigh_causes};
    json_t *found = find_silent(profile);
    for (size_t i = 0; !found && count_tasks(profile, true) && i < DTF_COUNT(finders); i++)
        found = finders[i](profile);
    if (found)
        json_object_set_new(found, "notes", list_notes(profile));
    return found;
}
