// Control messages. The first byte picks a type, and the rest is its JSON.
#include <string.h>

#include "accepted.h"
#include "base/json.h"
#include "protocol/ranges.h"
#include "support/messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed);

static void read_as_others_do(json_t *json) {
    enum { STORED = 1000 };
    DTF_AUTO_MESSAGE dtf_submission *submission = NULL;
    DTF_AUTO_MESSAGE void *event = NULL;
    DTF_AUTO_FREE dtf_indexes indexes = {0};
    const dtf_message_type *type;
    (void)accepted(dtf_submission_parse(json, &submission));
    (void)accepted(dtf_event_read(json, &type, &event));
    if (accepted(dtf_ranges_read(json_object_get(json, "tensors"), STORED, &indexes)))
        for (size_t i = 0; i < indexes.count; i++)
            if (indexes.items[i] >= STORED || (i && indexes.items[i] <= indexes.items[i - 1]))
                abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    json_auto_t *json = NULL;
    if (length == 0 || !accepted(dtf_json_parse((const char *)bytes + 1, length - 1, DTF_JSON_MAX_MEMORY, &json)))
        return 0;
    read_as_others_do(json);
    const dtf_message_type *type = all_messages[bytes[0] % DTF_COUNT(all_messages)];
    DTF_AUTO_MESSAGE void *message = NULL;
    if (!accepted(dtf_message_read(type, json, &message)))
        return 0;
    DTF_AUTO_MESSAGE void *copy = dtf_message_copy(type, message);
    json_auto_t *again = copy ? dtf_message_write(type, copy) : NULL;
    if (!copy || !json_equal(again, dtf_message_json(copy)))
        abort();
    return 0;
}

// Chance would never spell a whole message, so now and then a sample is the input.
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed) {
    enum { SAMPLE_EVERY = 64 };
    if (seed % SAMPLE_EVERY)
        return LLVMFuzzerMutate(bytes, length, room);
    uint8_t type = (uint8_t)(seed / SAMPLE_EVERY % DTF_COUNT(all_messages));
    json_auto_t *sample = sample_message(all_messages[type]);
    if (json_dumpb(sample, NULL, 0, JSON_COMPACT) >= room)
        return length;
    bytes[0] = type;
    return 1 + json_dumpb(sample, (char *)bytes + 1, room - 1, JSON_COMPACT);
}
