#include "protocol/requests.h"

static const char *const drop_names[] = {"unused", "ended", "cancelled", NULL};
static const char *const claim_names[] = {"setup", "sync", "async", NULL};
static const char *const purpose_names[] = {"link", "access", NULL};

#define ARRAY .json_types = DTF_JSON(ARRAY)

// clang-format off
#define DTF_THIS dtf_open_request
DTF_DEFINE_MESSAGE(
    {DTF_KEY(task)}, {DTF_KEY(master)}, {DTF_KEY(lease), .min = 1, .max = DTF_MAX_SECONDS}, {DTF_OPTIONAL(submission)});
#undef DTF_THIS

#define DTF_THIS dtf_open_reply
DTF_DEFINE_MESSAGE({DTF_KEY(incarnation)}, {DTF_KEY(ended)}, {DTF_NESTED(end, dtf_end_event), .optional = true});
#undef DTF_THIS

#define DTF_THIS dtf_drop_request
DTF_DEFINE_MESSAGE({DTF_KEY(reason), .choices = drop_names}, {DTF_NESTED(end, dtf_end_event), .optional = true});
#undef DTF_THIS

#define DTF_THIS dtf_recall_reply
DTF_DEFINE_MESSAGE({DTF_NESTED(end, dtf_end_event), .optional = true});
#undef DTF_THIS

#define DTF_THIS dtf_claim_request
DTF_DEFINE_MESSAGE({DTF_KEY(container)}, {DTF_KEY(kind), .choices = claim_names}, {DTF_KEY(release)});
#undef DTF_THIS

#define DTF_THIS dtf_claim_reply
DTF_DEFINE_MESSAGE({DTF_OPTIONAL(rival)});
#undef DTF_THIS

#define DTF_THIS dtf_data_request
DTF_DEFINE_MESSAGE(
    {DTF_KEY(split), .choices = dtf_split_names}, {DTF_OPTIONAL(data_dir)}, {DTF_OPTIONAL(cache_dir)},
    {DTF_KEY(columns), ARRAY});
#undef DTF_THIS

#define DTF_THIS dtf_column_summary
DTF_DEFINE_MESSAGE({DTF_KEY(spec)}, {DTF_KEY(fingerprint)}, {DTF_KEY(shortest_list)});
#undef DTF_THIS

#define DTF_THIS dtf_data_reply
DTF_DEFINE_MESSAGE({DTF_KEY(examples), .min = 1}, {DTF_LIST(columns, dtf_column_summary)}, {DTF_KEY(notes)},
    {DTF_OPTIONAL(coding)});
#undef DTF_THIS

#define DTF_THIS dtf_examine_request
DTF_DEFINE_MESSAGE(
    {DTF_KEY(split), .choices = dtf_split_names}, {DTF_KEY(shuffle)}, {DTF_KEY(seed), .min = -0x1p63, .max = 0x1p63},
    {DTF_KEY(first)}, {DTF_KEY(count)});
#undef DTF_THIS

#define DTF_THIS dtf_examine_reply
DTF_DEFINE_MESSAGE({DTF_OPTIONAL(finding)});
#undef DTF_THIS

#define DTF_THIS dtf_halt_request
DTF_DEFINE_MESSAGE({DTF_KEY(leader_only)}, {DTF_KEY(settle)});
#undef DTF_THIS

#define DTF_THIS dtf_halt_reply
DTF_DEFINE_MESSAGE(
    {DTF_KEY(generation)}, {DTF_KEY(step)}, {DTF_NESTED(notes, dtf_notes), .optional = true}, {DTF_KEY(whole)},
    {DTF_KEY(unfinished)}, {DTF_KEY(first_pending)});
#undef DTF_THIS

#define DTF_THIS dtf_task_address
DTF_DEFINE_MESSAGE({DTF_KEY(name)}, {DTF_KEY(address)});
#undef DTF_THIS

#define DTF_THIS dtf_task_device
DTF_DEFINE_MESSAGE({DTF_KEY(type), .choices = dtf_device_type_names}, {DTF_KEY(index), .max = INT32_MAX});
#undef DTF_THIS

#define DTF_THIS dtf_task_config
DTF_DEFINE_MESSAGE(
    {DTF_KEY(intra_op)}, {DTF_KEY(inter_op)}, {DTF_KEY(visible_gpus), ARRAY}, {DTF_KEY(gpu_memory_fraction), .max = 1},
    {DTF_KEY(tf32)});
