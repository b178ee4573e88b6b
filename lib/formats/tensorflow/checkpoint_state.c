#include "formats/tensorflow/checkpoint_state.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"

#define LATEST "model_checkpoint_path"
#define PATHS "all_model_checkpoint_paths"
#define TIMES "all_model_checkpoint_timestamps"
#define PRESERVED_TIME "last_preserved_timestamp"

static const char *skip_space(const char *at) {
    for (at += strspn(at, " \t\r\n,;"); *at == '#'; at += strspn(at, " \t\r\n,;"))
        at += strcspn(at, "\n");
    return at;
}

// Of what follows a backslash; 0 if it is no escape.
static char read_escape(const char **at) {
    static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    const char *letter = **at ? strchr(letters, **at) : NULL;
    bool hex = **at == 'x';
    *at += letter || hex;
    if (letter)
        return meanings[letter - letters];
    char digits[4] = {0};
    for (int i = 0; i < (hex ? 2 : 3) && (hex ? isxdigit((unsigned char)**at) : **at >= '0' && **at <= '7'); i++)
        digits[i] = *(*at)++;
    return (char)strtol(digits, NULL, hex ? 16 : 8);
}

static bool read_quoted(const char **at, dtf_text *value) {
    char quote = **at;
    if (quote != '"' && quote != '\'')
        return false;
    for (++*at; **at != quote;) {
        char c = **at;
        *at += c != 0;
        if (!c || c == '\n' || (c == '\\' && !(c = read_escape(at))))
            return false;
        dtf_text_append(value, &c, 1);
    }
    ++*at;
    return true;
}

static bool read_number(const char **at, dtf_text *value) {
    dtf_text_append(value, *at, strspn(*at, "0123456789.eE+-"));
    *at += value->length;
    return value->length;
}

static bool take_name(const char **at, const char *name) {
    if (strncmp(*at, name, strlen(name)) != 0 || *skip_space(*at + strlen(name)) != ':')
        return false;
    *at = skip_space(skip_space(*at + strlen(name)) + 1);
    return true;
}

static bool read_field(const char **at, dtf_tf_state *state) {
    DTF_AUTO_FREE dtf_text value = {0};
    bool latest = take_name(at, LATEST), path = latest || take_name(at, PATHS), time = !path && take_name(at, TIMES);
    if (path ? !read_quoted(at, &value) : !(time || take_name(at, PRESERVED_TIME)) || !read_number(at, &value))
        return false;
    const char *kept = dtf_arena_strdup(&state->arena, dtf_text_get(&value));
    if (latest)
        state->latest = kept;
    else if (path)
        DTF_PUSH(&state->paths, kept);
    else if (time)
        DTF_PUSH(&state->times, kept);
    else
        state->preserved_time = kept;
    return true;
}

dtf_status dtf_tf_state_parse(const dtf_text *file, dtf_tf_state *state) {
    const char *start = dtf_text_get(file);
    for (const char *at = skip_space(start); at < start + file->length; at = skip_space(at)) {
        if (read_field(&at, state))
            continue;
        size_t line = 1;
        for (const char *before = start; before + 1 < at; before++)
            line += *before == '\n';
        return dtf_invalid("line %zu: the file is damaged: expected lines such as " LATEST ": \"model.ckpt-100\"",
                           line);
    }
    return DTF_OK;
}

dtf_status dtf_tf_state_read(const char *path, dtf_tf_state *state) {
    DTF_AUTO_FREE dtf_text file = {0};
    DTF_TRY(dtf_read_file(path, DTF_TF_MAX_STATE_BYTES, &file));
    return dtf_context(dtf_tf_state_parse(&file, state), "%s", path);
}

static void print_path(dtf_text *file, const char *field, const char *path) {
    dtf_text_printf(file, "%s: \"", field);
    for (const unsigned char *c = (const unsigned char *)path; *c; c++)
        dtf_text_printf(file, *c == '"' || *c == '\\' ? "\\%c" : *c < ' ' || *c > '~' ? "\\%03o" : "%c", *c);
    dtf_text_printf(file, "\"\n");
}

void dtf_tf_state_print(const dtf_tf_state *state, dtf_text *file) {
    if (state->latest)
        print_path(file, LATEST, state->latest);
    DTF_EACH (path, &state->paths)
        print_path(file, PATHS, *path);
    DTF_EACH (time, &state->times)
        dtf_text_printf(file, TIMES ": %s\n", *time);
    if (state->preserved_time)
        dtf_text_printf(file, PRESERVED_TIME ": %s\n", state->preserved_time);
}

void dtf_tf_state_free(dtf_tf_state *state) {
    free(state->paths.items);
    free(state->times.items);
    dtf_arena_free(&state->arena);
}
