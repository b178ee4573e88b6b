#include "launch/listen.h"

#include "net/socket.h"

static bool misleads(const dtf_address *address) {
    return !dtf_is_loopback(address->host) && dtf_leads_to_loopback(address);
}

static dtf_status listen_everywhere(int port, int *fd) {
    return dtf_listen(dtf_address_text(&(dtf_address){"0.0.0.0", port}).chars, fd);
}

dtf_status dtf_listen_for_hosts(const dtf_address *address, int *fd) {
    return misleads(address) ? listen_everywhere(address->port, fd) : dtf_listen(dtf_address_text(address).chars, fd);
}

dtf_status dtf_listen_as_task(const dtf_cluster *cluster, const dtf_cluster_task *task, int *fd) {
    dtf_address own, other;
    DTF_TRY(dtf_address_parse(task->address, &own));
    if (!misleads(&own))
        return dtf_listen(task->address, fd);
    DTF_EACH (peer, &cluster->tasks) {
        DTF_TRY(dtf_address_parse(peer->address, &other));
        if (!dtf_leads_to_loopback(&other))
            return listen_everywhere(own.port, fd);
    }
    return dtf_listen(task->address, fd);
}