#undef DTF_THIS

#define DTF_THIS dtf_register_request
DTF_DEFINE_MESSAGE(
    {DTF_KEY(generation), .min = 1}, {DTF_LIST(tasks, dtf_task_address)}, {DTF_LIST(devices, dtf_task_device)},
    {DTF_NESTED(config, dtf_task_config)}, {DTF_KEY(optimize)}, {DTF_KEY(stored)}, {DTF_KEY(routines), ARRAY});
#undef DTF_THIS

#define DTF_THIS dtf_register_reply
DTF_DEFINE_MESSAGE({DTF_KEY(fresh), ARRAY}, {DTF_KEY(step)}, DTF_HEAD_START_KEYS);
#undef DTF_THIS

#define DTF_THIS dtf_connect_request
DTF_DEFINE_MESSAGE({DTF_KEY(generation)}, {DTF_KEY(timeout), .max = 60});
#undef DTF_THIS

#define DTF_THIS dtf_stream_hello
DTF_DEFINE_MESSAGE(
    {DTF_KEY(purpose), .choices = purpose_names}, {DTF_KEY(run)}, {DTF_KEY(to)},
    {DTF_OPTIONAL(generation), .fallback = -1}, {DTF_OPTIONAL(from), .fallback = -1});
#undef DTF_THIS

#define DTF_THIS dtf_tensors_request
DTF_DEFINE_MESSAGE({DTF_KEY(generation)}, {DTF_KEY(tensors), ARRAY});
#undef DTF_THIS

#define DTF_THIS dtf_restore_request
DTF_DEFINE_MESSAGE({DTF_KEY(generation)}, {DTF_KEY(tensors), ARRAY}, {DTF_KEY(path)}, {DTF_KEY(checksum)});
#undef DTF_THIS

#define DTF_THIS dtf_pull_request
DTF_DEFINE_MESSAGE({DTF_KEY(generation)}, {DTF_KEY(tensors), ARRAY}, {DTF_KEY(task)}, {DTF_KEY(address)});
#undef DTF_THIS

#define DTF_THIS dtf_mark_request
DTF_DEFINE_MESSAGE(
    {DTF_KEY(generation)}, {DTF_NESTED(notes, dtf_notes), .optional = true}, {DTF_OPTIONAL(step), .fallback = -1});
#undef DTF_THIS

#define DTF_THIS dtf_probe_request
DTF_DEFINE_MESSAGE({DTF_KEY(dir)}, {DTF_KEY(marker)});
#undef DTF_THIS

#define DTF_THIS dtf_save_request
DTF_DEFINE_MESSAGE(
    {DTF_KEY(generation)}, {DTF_KEY(tensors), ARRAY}, {DTF_KEY(staging)}, {DTF_KEY(shard), .max = INT32_MAX},
    {DTF_KEY(background)}, {DTF_OPTIONAL(frozen), ARRAY});
#undef DTF_THIS

#define DTF_THIS dtf_named_histogram
DTF_DEFINE_MESSAGE({DTF_KEY(name)}, {DTF_KEY(histogram)});
#undef DTF_THIS

#define DTF_THIS dtf_histograms_reply
DTF_DEFINE_MESSAGE({DTF_KEY(step)}, {DTF_KEY(seconds)}, {DTF_LIST(histograms, dtf_named_histogram)});
#undef DTF_THIS

#define DTF_THIS dtf_start_request
DTF_DEFINE_MESSAGE(
    {DTF_KEY(generation)}, {DTF_KEY(sequence)}, {DTF_KEY(routine), .choices = dtf_action_names}, {DTF_KEY(from)},
    {DTF_KEY(until)}, {DTF_KEY(log_every)}, {DTF_KEY(last)});
#undef DTF_THIS

#define DTF_THIS dtf_record_request
DTF_DEFINE_MESSAGE(
    {DTF_KEY(name)}, {DTF_KEY(first)}, {DTF_KEY(last)}, {DTF_KEY(capacity), .min = 1, .max = 1 << 20},
    {DTF_KEY(lease), .max = DTF_MAX_SECONDS});
#undef DTF_THIS
// clang-format on
