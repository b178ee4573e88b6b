#include "options.h"

#include <limits.h>
#include <string.h>

#include "base/number.h"
#include "cluster/address.h"
#include "front/job.h"
#include "launch/ranks.h"

enum { DEFAULT_LOG_EVERY = 100, MOST_LOCAL_TASKS = 1024 };

#define FLAG(name, member, kind) DTF_FLAG(name, run_options, member, kind)

static const dtf_flag flags[] = {
    {FLAG("ps", ps, INT), .max = MOST_LOCAL_TASKS, .value = "N", .help = "start N local ps tasks"},
    {FLAG("workers", workers, INT), .min = 1, .max = MOST_LOCAL_TASKS, .value = "N", .help = "start N local workers"},
    {FLAG("master", master, STRING), .value = "ADDRESS", .help = "use a running cluster (DTF_MASTER)"},
    {FLAG("cluster", launcher, CHOICE), .choices = dtf_launcher_names, .value = "LAUNCHER",
     .help = "take a role under slurm, mpi or tf_config"},
    {FLAG("set", sets, REPEATED), .value = "KEY.PATH=VALUE", .help = "override the file; null deletes"},
    {FLAG("mode", mode, CHOICE), .choices = dtf_mode_names, .help = "short for --set train.mode=..."},
    {FLAG("steps", steps, INT), .value = "N", .help = "the step to stop at"},
    {FLAG("data-dir", data_dir, STRING), .value = "DIR", .help = "where the data is (the graph's folder)"},
    {FLAG("log-every", log_every, INT), .min = 1, .value = "N", .help = "report every Nth step (100)"},
    {FLAG("json", json, BOOL), .help = "print one JSON event a line"},
    {FLAG("logdir", logdir, STRING), .value = "DIR", .help = "write curves and the graph for TensorBoard"},
    {FLAG("trace", trace, STRING), .single = true, .value = "FILE", .help = "write a Chrome trace of all tasks"},
    {FLAG("trace-steps", trace_steps, STRING), .value = "N|A-B", .help = "of the first N steps (100), or of A to B"},
    {FLAG("init", init, STRING), .single = true, .value = "FILE",
     .help = "start from a safetensors file or a checkpoint"},
    {FLAG("init-rename", init_renames, REPEATED), .value = "FROM=TO", .help = "replace a prefix of that file's names"},
    {FLAG("init-partly", init_partly, BOOL), .help = "train though it has under half of the model"},
    {FLAG("export", export, STRING), .single = true, .value = "FILE",
     .help = "at the end, write .onnx, .ckpt, DIR/ or safetensors"},
    {FLAG("checkpoint-dir", checkpoint_dir, STRING), .single = true, .value = "DIR",
     .help = "save there, and resume from there"},
    {FLAG("checkpoint-every", checkpoint_every, STRING), .value = "WHEN", .help = "a number of steps, or a time: 30s"},
    {FLAG("keep", keep, INT), .min = 1, .value = "N", .help = "how many checkpoints to keep"},
    {FLAG("continue", continues, BOOL), .help = "go on from the checkpoint, on other data"},
    {FLAG("fetch", fetches, REPEATED), .value = "NODE", .help = "print a node's value, in place of training"},
    {FLAG("target", targets, REPEATED), .value = "NODE", .help = "run a node without printing it"},
    {FLAG("feed", feeds, REPEATED), .value = "NODE=FILE.npy", .help = "give a node its value"},
    {FLAG("repeat", repeat, INT), .min = 1, .value = "N", .help = "run the fetches and targets N times"},
    {FLAG("eval", eval, BOOL), .help = "evaluate a checkpoint or --init"},
    {FLAG("predict", predictions, REPEATED), .value = "NODE", .help = "write a node's value for each example"},
    {FLAG("carry", carried, REPEATED), .value = "COLUMN", .help = "copy a column of the input beside them"},
    {FLAG("input", input, STRING), .single = true, .value = "FILE", .help = "the examples, in place of data.eval"},
    {FLAG("output", output, STRING), .single = true, .value = "FILE",
     .help = "the predictions: .csv, .parquet, .jsonl or .npy"},
    {FLAG("detach", detach, BOOL), .help = "print the run's id, and leave it running"},
    {FLAG("attach", attach, STRING), .single = true, .value = "RUN", .help = "watch a run"},
    {FLAG("cancel", cancel, STRING), .single = true, .value = "RUN", .help = "end a run"},
    {FLAG("reset", reset, STRING), .single = true, .value = "CONTAINER", .help = "drop a container's variables"},
    {FLAG("shutdown", shutdown, BOOL), .help = "end the cluster's tasks, after the run"},
    {FLAG("timeout", timeout, SECONDS), .value = "SECONDS", .help = "how long a missing task is waited for (60)"},
    {FLAG("grace", grace, SECONDS)},
    {FLAG("task", task, GROUP), .group = dtf_task_flag_group},
    {FLAG("access", access, GROUP), .group = dtf_credential_flag_group},
    {0},
};

