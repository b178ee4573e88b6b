#include "net/stream.h"

#include "net/channel.h"

dtf_status dtf_net_stream_send_frame(dtf_net_stream *stream, const dtf_frame *frame, const void *payload,
                                     double deadline) {
    uint8_t header[DTF_FRAME_MAX_HEADER];
    struct iovec parts[] = {{header, dtf_frame_encode(frame, header)}, {(void *)payload, frame->bytes}};
    return dtf_channel_send_all(stream, parts, 2, deadline);
}

dtf_status dtf_net_stream_receive_header(dtf_net_stream *stream, dtf_frame *frame, double deadline) {
    uint8_t header[DTF_FRAME_MAX_HEADER];
    for (size_t have = 0, needed = DTF_FRAME_MIN_HEADER; have < needed;) {
        DTF_TRY(dtf_channel_receive_all(stream, header + have, needed - have, deadline));
        have = needed;
        DTF_TRY_IN(dtf_frame_decode(header, have, frame, &needed), "from %s", stream->peer);
    }
    return DTF_OK;
}

dtf_status dtf_net_stream_receive_payload(dtf_net_stream *stream, void *destination, size_t bytes, double deadline) {
    return dtf_channel_receive_all(stream, destination, bytes, deadline);
}
