// What follows the proofs in a tensor stream's handshake, read as a greeting and as a verdict. Without TLS, for speed.
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/handshake.h"
#include "stream_input.h"

static dtf_status accept_and_close(void *context, json_t *hello, dtf_net_stream_offer *offer) {
    (void)context;
    if (!json_is_object(hello))
        abort();
    dtf_net_stream_close(dtf_net_stream_accept(offer));
    return DTF_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    double deadline = dtf_now() + 60;
    int peer;
    dtf_net_stream *stream = fuzz_stream(data, size, &peer);
    json_auto_t *greeting = NULL;
    dtf_status refusal = dtf_handshake_hear(stream, deadline, &greeting);
    if (refusal)
        dtf_net_stream_close(stream);
    else
        dtf_handshake_offer(stream, greeting, accept_and_close, NULL);
    dtf_status_free(refusal);
    close(peer);

    stream = fuzz_stream(data, size, &peer);
    dtf_status_free(dtf_handshake_greet(stream, &(dtf_credentials){0}, NULL, deadline));
    dtf_net_stream_close(stream);
    close(peer);
    return 0;
}
