#include "launch/service.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/pool.h"
#include "base/prometheus.h"
#include "base/version.h"
#include "client/client.h"
#include "master/master.h"
#include "net/server.h"
#include "protocol/runs.h"
#include "worker/worker.h"

struct dtf_service {
    char *address;
    dtf_server *server;
    dtf_master *master;
    dtf_worker *worker;
};

static dtf_status add_task(dtf_service *service, const dtf_service_options *options) {
    const dtf_cluster_task *task;
    DTF_TRY(dtf_cluster_require(options->cluster, options->job, options->index, &task));
    service->address = dtf_strdup(task->address);
    dtf_worker_options worker = {
        .job = task->job,
        .index = task->index,
        .address = task->address,
        .cluster = options->cluster,
        .threads = options->threads ? options->threads : dtf_core_count(),
        .shares_gpus = options->shares_gpus,
        .gpu_place = options->gpu_place,
        .gpu_sharers = options->gpu_sharers,
        .credentials = options->credentials,
        .on_shutdown = options->on_shutdown,
        .shutdown_context = options->context,
    };
    DTF_TRY(dtf_worker_new(&worker, &service->worker));
    dtf_worker_serve(service->worker, service->server);
    return DTF_OK;
}

static dtf_status show_metrics(void *context, const dtf_request *request, json_t **reply) {
    (void)request;
    const dtf_service *service = context;
    DTF_AUTO_FREE dtf_text page = {0};
    dtf_metric_describe(&page, "dtf_build_info", "The release of dtf.");
    dtf_metric_sample(&page, "dtf_build_info", (const char *[]){"version", DTF_VERSION, NULL}, 1);
    dtf_process_metrics(&page);
    if (service->worker)
        dtf_worker_metrics(service->worker, &page);
    dtf_master_metrics(service->master, &page);
    *reply = dtf_json_text(page.chars);
    return DTF_OK;
}

static const dtf_route metrics_routes[] = {{"GET", "/metrics", show_metrics, DTF_PROMETHEUS_TYPE}, {0}};

static dtf_status add_parts(dtf_service *service, const dtf_service_options *options, int listen_fd) {
    if (options->job) {
        DTF_TRY(add_task(service, options));
    } else {
        dtf_address bound;
        DTF_TRY(dtf_bound_address(listen_fd, &bound));
        service->address = dtf_strdup(dtf_address_text(&bound).chars);
    }
    service->master = dtf_master_new(&(dtf_master_options){
        .cluster = options->cluster,
        .address = service->address,
        .credentials = options->credentials,
        .on_shutdown = options->on_shutdown,
        .shutdown_context = options->context,
    });
    dtf_master_serve(service->master, service->server);
    dtf_server_add_routes(service->server, metrics_routes, service);
    if (options->routes)
        dtf_server_add_routes(service->server, options->routes, options->context);
    return DTF_OK;
}

dtf_status dtf_service_start(const dtf_service_options *options, int listen_fd, dtf_service **out) {
    dtf_raise_descriptor_limit();
    dtf_service *service = DTF_NEW(dtf_service);
    service->server = dtf_server_new(options->credentials);
    dtf_status status = add_parts(service, options, listen_fd);
    if (status)
        close(listen_fd);
    else
        status = dtf_server_start(service->server, listen_fd);
    if (status)
        dtf_service_free(service);
    *out = status ? NULL : service;
    return status;
}

const char *dtf_service_address(const dtf_service *service) {
    return service->address;
}

// The master goes first, because its runs need this process's task to write their checkpoints.
void dtf_service_leave(dtf_service *service, double grace) {
    double deadline = dtf_now() + grace;
    dtf_master_leave(service->master, grace);
    if (service->worker)
        dtf_worker_leave(service->worker, fmax(deadline - dtf_now(), 0));
}

void dtf_service_free(dtf_service *service) {
    if (!service)
        return;
    if (service->master)
        dtf_master_stop(service->master);
    if (service->worker)
        dtf_worker_stop(service->worker);
    dtf_server_free(service->server);
    dtf_master_free(service->master);
    if (service->worker)
        dtf_worker_free(service->worker);
    free(service->address);
    free(service);
}

// --- Joining

static dtf_status find_own_host(const char *master, double timeout, dtf_address *own) {
    dtf_address address;
    DTF_TRY(dtf_address_parse(master, &address));
    DTF_CLEANUP(dtf_close_at) int fd = -1;
    DTF_TRY(dtf_connect(&address, dtf_now() + timeout, &fd));
    DTF_TRY(dtf_bound_address(fd, own));
    own->port = 0;
    return DTF_OK;
}

static dtf_status bind_for_peers(const char *master, const char *listen, double timeout, int *fd, dtf_address *own) {
    if (listen)
        DTF_TRY_IN(dtf_address_parse(listen, own), "--listen");
    if (!listen || strcmp(own->host, "0.0.0.0") == 0 || strcmp(own->host, "::") == 0)
        DTF_TRY(find_own_host(master, timeout, own));
    DTF_TRY(dtf_listen(listen ? listen : dtf_address_text(own).chars, fd));
    dtf_address bound;
    DTF_TRY(dtf_bound_address(*fd, &bound));
    own->port = bound.port;
    return DTF_OK;
}

dtf_status dtf_service_join(const char *master, const char *listen, const dtf_credentials *credentials, double timeout,
                            dtf_cluster *cluster, const dtf_cluster_task **self, int *listen_fd) {
    DTF_CLEANUP(dtf_client_free_at) dtf_client *client = dtf_client_new(master, credentials, timeout);
    DTF_TRY(dtf_client_call(client, "GET", "/v1/runs", NULL, NULL)); // waits for the master to be up
    DTF_CLEANUP(dtf_close_at) int fd = -1;
    dtf_address own;
    DTF_TRY(bind_for_peers(master, listen, timeout, &fd, &own));
    json_auto_t *request = dtf_join_request_write(&(dtf_join_request){dtf_address_text(&own).chars, -1}), *json = NULL;
    DTF_AUTO_MESSAGE dtf_join_reply *reply = NULL;
    DTF_TRY(dtf_client_call(client, "POST", "/v1/join", request, &json));
    DTF_TRY_IN(dtf_join_reply_read(json, &reply), "the master at %s", master);
    DTF_TRY(dtf_cluster_from_json(reply->cluster, cluster));
    DTF_TRY(dtf_cluster_require(cluster, reply->job, (int)reply->index, self));
    *listen_fd = fd;
    fd = -1;
    return DTF_OK;
}