static const dtf_command command = {
    .program = PROGRAM,
    .usage = "GRAPH [FLAG...]",
    .summary = "Trains, evaluates or runs a graph: in one process, on local tasks or a cluster.",
    .example = "dtf-run graph.json --ps 1 --workers 2 --checkpoint-dir ckpt\n"
               "dtf-run graph.json --checkpoint-dir ckpt --predict guess --output guesses.csv",
    .flags = flags,
    .max_positionals = 1,
    .featured = "ps workers master cluster set data-dir logdir checkpoint-dir eval predict",
};

bool run_options_fetch(const run_options *options) {
    return options->fetches.count || options->targets.count || options->feeds.count || options->repeat;
}

typedef struct {
    bool broken;
    const char *message;
} rule;

static dtf_status check_rules(const rule *rules, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (rules[i].broken)
            return dtf_invalid("%s", rules[i].message);
    return DTF_OK;
}

static bool is_empty(const char *value) {
    return value && !*value;
}

static dtf_status check_combinations(const run_options *o) {
    bool local = o->ps != NOT_GIVEN || o->workers != NOT_GIVEN, launched = o->launcher != NOT_GIVEN;
    bool predicts = o->predictions.count > 0;
    bool manages = o->reset || o->attach || o->cancel || o->shutdown;
    bool shapes_run = run_options_fetch(o) || o->eval || predicts || o->init || o->export || o->checkpoint_dir ||
                      o->sets.count || o->mode != NOT_GIVEN || o->steps != NOT_GIVEN || o->detach;
    const rule rules[] = {
        {!o->graph && (!manages || shapes_run), "no graph file was given; usage: " PROGRAM " GRAPH [FLAG...]"},
        {is_empty(o->init) || is_empty(o->export) || is_empty(o->checkpoint_dir) || is_empty(o->input) ||
             is_empty(o->output),
         "--init, --export, --checkpoint-dir, --input and --output each need a path, and found an empty one"},
        {is_empty(o->logdir), "--logdir needs a path, and found an empty one"},
        {o->logdir && (predicts || !(o->graph || o->attach)),
         "--logdir goes with training, --eval, a fetch or --attach"},
        {is_empty(o->reset) || is_empty(o->attach) || is_empty(o->cancel),
         "--reset, --attach and --cancel each need a name, and found an empty one"},
        {o->master && (local || launched), "--master uses a running cluster: leave out --ps, --workers and --cluster"},
        {launched && o->workers != NOT_GIVEN, "with --cluster, the launcher decides the workers: leave out --workers"},
        {o->launcher == DTF_LAUNCHER_TF_CONFIG && local, "TF_CONFIG lists the ps tasks: leave out --ps"},
        {!o->master && (o->reset || o->attach || o->cancel || o->detach || !o->graph),
         "--reset, --detach, --attach, --cancel and --shutdown need a running cluster: give --master or DTF_MASTER"},
        {o->graph && (o->attach || o->cancel), "--attach and --cancel name a run that exists: leave out the graph"},
        {o->attach && o->cancel, "give either --attach or --cancel, but not both"},
        {o->detach && (o->export || o->output),
         "--export and --output are written by this program, which --detach ends: use --checkpoint-dir"},
        {o->detach && o->shutdown, "--shutdown would end the run that --detach leaves running"},
        {run_options_fetch(o) + o->eval + predicts > 1,
         "give only one of --eval, --predict, and --fetch, --target, --feed or --repeat"},
        {predicts && !o->output, "--predict needs --output FILE, ending in .csv, .parquet, .jsonl or .npy"},
        {o->output && !predicts, "--output needs --predict NODE"},
        {o->carried.count && !predicts, "--carry needs --predict NODE"},
        {o->input && !predicts && !o->eval, "--input needs --predict NODE or --eval"},
        {(o->checkpoint_every || o->keep) && !o->checkpoint_dir, "--checkpoint-every and --keep need --checkpoint-dir"},
        {(o->init_renames.count || o->init_partly) && !o->init, "--init-rename and --init-partly need --init FILE"},
        {o->continues && !o->checkpoint_dir, "--continue goes on from a checkpoint, and needs --checkpoint-dir"},
        {is_empty(o->trace), "--trace needs a path, and found an empty one"},
        {o->trace_steps && !o->trace, "--trace-steps needs --trace FILE"},
        {o->trace && (o->detach || !o->graph),
         "--trace is written by the program that submits and follows a run: use dtf-inspect profile --trace"},
        {o->timeout <= 0, "--timeout: found 0, expected a time above it"},
    };
    return check_rules(rules, DTF_COUNT(rules));
}

