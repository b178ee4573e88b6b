#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/exit.h"
#include "inspect.h"

#define PROGRAM "dtf-inspect"
#define FLAG(name, member, kind) DTF_FLAG(name, inspect_options, member, kind)

enum { MOST_TASKS = 1024, DEFAULT_TIMEOUT = 10 };

static const inspect_verb *const verbs[] = {
    &cluster_verb, &runs_verb, &variables_verb, &placement_verb, &checkpoint_verb, &data_verb, &devices_verb, &ops_verb,
};

static const dtf_flag flags[] = {
    {FLAG("json", json, BOOL), .help = "print one JSON document"},
    {FLAG("master", master, STRING), .value = "ADDRESS", .help = "the master, or any task (DTF_MASTER)"},
    {FLAG("ps", ps, INT), .max = MOST_TASKS, .value = "N", .help = "place a graph on N ps tasks (0)"},
    {FLAG("workers", workers, INT), .min = 1, .max = MOST_TASKS, .value = "N", .help = "and N workers (1)"},
    {FLAG("set", sets, REPEATED), .value = "KEY.PATH=VALUE", .help = "override the graph file; null deletes"},
    {FLAG("all", all, BOOL), .help = "also show the nodes that dtf adds"},
    {FLAG("dot", dot, BOOL), .help = "draw the placement, for Graphviz"},
    {FLAG("data-dir", data_dir, STRING), .value = "DIR", .help = "where the data is (the graph's folder)"},
    {FLAG("cache-dir", cache_dir, STRING), .value = "DIR", .help = "where decoded data is kept (~/.cache/dtf)"},
    {FLAG("timeout", timeout, SECONDS), .value = "SECONDS", .help = "the wait for the master's answer (10)"},
    {FLAG("access", access, GROUP), .group = dtf_credential_flag_group},
    {0},
};

static const dtf_command command = {
    .program = PROGRAM,
    .usage = "VERB [ARGUMENT] [FLAG...]",
    .summary = "Shows a cluster, a placement, checkpoints or data, and changes none of them.\n"
               "\n"
               "  cluster                the tasks, up or down\n"
               "  runs                   the master's runs\n"
               "  variables              what each task stores\n"
               "  placement GRAPH|[RUN]  each node's device, and what crosses between tasks\n"
               "  checkpoint DIR         lists checkpoints, and verifies every byte\n"
               "  data GRAPH             how the data files were understood\n"
               "  devices                this machine's devices\n"
               "  ops                    the ops, with their attributes",
    .example = "dtf-inspect cluster --master 127.0.0.1:2220\n"
               "dtf-inspect placement graph.json --ps 2 --workers 4 --dot | dot -Tsvg >graph.svg",
    .flags = flags,
    .max_positionals = 2,
};

dtf_status read_job(const inspect_options *options, dtf_job **job) {
    json_auto_t *document = NULL;
    DTF_TRY_IN(dtf_job_read_file(options->operand, &document), "%s", options->operand);
    DTF_EACH (assignment, &options->sets)
        DTF_TRY_IN(dtf_job_override(document, *assignment), "%s", options->operand);
    return dtf_context(dtf_job_parse(document, job), "%s", options->operand);
}

static dtf_status find_verb(const char *name, const inspect_verb **verb) {
    dtf_speller speller = {.wrong = name};
    DTF_AUTO_FREE dtf_text known = {0};
    for (size_t i = 0; i < DTF_COUNT(verbs); i++) {
        *verb = verbs[i];
        if (strcmp(name, verbs[i]->name) == 0)
            return DTF_OK;
        dtf_speller_offer(&speller, verbs[i]->name);
        dtf_text_printf(&known, "%s%s", i ? ", " : "", verbs[i]->name);
    }
    if (!*name)
        return dtf_invalid("give a verb: %s", known.chars);
    return dtf_invalid("found \"%s\", expected one of %s%s", name, known.chars, dtf_speller_hint(&speller).chars);
}

static dtf_status check_usage(const inspect_verb *verb, const inspect_options *options) {
    const struct {
        const char *name;
        bool given;
        unsigned group;
    } particular[] = {
        {"master", options->master != NULL, TAKES_MASTER},
        {"set", options->sets.count > 0, TAKES_SET},
        {"ps", options->ps != NOT_GIVEN, TAKES_PLACEMENT},
        {"workers", options->workers != NOT_GIVEN, TAKES_PLACEMENT},
        {"all", options->all, TAKES_PLACEMENT},
        {"dot", options->dot, TAKES_PLACEMENT},
        {"data-dir", options->data_dir != NULL, TAKES_DATA},
        {"cache-dir", options->cache_dir != NULL, TAKES_DATA},
    };
    for (size_t i = 0; i < DTF_COUNT(particular); i++)
        if (particular[i].given && !(verb->takes & particular[i].group))
            return dtf_invalid("%s does not take --%s", verb->name, particular[i].name);
    if (options->operand && !verb->operand)
        return dtf_invalid("%s takes no argument, and found \"%s\"", verb->name, options->operand);
    if (options->operand ? !*options->operand : verb->operand && !verb->operand_optional)
        return dtf_invalid("an argument is missing; usage: " PROGRAM " %s %s", verb->name, verb->operand);
    if (options->json && options->dot)
        return dtf_invalid("give either --json or --dot, but not both");
    return options->timeout > 0 ? DTF_OK : dtf_invalid("--timeout: found 0, expected a time above it");
}

static dtf_status inspect(const dtf_words *words, inspect_options *options) {
    const inspect_verb *verb;
    DTF_TRY(find_verb(words->count ? words->items[0] : "", &verb));
    options->operand = words->count > 1 ? words->items[1] : NULL;
    DTF_TRY(check_usage(verb, options));

    // A broken connection is an error, but a reader that has seen enough ends the program quietly.
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    json_auto_t *document = NULL;
    DTF_TRY(verb->gather(options, &document));
    (void)signal(SIGPIPE, SIG_DFL);

    if (options->json) {
        json_dumpf(document, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
        putchar('\n');
    } else {
        verb->print(options, document);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        return dtf_fail_errno(DTF_FAILED, "cannot write to standard output");
    return verb->judge ? verb->judge(document) : DTF_OK;
}

int main(int argc, char **argv) {
    inspect_options options = {.ps = NOT_GIVEN, .workers = NOT_GIVEN, .timeout = DEFAULT_TIMEOUT};
    dtf_arguments arguments = {0};
    dtf_status status = dtf_flags_parse(&command, argc, argv, &options, &arguments);
    if (!status && !arguments.answered)
        status = inspect(&arguments.positionals, &options);
    free(arguments.positionals.items);
    free(options.sets.items);
    return dtf_finish(PROGRAM, status);
}
