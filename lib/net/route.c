#include "net/route.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/memory.h"

struct dtf_caller {
    int fd; // a duplicate, which outlives the server's own
};

dtf_caller *dtf_caller_hold(const dtf_request *request) {
    dtf_caller *caller = DTF_NEW(dtf_caller);
    caller->fd = fcntl(request->connection_fd, F_DUPFD_CLOEXEC, 0);
    return caller;
}

bool dtf_caller_is_connected(const dtf_caller *caller) {
    struct tcp_info tcp;
    if (getsockopt(caller->fd, IPPROTO_TCP, TCP_INFO, &tcp, &(socklen_t){sizeof tcp}) != 0)
        return false;
    // TCP sends no keep-alive probes while a reply is unacknowledged, and repeats that for a quarter of an hour.
    bool unanswered = tcp.tcpi_retransmits > 0 && tcp.tcpi_last_ack_recv > DTF_SILENT_CALLER_SECONDS * 1000;
    return tcp.tcpi_state == TCP_ESTABLISHED && !unanswered;
}

void dtf_caller_release(dtf_caller *caller) {
    if (!caller)
        return;
    dtf_close_at(&caller->fd);
    free(caller);
}
