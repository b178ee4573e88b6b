// Each file is one example: its pixels, its folder's class, or for --carry its path.
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "data/coder.h"
#include "data/crops.h"
#include "data/image_files.h"
#include "data/kept_image.h"

enum {
    ROUND_IMAGES_A_THREAD = 32,
    ROUND_BYTES_A_THREAD = 16 << 20,
    MOST_NAMED_FAULTS = 20,
    CODED_BYTES = 1 << 16,
};

static dtf_status find_target(const dtf_column *column, dtf_image_target *target) {
    const dtf_source *source = &column->source;
    if (source->classes || source->auto_classes)
        return dtf_invalid("\"classes\" are those of a label; add \"label\": \"folder\"");
    if (column->spec.dtype == DTF_BOOL)
        return dtf_invalid("pixels are from 0 to 255, which bool cannot hold");
    return dtf_image_target_init(&column->spec, &source->framing, (int)source->background, target);
}

static bool takes_names(const dtf_column *column) {
    return column->source.label != DTF_NO_OPTION || column->source.carried;
}

static dtf_status check_column(dtf_column *column, const char *path) {
    const char *carried = json_string_value(dtf_item_at(column->source.columns, 0));
    if (column->source.carried && (!carried || strcmp(carried, "path") != 0))
        return dtf_invalid("--carry: images have only the column \"path\", found \"%s\"", carried ? carried : "");
    if (takes_names(column))
        DTF_TRY(dtf_column_take_cells(column, path, 1, false));
    else
        DTF_TRY_IN(find_target(column, &(dtf_image_target){0}), "for placeholder \"%s\"", column->placeholder);
    if (takes_names(column) && column->width != 1)
        return dtf_invalid("for placeholder \"%s\": a \"label\" is one number, but an example is %s",
                           column->placeholder, dtf_shape_text(&column->spec.shape).chars);
    return DTF_OK;
}

dtf_status dtf_measure_images(dtf_decoding *decoding, const char *path) {
    for (size_t i = 0; i < decoding->count; i++)
        DTF_TRY(check_column(decoding->columns[i], path));
    return DTF_OK;
}

// --- Names

static dtf_status add_name(const dtf_coder *coder, const dtf_data_file *file, dtf_coded *coded) {
    const dtf_column *column = coder->column;
    DTF_AUTO_FREE char *folder = NULL;
    if (!column->source.carried)
        DTF_TRY(dtf_image_folder_name(file, (dtf_image_label)column->source.label, &folder));
    const char *name = folder ? folder : file->path + file->base_length;
    DTF_TRY(dtf_coder_add(coder, 0, (dtf_value){.kind = DTF_VALUE_TEXT, .text = name, .length = strlen(name)}, coded));
    DTF_TRY(dtf_coded_end_cell(column, coded));
    return dtf_coded_end_example(column, coded);
}

static bool has_glob(json_t *paths) {
    for (size_t i = 0; i < dtf_item_count(paths); i++)
        if (strpbrk(json_string_value(dtf_item_at(paths, i)), "*?["))
            return true;
    return false;
}

static dtf_status decode_names(const dtf_decoding *decoding, dtf_column *column) {
    const dtf_data_files *files = decoding->files;
    if (!column->source.carried)
        DTF_TRY(dtf_check_image_folders(files, (dtf_image_label)column->source.label));
    if (column->source.census && !has_glob(column->source.path))
        DTF_TRY(dtf_check_no_empty_class(files));
    dtf_decoding alone = *decoding;
    alone.columns = &column;
    alone.count = 1;
    DTF_CLEANUP(dtf_coders_free) dtf_coders coders = {0};
    DTF_CLEANUP(dtf_coded_free) dtf_coded coded = {0};
    DTF_TRY(dtf_coders_init(&alone, &coders));
    DTF_EACH (file, files) {
        DTF_TRY_IN(add_name(coders.items, file, &coded), "%s, for %s", file->path, dtf_column_text(column).chars);
        if (coded.bytes.count < CODED_BYTES && file + 1 < files->items + files->count)
            continue;
        DTF_TRY(dtf_coded_store(&coded, column));
        dtf_coded_clear(&coded);
    }
    return DTF_OK;
}

