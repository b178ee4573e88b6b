// A task's part of /metrics.
#include "worker/state.h"

#include "base/machine.h"
#include "base/prometheus.h"

static void add_totals(dtf_task_totals *totals, dtf_exec_totals done, const dtf_task_run *run) {
    totals->iterations += done.iterations;
    totals->bytes_received += done.bytes_received;
    totals->bytes_sent += run->outbox.bytes_sent;
}

void dtf_task_run_retire_totals(dtf_task_run *run) {
    add_totals(&run->worker->retired, run->recorders.retired, run);
}

static void add_stored(const dtf_container *container, double *variables, double *slots) {
    DTF_EACH (tensor, &container->tensors) {
        const dtf_stored *declared = &(*tensor)->declared;
        *variables += declared->role == DTF_STORED_VARIABLE ? (double)dtf_spec_bytes(&declared->spec) : 0;
        *slots += declared->role == DTF_STORED_SLOT ? (double)dtf_spec_bytes(&declared->spec) : 0;
    }
}

static void add_tables(dtf_worker *worker, dtf_text *page) {
    static const char *const metrics[][2] = {
        {"dtf_table_rows", "Rows in the task's part of a table."},
        {"dtf_table_waiting_keys", "Keys of that part that min_count has not admitted yet."},
        {"dtf_table_bytes", "Memory that the part takes, with its keys, slots and index."},
    };
    pthread_mutex_lock(&worker->lock);
    DTF_AUTO_FREE dtf_table_descriptions tables = dtf_worker_list_tables(worker);
    for (size_t i = 0; tables.count && i < DTF_COUNT(metrics); i++) {
        dtf_metric_describe(page, metrics[i][0], metrics[i][1]);
        DTF_EACH (table, &tables)
            dtf_metric_sample(
                page, metrics[i][0],
                (const char *[]){"table", table->name, "run", table->run, "container", table->container, NULL},
                (double)(const int64_t[]){table->rows, table->waiting, table->bytes}[i]);
    }
    pthread_mutex_unlock(&worker->lock);
}

void dtf_worker_metrics(dtf_worker *worker, dtf_text *page) {
    DTF_AUTO_FREE DTF_VEC(dtf_task_run *) runs = {0};
    double variables = 0, slots = 0;
    pthread_mutex_lock(&worker->lock);
    dtf_task_totals totals = worker->retired;
    size_t containers = worker->containers.count;
    DTF_EACH (container, &worker->containers)
        add_stored(*container, &variables, &slots);
    DTF_EACH (run, &worker->runs) {
        add_stored((*run)->containers.items[0], &variables, &slots);
        (*run)->references++;
        DTF_PUSH(&runs, *run);
    }
    pthread_mutex_unlock(&worker->lock);
    DTF_EACH (run, &runs) {
        add_totals(&totals, dtf_recorders_totals(&(*run)->recorders), *run);
        dtf_task_run_release(*run);
    }

    dtf_metric_describe(page, "dtf_task_info", "The task's name.");
    dtf_metric_sample(page, "dtf_task_info", (const char *[]){"task", worker->name, NULL}, 1);
    dtf_metric_single(page, "dtf_task_runs", "Runs that the task takes part in.", (double)runs.count);
    dtf_metric_single(page, "dtf_task_steps_total",
                      "Steps that the task has begun, counting each lane and evaluation's batch.",
                      (double)totals.iterations);
    dtf_metric_single(page, "dtf_task_sent_bytes_total", "Bytes sent to other tasks in steps.",
                      (double)totals.bytes_sent);
    dtf_metric_single(page, "dtf_task_received_bytes_total", "Bytes received from other tasks in steps.",
                      (double)totals.bytes_received);
    dtf_metric_single(page, "dtf_task_variable_bytes", "Size of the variables that the task holds.", variables);
    dtf_metric_single(page, "dtf_task_slot_bytes", "Size of their optimizers' slots and averages.", slots);
    dtf_metric_single(page, "dtf_task_containers", "Named containers on the task.", (double)containers);
    dtf_metric_single(page, "dtf_task_threads", "Threads that a kernel may use by default.", worker->threads);
    dtf_metric_single(page, "dtf_task_available_memory_bytes", "Memory that the task could still take.",
                      (double)dtf_machine_memory().available);
    add_tables(worker, page);
}