static dtf_status read_checkpoint_every(run_options *options) {
    const char *text = options->checkpoint_every;
    size_t length = strlen(text);
    int steps;
    if (dtf_parse_digits(text, INT_MAX, &steps) && steps > 0) {
        options->checkpoint_steps = steps;
        return DTF_OK;
    }
    bool has_unit = length > 0 && text[length - 1] >= 'a';
    if (has_unit && dtf_parse_seconds(text, &options->checkpoint_seconds) && options->checkpoint_seconds > 0)
        return DTF_OK;
    return dtf_invalid("--checkpoint-every: found \"%s\", expected a number of steps from 1, or a time like 30s", text);
}

dtf_status run_options_parse(int argc, char **argv, run_options *options) {
    *options = (run_options){
        .ps = NOT_GIVEN,
        .workers = NOT_GIVEN,
        .launcher = NOT_GIVEN,
        .mode = NOT_GIVEN,
        .steps = NOT_GIVEN,
        .log_every = DEFAULT_LOG_EVERY,
        .timeout = DTF_DEFAULT_TIMEOUT,
        .grace = DTF_DEFAULT_GRACE,
    };
    dtf_arguments arguments;
    DTF_TRY(dtf_flags_parse(&command, argc, argv, options, &arguments));
    options->answered = arguments.answered;
    options->graph = arguments.positionals.count ? arguments.positionals.items[0] : NULL;
    free(arguments.positionals.items);
    if (options->answered)
        return DTF_OK;

    const char *usual_master = getenv("DTF_MASTER"), *source = options->master ? "--master" : "DTF_MASTER";
    bool placed =
        options->master || options->ps != NOT_GIVEN || options->workers != NOT_GIVEN || options->launcher != NOT_GIVEN;
    if (!placed && usual_master && *usual_master)
        options->master = usual_master;
    dtf_address address;
    if (options->master)
        DTF_TRY_IN(dtf_address_parse(options->master, &address), "%s", source);
    options->access.must_be_given = options->launcher == DTF_LAUNCHER_TF_CONFIG;
    DTF_TRY(check_combinations(options));
    return options->checkpoint_every ? read_checkpoint_every(options) : DTF_OK;
}

void run_options_free(run_options *options) {
    free(options->sets.items);
    free(options->init_renames.items);
    free(options->fetches.items);
    free(options->targets.items);
    free(options->feeds.items);
    free(options->predictions.items);
    free(options->carried.items);
}
