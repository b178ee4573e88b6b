#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/exit.h"
#include "common/process.h"
#include "import/import.h"
#include "inspect.h"

#define PROGRAM "dtf-inspect"
#define FLAG(name, member, kind) DTF_FLAG(name, inspect_options, member, kind)

enum { MOST_TASKS = 1024, DEFAULT_TIMEOUT = 10 };

static const inspect_verb *const verbs[] = {
    &cluster_verb, &runs_verb,  &variables_verb, &placement_verb, &profile_verb,     &checkpoint_verb,
    &data_verb,    &model_verb, &devices_verb,   &ops_verb,       &certificate_verb,
};

static const dtf_flag flags[] = {
    {FLAG("json", json, BOOL), .help = "print one JSON document"},
    {FLAG("master", master, STRING), .value = "ADDRESS", .help = "the master, or any task (DTF_MASTER)"},
    {FLAG("watch", watch, BOOL), .help = "show it again each second"},
    {FLAG("ps", ps, INT), .max = MOST_TASKS, .value = "N", .help = "place a graph on N ps tasks (0)"},
    {FLAG("workers", workers, INT), .min = 1, .max = MOST_TASKS, .value = "N", .help = "and N workers (1)"},
    {FLAG("gpus", gpus, INT), .max = 256, .value = "N", .help = "each task with N GPUs (0)"},
    {FLAG("set", sets, REPEATED), .value = "KEY.PATH=VALUE", .help = "override the graph file; null deletes"},
    {FLAG("all", all, BOOL), .help = "also show the nodes that dtf adds"},
    {FLAG("dot", dot, BOOL), .help = "draw the placement, for Graphviz"},
    {FLAG("seconds", seconds, SECONDS), .value = "SECONDS", .help = "how long to sample a run (2)"},
    {FLAG("trace", trace, STRING), .single = true, .value = "FILE", .help = "also write the sample as a Chrome trace"},
    {FLAG("data-dir", data_dir, STRING), .value = "DIR", .help = "where the data is (the graph's folder)"},
    {FLAG("cache-dir", cache_dir, STRING), .value = "DIR", .help = "where decoded data is kept (~/.cache/dtf)"},
    {FLAG("timeout", timeout, SECONDS), .value = "SECONDS", .help = "the wait for the master's answer (10)"},
    {FLAG("access", access, GROUP), .group = dtf_credential_flag_group},
    {0},
};

dtf_status read_job(const inspect_options *options, dtf_job **job) {
    json_auto_t *document = NULL;
    DTF_TRY_IN(dtf_read_graph_file(options->operand, &document), "%s", options->operand);
    DTF_EACH (assignment, &options->sets)
        DTF_TRY_IN(dtf_job_override(document, *assignment), "%s", options->operand);
    DTF_AUTO_FREE char *folder = dtf_strdup(options->operand);
    DTF_CLEANUP(dtf_models_free) dtf_models models = {0};
    DTF_TRY_IN(dtf_import_models(document, &(dtf_import_request){.folder = dirname(folder)}, &models), "%s",
               options->operand);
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

// Whether the flag is one that only other verbs take.
static bool is_foreign(const inspect_verb *verb, const char *flag, const inspect_options *options, bool *given) {
    const struct {
        const char *name;
        bool given;
        unsigned group;
    } particular[] = {
        {"master", options->master != NULL, TAKES_MASTER},
        {"watch", options->watch, TAKES_WATCH},
        {"set", options->sets.count > 0, TAKES_SET},
        {"ps", options->ps != NOT_GIVEN, TAKES_PLACEMENT},
        {"workers", options->workers != NOT_GIVEN, TAKES_PLACEMENT},
        {"gpus", options->gpus != NOT_GIVEN, TAKES_PLACEMENT},
        {"all", options->all, TAKES_PLACEMENT},
        {"dot", options->dot, TAKES_PLACEMENT},
        {"seconds", options->seconds >= 0, TAKES_SAMPLE},
        {"trace", options->trace != NULL, TAKES_SAMPLE},
        {"data-dir", options->data_dir != NULL, TAKES_DATA},
        {"cache-dir", options->cache_dir != NULL, TAKES_DATA},
    };
    for (size_t i = 0; i < DTF_COUNT(particular); i++) {
        *given = particular[i].given;
        if (strcmp(flag, particular[i].name) == 0)
            return !(verb->takes & particular[i].group);
    }
    return false;
}

static dtf_status check_usage(const inspect_verb *verb, const inspect_options *options) {
    bool given;
    for (const dtf_flag *flag = flags; flag->name; flag++)
        if (is_foreign(verb, flag->name, options, &given) && given)
            return dtf_invalid("%s does not take --%s", verb->name, flag->name);
    if (options->operand && !verb->operand)
        return dtf_invalid("%s takes no argument, and found \"%s\"", verb->name, options->operand);
    if (options->operand ? !*options->operand : verb->operand && !verb->operand_optional)
        return dtf_invalid("an argument is missing; usage: " PROGRAM " %s %s", verb->name, verb->operand);
    if (options->json && options->dot)
        return dtf_invalid("give either --json or --dot, but not both");
    return options->timeout > 0 ? DTF_OK : dtf_invalid("--timeout: found 0, expected a time above it");
}

dtf_status gather_document(const inspect_verb *verb, const inspect_options *options, json_t **document) {
    // A broken connection is an error, but a reader that has seen enough ends the program quietly.
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    dtf_status status = verb->gather(options, document);
    (void)signal(SIGPIPE, SIG_DFL);
    return status;
}

void print_json(const json_t *document) {
    json_dumpf(document, stdout, OUTPUT_JSON_FLAGS);
    putchar('\n');
}

dtf_status flush_output(void) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return dtf_fail_errno(DTF_FAILED, "cannot write to standard output");
    return DTF_OK;
}

