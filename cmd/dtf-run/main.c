#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "common/exit.h"
#include "common/process.h"
#include "console.h"
#include "launched.h"
#include "own_cluster.h"
#include "protocol/description.h"

enum { PRIVATE_TOKEN_LENGTH = 52 };

// A cluster of this program's own can do without a token file, as where the home folder cannot be written.
static dtf_status load_credentials(const run_options *options, dtf_credentials *credentials) {
    dtf_status status = dtf_credentials_load(&options->access, credentials);
    const char *given = getenv("DTF_TOKEN");
    if (!status || options->master || options->launcher != NOT_GIVEN || options->access.token_file || (given && *given))
        return status;
    dtf_status_free(status);
    char token[PRIVATE_TOKEN_LENGTH + 1];
    dtf_random_id(token, sizeof token);
    setenv("DTF_TOKEN", token, 1);
    return dtf_credentials_load(&options->access, credentials);
}

static dtf_status reset_container(run_session *session, const char *container) {
    json_auto_t *body = dtf_reset_request_write(&(dtf_reset_request){.container = container}), *json = NULL;
    DTF_AUTO_MESSAGE dtf_found_reply *reply = NULL;
    DTF_TRY(dtf_client_call(session->client, "POST", "/v1/reset", body, &json));
    DTF_TRY(dtf_found_reply_read(json, &reply));
    console_note(reply->found ? "dropped the container \"%s\"" : "the cluster has no container \"%s\"", container);
    return DTF_OK;
}

static dtf_status cancel_run(run_session *session, const char *run) {
    dtf_run_result end;
    DTF_TRY(dtf_client_cancel(session->client, run, &end));
    console_note(end.step < 0                       ? "cancelled run %s, which had lost its master"
                 : end.outcome == DTF_RUN_CANCELLED ? "cancelled run %s at step %" PRId64
                                                    : "run %s had already ended, at step %" PRId64,
                 run, end.step);
    return DTF_OK;
}

static dtf_status reach_master(run_session *session) {
    const run_options *options = session->options;
    if (!options->master)
        return options->ps == NOT_GIVEN && options->workers == NOT_GIVEN ? start_in_process(session)
                                                                         : start_local_tasks(session);
    session_connect(session, options->master);
    if (options->cancel)
        DTF_TRY(cancel_run(session, options->cancel));
    return options->reset ? reset_container(session, options->reset) : DTF_OK;
}

static int run_as_client(run_session *session) {
    const run_options *options = session->options;
    dtf_status status = reach_master(session);
    dtf_run_result end = {0};
    int code = 0;
    if (!status && (options->graph || options->attach)) {
        status = options->graph ? session_run(session, &end) : session_attach(session, options->attach, &end);
        code = session_conclude(session, status, &end);
    } else if (status) {
        return session_conclude(session, status, &end);
    }
    // After a signal or a lost task the run is likely to be tried again, and needs its cluster.
    if (!options->shutdown || !options->master || code >= DTF_EXIT_SIGNAL)
        return code;
    int shutdown_code = dtf_finish(PROGRAM, dtf_client_call(session->client, "POST", "/v1/shutdown", NULL, NULL));
    return code ? code : shutdown_code;
}

static int run(run_session *session) {
    const run_options *options = session->options;
    dtf_status status = options->graph ? run_plan_make(options, &session->plan) : DTF_OK;
    if (!status)
        status = load_credentials(options, &session->credentials);
    if (status)
        return dtf_finish(PROGRAM, status);
    session->report.init = session->plan.init ? dtf_init_path(session->plan.init) : NULL;
    session->report.init_is_model = !session->options->init;
    if (session->report.init && !session->options->init && session->plan.models.count > 1)
        session->report.init = "its models' files";
    return options->launcher == NOT_GIVEN ? run_as_client(session) : run_launched(session);
}

static int output_pipe(void) {
    struct stat facts;
    return fstat(STDOUT_FILENO, &facts) == 0 && S_ISFIFO(facts.st_mode) ? STDOUT_FILENO : -1;
}

int main(int argc, char **argv) {
    dtf_prepare_process();
    DTF_CLEANUP(run_options_free) run_options options;
    dtf_status status = run_options_parse(argc, argv, &options);
    if (status || options.answered)
        return dtf_finish(PROGRAM, status);
    if (options.task.cache_dir) // its own tasks look there before any run, for what is known of the GPUs
        setenv("DTF_CACHE_DIR", options.task.cache_dir, 1);

    run_session session = {
        .options = &options,
        .report = {.json = options.json, .detached = options.detach},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .watching_only = !options.graph,
    };
    dtf_signal_watch *watch;
    status = dtf_signal_watch_start(options.graph || options.attach ? output_pipe() : -1, session_on_signal, &session,
                                    &watch);
    int code = status ? dtf_finish(PROGRAM, status) : run(&session);
    session_close(&session);
    dtf_signal_watch_stop(watch);
    run_plan_free(&session.plan);
    dtf_credentials_free(&session.credentials);
    return code;
}
