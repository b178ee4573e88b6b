#include "launch/ranks.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/number.h"
#include "cluster/gpu_share.h"
#include "launch/host_list.h"
#include "launch/listen.h"
#include "launch/meeting.h"
#include "net/socket.h"

const char *const dtf_launcher_names[] = {"slurm", "mpi", "tf_config", NULL};

static const char loopback[] = "127.0.0.1";
static const double resolve_pause = 0.2;

// What a launcher tells one rank.
typedef struct {
    int rank, size, local_count, own_cores;
    char host[DTF_MAX_HOST + 1]; // the launcher's name for this host, or empty
    uint64_t identity;           // of the launch
} launch_facts;

// --- Slurm and MPI

static dtf_status read_text(const char *name, const char *command, const char **text) {
    *text = getenv(name);
    return *text ? DTF_OK : dtf_invalid("%s is not set: start the program with %s", name, command);
}

static dtf_status read_number(const char *name, const char *command, int *number) {
    const char *text;
    DTF_TRY(read_text(name, command, &text));
    return dtf_parse_digits(text, INT_MAX, number) ? DTF_OK
                                                   : dtf_invalid("%s is \"%s\", expected a number", name, text);
}

static uint64_t hash_variables(const char *const *names) {
    DTF_AUTO_FREE dtf_text values = {0};
    for (; *names; names++) {
        const char *value = getenv(*names);
        dtf_text_printf(&values, "%s\n", value ? value : "");
    }
    return dtf_hash_bytes(values.chars, values.length);
}

static dtf_status read_slurm_host(launch_facts *facts) {
    const char *host_text, *count_text;
    DTF_TRY(read_text("SLURM_STEP_NODELIST", "srun", &host_text));
    DTF_TRY(read_text("SLURM_STEP_TASKS_PER_NODE", "srun", &count_text));
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_AUTO_FREE dtf_host_list hosts = {0};
    DTF_AUTO_FREE dtf_count_list counts = {0};
    DTF_TRY_IN(dtf_host_list_expand(host_text, &arena, &hosts), "SLURM_STEP_NODELIST");
    DTF_TRY_IN(dtf_count_list_expand(count_text, &counts), "SLURM_STEP_TASKS_PER_NODE");

    // Ranks fill the hosts in order, unless they were dealt otherwise, which SLURM_NODEID shows.
    int node = 0;
    for (int earlier = 0; node < (int)counts.count && (earlier += counts.items[node]) <= facts->rank;)
        node++;
    if (getenv("SLURM_NODEID"))
        DTF_TRY(read_number("SLURM_NODEID", "srun", &node));
    if (hosts.count != counts.count || (size_t)node >= hosts.count)
        return dtf_invalid("rank %d has no place among the hosts \"%s\" with the tasks \"%s\"", facts->rank, host_text,
                           count_text);
    (void)snprintf(facts->host, sizeof facts->host, "%s", hosts.items[node]);
    facts->local_count = counts.items[node];
    return DTF_OK;
}

static dtf_status read_slurm(launch_facts *facts) {
    DTF_TRY(read_number("SLURM_STEP_NUM_TASKS", "srun", &facts->size));
    DTF_TRY(read_number("SLURM_PROCID", "srun", &facts->rank));
    facts->identity = hash_variables((const char *[]){"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID",
                                                      "SLURM_RESTART_COUNT", "SLURM_STEP_NODELIST", NULL});
    if (getenv("SLURM_CPUS_PER_TASK"))
        DTF_TRY(read_number("SLURM_CPUS_PER_TASK", "srun", &facts->own_cores));
    return read_slurm_host(facts);
}

