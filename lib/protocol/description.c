#include "protocol/description.h"

// clang-format off
#define DTF_THIS dtf_memory_description
DTF_DEFINE_MESSAGE({DTF_KEY(total), .max = 0x1p63}, {DTF_KEY(available), .max = 0x1p63});
#undef DTF_THIS

#define DTF_THIS dtf_stored_description
DTF_DEFINE_MESSAGE(
    {DTF_KEY(key)}, {DTF_KEY(name)}, {DTF_KEY(variable)}, {DTF_KEY(slot)}, {DTF_KEY(whole)}, {DTF_KEY(spec)},
    {DTF_KEY(first_row)}, {DTF_KEY(device)}, {DTF_KEY(ready)}, {DTF_OPTIONAL(container)}, {DTF_OPTIONAL(run)},
    {DTF_OPTIONAL(bytes), .fallback = -1}, {DTF_OPTIONAL(keys), .fallback = -1});
#undef DTF_THIS

#define DTF_THIS dtf_table_description
DTF_DEFINE_MESSAGE(
    {DTF_KEY(name)}, {DTF_KEY(container)}, {DTF_KEY(run)}, {DTF_KEY(part)}, {DTF_KEY(parts)}, {DTF_KEY(dim)},
    {DTF_KEY(rows)}, {DTF_KEY(waiting)}, {DTF_KEY(bytes)});
#undef DTF_THIS

#define DTF_THIS dtf_container_description
DTF_DEFINE_MESSAGE({DTF_KEY(step)}, {DTF_LIST(tensors, dtf_stored_description)});
#undef DTF_THIS

#define DTF_THIS dtf_run_description
DTF_DEFINE_MESSAGE({DTF_KEY(master)}, {DTF_KEY(detached)});
#undef DTF_THIS

#define DTF_THIS dtf_task_description
DTF_DEFINE_MESSAGE(
    {DTF_KEY(name)}, {DTF_KEY(address)}, {DTF_KEY(pid)}, {DTF_KEY(incarnation)}, {DTF_KEY(version)},
    {DTF_KEY(cluster)}, {DTF_KEY(devices)}, {DTF_KEY(cpus)}, {DTF_KEY(threads), .min = 1},
    {DTF_NESTED(memory, dtf_memory_description)}, {DTF_KEY(leaving)}, {DTF_KEY(runs)},
    {DTF_MAP(containers, dtf_container_description)}, {DTF_MAP(masters, dtf_run_description)}, {DTF_KEY(gpus)},
    {DTF_KEY(gpu_sharing)}, {DTF_OPTIONAL(gpu_trouble)}, {DTF_LIST(tables, dtf_table_description), .optional = true});
#undef DTF_THIS

#define DTF_THIS dtf_variable_list
DTF_DEFINE_MESSAGE({DTF_LIST(tensors, dtf_stored_description)});
#undef DTF_THIS

#define DTF_THIS dtf_reset_request
DTF_DEFINE_MESSAGE({DTF_KEY(container)}, {DTF_OPTIONAL(check)});
#undef DTF_THIS

#define DTF_THIS dtf_found_reply
DTF_DEFINE_MESSAGE({DTF_KEY(found)});
#undef DTF_THIS
// clang-format on