// --- Pixels. The team decodes a round of images, while one of it stores the round before.

typedef struct {
    dtf_image_buffer buffer;
    size_t length;
    dtf_status status;
} result;

typedef struct {
    size_t first, count; // of the files
    result *results;
} image_round;

typedef struct {
    dtf_image_buffer file;
    dtf_image_scratch scratch;
} thread_memory;

typedef struct {
    dtf_column *column;
    dtf_image_target target;
    size_t thread_count, round_size;
    thread_memory *threads;
    image_round decoding, storing;
    atomic_size_t claimed;
    dtf_status stored;
    DTF_VEC(int64_t) ends; // of kept images
    dtf_text faults;
    int fault_count;
} pipeline;

static dtf_status read_whole(const dtf_data_file *file, dtf_image_buffer *buffer) {
    if (file->bytes > DTF_MAX_IMAGE_FILE_BYTES)
        return dtf_invalid("%s has %s, expected an image of at most %s", file->path, dtf_bytes_text(file->bytes).chars,
                           dtf_bytes_text(DTF_MAX_IMAGE_FILE_BYTES).chars);
    DTF_CLEANUP(dtf_close_at) int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", file->path);
    DTF_TRY_IN(dtf_image_buffer_reserve(buffer, (size_t)file->bytes), "%s", file->path);
    return dtf_read_at(fd, file->path, 0, buffer->bytes, (size_t)file->bytes);
}

static dtf_status make_example(const pipeline *p, thread_memory *own, size_t length, result *out) {
    if (dtf_source_is_cropped(&p->column->source))
        return dtf_keep_image(&p->target, own->file.bytes, length, &own->scratch, &out->buffer, &out->length);
    dtf_image_header header;
    dtf_pixels pixels;
    DTF_TRY(dtf_image_read_header(own->file.bytes, length, &header));
    dtf_image_frame frame = dtf_fixed_frame(&p->target, &header);
    DTF_TRY(dtf_decode_frame(&p->target, &frame, own->file.bytes, length, true, &own->scratch, &pixels));
    out->length = (size_t)p->column->width;
    DTF_TRY(dtf_image_buffer_reserve(&out->buffer, out->length));
    return dtf_draw_frame(&p->target, &frame, &pixels, &own->scratch, out->buffer.bytes);
}

static dtf_status decode_file(const pipeline *p, const dtf_data_file *file, thread_memory *own, result *out) {
    DTF_TRY(read_whole(file, &own->file));
    return dtf_context(make_example(p, own, (size_t)file->bytes, out), "%s", file->path);
}

static dtf_status store_round(pipeline *p) {
    for (result *each = p->storing.results; each < p->storing.results + p->storing.count; each++) {
        int64_t bad;
        DTF_TRY(dtf_column_append(p->column, DTF_NUMBER_U8, each->buffer.bytes, (int64_t)each->length, &bad));
        if (!dtf_source_is_cropped(&p->column->source))
            continue;
        DTF_PUSH(&p->ends, p->column->count);
        free(each->buffer.bytes); // or each would in time be as large as the largest file
        each->buffer = (dtf_image_buffer){0};
    }
    return DTF_OK;
}

static void take_part(void *context, int part, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    pipeline *p = context;
    if (part == 0 && !p->fault_count)
        p->stored = store_round(p);
    for (size_t i; (i = atomic_fetch_add(&p->claimed, 1)) < p->decoding.count;) {
        result *out = &p->decoding.results[i];
        out->status = decode_file(p, &p->column->files.items[p->decoding.first + i], &p->threads[part], out);
    }
}