static dtf_status inspect(const dtf_words *words, inspect_options *options) {
    const inspect_verb *verb;
    DTF_TRY(find_verb(words->count ? words->items[0] : "", &verb));
    options->operand = words->count > 1 ? words->items[1] : NULL;
    DTF_TRY(check_usage(verb, options));
    if (options->watch)
        return watch(verb, options);

    json_auto_t *document = NULL;
    DTF_TRY(gather_document(verb, options, &document));
    if (options->json && document)
        print_json(document);
    else if (!options->json)
        verb->print(options, document);
    DTF_TRY(flush_output());
    return verb->judge ? verb->judge(document) : DTF_OK;
}

// --- Help

static const char *synopsis(const inspect_verb *verb, dtf_arena *arena) {
    return verb->operand ? dtf_arena_format(arena, "%s %s", verb->name, verb->operand) : verb->name;
}

static dtf_command describe_program(dtf_arena *arena) {
    const char *summary = "Shows a cluster, a run, checkpoints, data or a model, and changes none.\n";
    for (size_t i = 0; i < DTF_COUNT(verbs); i++)
        summary = dtf_arena_format(arena, "%s\n  %-22s  %s", summary, synopsis(verbs[i], arena), verbs[i]->summary);
    return (dtf_command){
        .program = PROGRAM,
        .usage = "VERB [ARGUMENT] [FLAG...]",
        .summary = summary,
        .example = PROGRAM " cluster --master 127.0.0.1:2220",
        .flags = flags,
        .max_positionals = 2,
        .featured = "json master",
    };
}

static dtf_command describe_verb(const inspect_verb *verb, dtf_arena *arena) {
    dtf_flag *own = DTF_ARENA_ARRAY(arena, dtf_flag, DTF_COUNT(flags)), *next = own;
    bool given;
    for (const dtf_flag *flag = flags; flag->name; flag++) {
        bool is_access = strcmp(flag->name, "access") == 0;
        bool for_master = strcmp(flag->name, "timeout") == 0 || (is_access && !(verb->takes & TAKES_TOKEN));
        if (!is_foreign(verb, for_master ? "master" : flag->name, &(inspect_options){0}, &given))
            *next++ = *flag;
    }
    return (dtf_command){
        .program = PROGRAM,
        .usage = dtf_arena_format(arena, "%s [FLAG...]", synopsis(verb, arena)),
        .summary = dtf_arena_format(arena, "Shows %s.", verb->summary),
        .example = verb->example,
        .flags = own,
    };
}

// A verb has a help of its own, but the flags are read alike for all.
static dtf_command choose_command(int argc, char **argv, dtf_arena *arena) {
    const inspect_verb *verb = NULL;
    bool helps = dtf_asks_to_complete(argc, argv);
    int whole_words = helps ? argc - 1 : argc;
    for (int i = 1; i < whole_words && strcmp(argv[i], "--") != 0; i++) {
        helps |= dtf_asks_for_help(argv[i]);
        for (size_t known = 0; !verb && known < DTF_COUNT(verbs); known++)
            if (strcmp(argv[i], verbs[known]->name) == 0)
                verb = verbs[known];
    }
    return verb && helps ? describe_verb(verb, arena) : describe_program(arena);
}

int main(int argc, char **argv) {
    dtf_prepare_heap();
    inspect_options options = {
        .ps = NOT_GIVEN, .workers = NOT_GIVEN, .gpus = NOT_GIVEN, .seconds = NOT_GIVEN, .timeout = DEFAULT_TIMEOUT};
    DTF_CLEANUP(dtf_arena_free) dtf_arena texts = {0};
    dtf_command command = choose_command(argc, argv, &texts);
    dtf_arguments arguments = {0};
    dtf_status status = dtf_flags_parse(&command, argc, argv, &options, &arguments);
    if (!status && !arguments.answered)
        status = inspect(&arguments.positionals, &options);
    free(arguments.positionals.items);
    free(options.sets.items);
    return dtf_finish(PROGRAM, status);
}