static dtf_status read_mpi(launch_facts *facts) {
    static const char command[] = "Open MPI's mpirun";
    DTF_TRY(read_number("OMPI_COMM_WORLD_SIZE", command, &facts->size));
    DTF_TRY(read_number("OMPI_COMM_WORLD_RANK", command, &facts->rank));
    // In Open MPI 4 the namespace has only 16 bits that vary; the second is a random key, the third mpirun's address.
    facts->identity = hash_variables(
        (const char *[]){"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "OMPI_MCA_orte_hnp_uri", NULL});
    return read_number("OMPI_COMM_WORLD_LOCAL_SIZE", command, &facts->local_count);
}

// Binds a free port at which peers reach this process as `host`.
static dtf_status listen_as(const char *host, int *fd, dtf_address_phrase *text) {
    dtf_address address = {0}, bound;
    (void)snprintf(address.host, sizeof address.host, "%s", host);
    DTF_TRY(dtf_listen_for_hosts(&address, fd));
    DTF_TRY(dtf_bound_address(*fd, &bound));
    address.port = bound.port;
    *text = dtf_address_text(&address);
    return DTF_OK;
}

static dtf_status listen_for_ranks(const launch_facts *facts, int *fd, dtf_address_phrase *address) {
    if (facts->local_count == facts->size)
        return listen_as(loopback, fd, address);
    if (facts->host[0]) {
        dtf_status status = listen_as(facts->host, fd, address);
        if (!status || status->code != DTF_UNAVAILABLE)
            return status;
        dtf_status_free(status); // a Slurm node's name need not be a host's name
    }
    char host[DTF_MAX_HOST + 1] = "";
    gethostname(host, sizeof host - 1);
    return listen_as(host, fd, address);
}

static dtf_phrase word_for(uint64_t identity) {
    dtf_phrase word;
    (void)snprintf(word.chars, sizeof word.chars, "%016" PRIx64, identity);
    return word;
}

static dtf_status gather_ranks(const dtf_rank_options *options, const launch_facts *facts, const char *own_address,
                               dtf_rank_list **ranks) {
    dtf_phrase cores = word_for(options->cores.identity), gpus = word_for(options->gpus);
    dtf_rank_entry own = {own_address, cores.chars, gpus.chars};
    if (facts->size == 1) {
        *ranks = dtf_message_copy(&dtf_rank_list_type, &(dtf_rank_list){.ranks = {&own, 1}});
        return DTF_OK;
    }
    const char *given = options->meeting_dir ? options->meeting_dir : getenv("DTF_MEETING_DIR");
    DTF_AUTO_FREE char *folder = given && *given ? dtf_strdup(given) : dtf_config_path("jobs");
    if (!folder)
        return dtf_invalid("there is no home folder to meet in: set DTF_MEETING_DIR to a folder that all hosts share");
    DTF_AUTO_FREE char *launch = dtf_format("%s-%016" PRIx64, dtf_launcher_names[options->launcher], facts->identity);
    dtf_address_phrase meeting_address = {""};
    dtf_meeting meeting = {
        .credentials = options->credentials,
        .folder = folder,
        .launch = launch,
        .rank = facts->rank,
        .size = facts->size,
        .ps = options->ps,
        .own = own,
        .timeout = options->timeout,
        .listen_address = meeting_address.chars,
    };
    if (facts->rank == 0)
        DTF_TRY(listen_for_ranks(facts, &meeting.listen_fd, &meeting_address));
    return dtf_meet(&meeting, ranks);
}

typedef enum { CORES, GPUS } resource;

// Of the ranks below `end`, those on this one's host that were given the same.
static int count_alike(const dtf_rank_list *list, int own_rank, int end, resource given) {
    const dtf_rank_entry *own = &list->ranks.items[own_rank];
    int count = 0;
    for (const dtf_rank_entry *other = list->ranks.items; other < list->ranks.items + end; other++)
        count += dtf_on_one_host(own->address, other->address) &&
                 (given == CORES ? strcmp(own->cores, other->cores) : strcmp(own->gpus, other->gpus)) == 0;
    return count;
}

// Cores that a launcher has divided are not divided again, but a quota is over all the ranks of a host.
static int share_of_cores(dtf_cores given, const launch_facts *facts, const dtf_rank_list *ranks) {
    int sharers = count_alike(ranks, facts->rank, facts->size, CORES);
    int share = facts->own_cores ? DTF_MIN(facts->own_cores, given.bound) : given.bound / DTF_MAX(sharers, 1);
    int quota = given.quota / DTF_MAX(facts->local_count, 1);
    return DTF_MAX(DTF_MIN(share, quota), 1);
}

static void take_role(dtf_rank *rank, const char *job, int index) {
    (void)snprintf(rank->job, sizeof rank->job, "%s", job);
    rank->index = index;
    rank->is_chief = index == 0 && strcmp(job, "worker") == 0;
    rank->is_evaluator = strcmp(job, "evaluator") == 0;
}

static dtf_status join_ranks(const dtf_rank_options *options, dtf_rank *rank) {
    launch_facts facts = {0};
    DTF_TRY(options->launcher == DTF_LAUNCHER_SLURM ? read_slurm(&facts) : read_mpi(&facts));
    if (facts.rank >= facts.size || facts.size > DTF_MAX_RANKS)
        return dtf_invalid("this is rank %d of %d, expected one from 0 of at most %d", facts.rank, facts.size,
                           DTF_MAX_RANKS);
    int workers = facts.size - options->ps;
    if (options->ps < 0 || workers < 1)
        return dtf_invalid("--ps %d leaves no worker among %d ranks", options->ps, facts.size);

    dtf_address_phrase own_address;
    DTF_AUTO_MESSAGE dtf_rank_list *ranks = NULL;
    DTF_TRY(listen_for_ranks(&facts, &rank->listen_fd, &own_address));
    DTF_TRY(gather_ranks(options, &facts, own_address.chars, &ranks));
    rank->cores = share_of_cores(options->cores, &facts, ranks);
    if (facts.rank < workers) {
        rank->gpu_place = count_alike(ranks, facts.rank, facts.rank, GPUS);
        rank->gpu_sharers = count_alike(ranks, facts.rank, workers, GPUS);
    }
    for (int i = 0; i < facts.size; i++) {
        const char *job = i < workers ? "worker" : "ps", *address = ranks->ranks.items[i].address;
        int index = i < workers ? i : i - workers;
        DTF_TRY(dtf_cluster_add(&rank->cluster, job, index, address));
        if (i == facts.rank)
            take_role(rank, job, index);
    }
    return DTF_OK;
}

// --- TF_CONFIG

static bool is_chief_job(const char *job) {
    return strcmp(job, "chief") == 0 || strcmp(job, "master") == 0;
}

static dtf_status renumber(const dtf_cluster *given, const dtf_device_name *own, dtf_rank *rank) {
    int chiefs = 0;
    DTF_EACH (task, &given->tasks)
        chiefs += is_chief_job(task->job);
    if (chiefs > 1)
        return dtf_invalid("found %d tasks in the jobs chief and master, expected at most one", chiefs);
    take_role(rank, own->job, own->task);
    int workers = chiefs;
    DTF_EACH (task, &given->tasks) {
        if (strcmp(task->job, "evaluator") == 0) {
            rank->evaluators++;
            continue;
        }
        bool chief = is_chief_job(task->job), worker = strcmp(task->job, "worker") == 0;
        const char *job = chief ? "worker" : task->job;
        int index = chief ? 0 : worker ? workers++ : task->index;
        DTF_TRY(dtf_cluster_add(&rank->cluster, job, index, task->address));
        if (task->index == own->task && strcmp(task->job, own->job) == 0)
            take_role(rank, job, index);
    }
    return workers > 0 ? DTF_OK : dtf_invalid("the cluster has no chief and no worker");
}

// A pod's name may not resolve yet, or may still lead to the pod that it replaces.
static dtf_status listen_when_resolved(const dtf_cluster *cluster, const dtf_cluster_task *task, double deadline,
                                       int *fd) {
    for (;;) {
        dtf_status status = dtf_listen_as_task(cluster, task, fd);
        if (!status || status->code != DTF_UNAVAILABLE || dtf_now() >= deadline)
            return status;
        dtf_status_free(status);
        dtf_sleep(resolve_pause);
    }
}

static dtf_status join_tf_config(const dtf_rank_options *options, dtf_rank *rank) {
    const char *text = getenv("TF_CONFIG");
    if (!text || !*text) { // as for a TFJob of one replica
        dtf_address_phrase address;
        take_role(rank, "worker", 0);
        DTF_TRY(listen_as(loopback, &rank->listen_fd, &address));
        return dtf_cluster_add(&rank->cluster, "worker", 0, address.chars);
    }
    DTF_CLEANUP(dtf_cluster_free) dtf_cluster given = {0};
    dtf_device_name own;
    DTF_TRY(dtf_cluster_from_tf_config(text, &given, &own));
    if (!own.has_task)
        return dtf_invalid("TF_CONFIG has no \"task\", which says what this copy is");
    DTF_TRY_IN(renumber(&given, &own, rank), "TF_CONFIG");
    if (rank->is_evaluator)
        return DTF_OK;
    const dtf_cluster_task *task;
    DTF_TRY(dtf_cluster_require(&rank->cluster, rank->job, rank->index, &task));
    return listen_when_resolved(&rank->cluster, task, dtf_now() + options->timeout, &rank->listen_fd);
}

dtf_status dtf_rank_join(const dtf_rank_options *options, dtf_rank *rank) {
    *rank = (dtf_rank){.listen_fd = -1, .cores = DTF_MIN(options->cores.bound, options->cores.quota)};
    dtf_status status =
        options->launcher == DTF_LAUNCHER_TF_CONFIG ? join_tf_config(options, rank) : join_ranks(options, rank);
    if (status) {
        dtf_close_at(&rank->listen_fd);
        rank->listen_fd = -1;
        dtf_cluster_free(&rank->cluster);
    }
    return dtf_context(status, "--cluster %s", dtf_launcher_names[options->launcher]);
}