// Gives the bytes of the new round's files.
static int64_t begin_round(pipeline *p) {
    const dtf_data_files *files = &p->column->files;
    image_round next = {p->decoding.first + p->decoding.count, 0, p->storing.results};
    int64_t bytes = 0, room = (int64_t)p->thread_count * ROUND_BYTES_A_THREAD;
    while (next.first + next.count < files->count && next.count < p->round_size &&
           (next.count < p->thread_count || bytes < room))
        bytes += files->items[next.first + next.count++].bytes;
    p->storing = p->decoding;
    p->decoding = next;
    atomic_store(&p->claimed, 0);
    return bytes;
}

// Whoever has one bad image has more, and wants them named in one run.
static dtf_status collect_faults(pipeline *p) {
    dtf_status failure = p->stored;
    for (result *each = p->decoding.results; each < p->decoding.results + p->decoding.count; each++) {
        if (each->status && each->status->code != DTF_INVALID) {
            failure = dtf_status_first(failure, each->status);
            continue;
        }
        if (each->status && ++p->fault_count <= MOST_NAMED_FAULTS)
            dtf_text_printf(&p->faults, "%s%s", p->fault_count > 1 ? "\n" : "", each->status->message);
        dtf_status_free(each->status);
    }
    return failure;
}

static dtf_status run_rounds(pipeline *p, dtf_decoding *decoding) {
    int64_t done = 0;
    do {
        done += begin_round(p);
        dtf_parallel_for(decoding->options->team, (int64_t)p->thread_count, 1, take_part, p);
        DTF_TRY(collect_faults(p));
        DTF_TRY(dtf_decoding_report(decoding, p->column->files.items[0].path, done));
    } while (p->decoding.count && p->fault_count <= MOST_NAMED_FAULTS);
    if (p->fault_count > MOST_NAMED_FAULTS)
        return dtf_invalid("more than %d images cannot be read; the first are:\n%s", MOST_NAMED_FAULTS,
                           p->faults.chars);
    if (p->fault_count > 1)
        return dtf_invalid("%d images cannot be read:\n%s", p->fault_count, p->faults.chars);
    if (p->fault_count)
        return dtf_invalid("%s", p->faults.chars);
    int64_t bad;
    return p->ends.count ? dtf_column_append(p->column, DTF_NUMBER_U8, p->ends.items,
                                             (int64_t)(p->ends.count * sizeof *p->ends.items), &bad)
                         : DTF_OK;
}

static void free_pipeline(pipeline *p) {
    for (size_t i = 0; i < p->round_size; i++) {
        free(p->decoding.results[i].buffer.bytes);
        free(p->storing.results[i].buffer.bytes);
    }
    for (size_t i = 0; i < p->thread_count; i++) {
        free(p->threads[i].file.bytes);
        dtf_image_scratch_free(&p->threads[i].scratch);
    }
    free(p->decoding.results);
    free(p->storing.results);
    free(p->threads);
    free(p->ends.items);
    free(p->faults.chars);
}

static dtf_status decode_pixels(dtf_decoding *decoding, dtf_column *column) {
    DTF_CLEANUP(free_pipeline) pipeline p = {.column = column};
    DTF_TRY(find_target(column, &p.target));
    column->stored = DTF_NUMBER_U8;
    p.thread_count = (size_t)dtf_parallel_parts(decoding->options->team, (int64_t)column->files.count, 1);
    p.round_size = p.thread_count * (size_t)DTF_MIN(ROUND_BYTES_A_THREAD / column->width + 1, ROUND_IMAGES_A_THREAD);
    p.threads = DTF_NEW_ARRAY(thread_memory, p.thread_count);
    p.decoding.results = DTF_NEW_ARRAY(result, p.round_size);
    p.storing.results = DTF_NEW_ARRAY(result, p.round_size);
    return run_rounds(&p, decoding);
}

dtf_status dtf_decode_images(dtf_decoding *decoding) {
    DTF_TRY(dtf_measure_images(decoding, decoding->files->items[0].path));
    for (size_t i = 0; i < decoding->count; i++) {
        dtf_column *column = decoding->columns[i];
        DTF_TRY(takes_names(column) ? decode_names(decoding, column) : decode_pixels(decoding, column));
    }
    return DTF_OK;
}
