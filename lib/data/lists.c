#include "data/lists.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/memory.h"

dtf_status dtf_lay_out_lists(const dtf_shape *asked, const dtf_source *source, int64_t per_example,
                             dtf_list_layout *layout) {
    int open = 0, axis = 0;
    for (int i = 0; i < asked->rank; i++)
        if (asked->dims[i] == DTF_UNKNOWN)
            open++, axis = i;
    if (open > 1)
        return dtf_invalid("lists fill one named axis, but shape %s has %d", dtf_shape_text(asked).chars, open);
    int64_t before = 1;
    // Of fixed axes, the first that can be the lists' is taken, unless it has room for just one item.
    for (; !open && axis < asked->rank - 1 && (before < per_example || asked->dims[axis] == 1); axis++)
        before *= asked->dims[axis];
    for (int i = 0; open && i < axis; i++)
        before *= asked->dims[i];
    if (per_example == 1 && (asked->rank == 0 || before != 1))
        return dtf_invalid("found one list an example, which needs a shape such as [-1, \"length\"]");
    if (asked->rank == 0 || before != per_example)
        return dtf_invalid("found %" PRId64 " columns of lists, which need a shape such as [-1, %" PRId64
                           ", \"length\"]; to read only some, set \"columns\"",
                           per_example, per_example);
    *layout = (dtf_list_layout){.per_example = per_example, .axis = axis, .item_width = 1};
    for (int i = axis + 1; i < asked->rank; i++)
        layout->item_width *= asked->dims[i];
    int64_t room = open ? DTF_MOST_LIST_NUMBERS / layout->item_width : asked->dims[axis];
    if (room == 0 || room * layout->item_width > DTF_MOST_LIST_NUMBERS)
        return dtf_invalid("a list has at most %d numbers", DTF_MOST_LIST_NUMBERS);
    if (!open && source->max_length > room)
        return dtf_invalid("\"max_length\" is %" PRId64 ", but shape %s has room for %" PRId64, source->max_length,
                           dtf_shape_text(asked).chars, room);
    layout->most_numbers = (source->max_length > 0 ? DTF_MIN(source->max_length, room) : room) * layout->item_width;
    layout->fewest_numbers = open || source->pad ? 0 : room * layout->item_width;
    return DTF_OK;
}

dtf_status dtf_list_ends_add(dtf_list_ends *ends, const dtf_cache *cache, dtf_cache_key key, const uint32_t *lengths,
                             size_t count) {
    if (count && !ends->count) {
        ends->shortest = INT64_MAX;
        DTF_TRY(dtf_cache_begin(cache, (dtf_cache_key){key.group, ~key.member}, &ends->draft));
    }
    int64_t block[1024];
    for (size_t done = 0; done < count; done += DTF_COUNT(block)) {
        size_t some = DTF_MIN(count - done, DTF_COUNT(block));
        for (size_t i = 0; i < some; i++) {
            int64_t length = lengths[done + i];
            block[i] = ends->numbers += length;
            ends->shortest = DTF_MIN(ends->shortest, length);
            ends->longest = DTF_MAX(ends->longest, length);
            ends->hash = (ends->hash ^ (uint64_t)(length + 1)) * 0x100000001b3U;
        }
        ends->count += (int64_t)some;
        DTF_TRY(dtf_cache_write(&ends->draft, block, some * sizeof *block));
    }
    return DTF_OK;
}

dtf_status dtf_list_ends_move(dtf_list_ends *ends, dtf_cache_draft *entry) {
    if (!ends->count)
        return DTF_OK;
    DTF_TRY(dtf_cache_flush(&ends->draft));
    char block[1 << 16];
    for (int64_t done = 0; done < ends->draft.written;) {
        ssize_t got = pread(ends->draft.fd, block, sizeof block, done);
        if (got <= 0)
            return dtf_fail_errno(DTF_FAILED, "cannot read the lengths of lists back from the cache");
        DTF_TRY(dtf_cache_write(entry, block, (size_t)got));
        done += got;
    }
    dtf_cache_discard(&ends->draft);
    return DTF_OK;
}

bool dtf_list_ends_are_sound(const dtf_list_ends *ends, int64_t item_width) {
    if (ends->shortest < 0 || ends->longest > DTF_MOST_LIST_NUMBERS || ends->longest % item_width)
        return false;
    int64_t start = 0;
    for (int64_t list = 0; list < ends->count; list++) {
        int64_t end = dtf_list_start(ends, list + 1);
        if (end < start + ends->shortest || end > start + ends->longest)
            return false;
        start = end;
    }
    return start == ends->numbers;
}
