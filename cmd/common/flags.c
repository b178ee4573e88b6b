#include "flags.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/fields.h"
#include "base/json.h"
#include "base/text.h"
#include "base/version.h"
#include "complete.h"

enum { HELP_COLUMN = 26, HELP_WIDTH = 80 };

// With groups opened, and offsets counted from the outermost struct.
typedef DTF_VEC(dtf_flag) flag_list;

static void flatten(const dtf_flag *table, size_t offset, flag_list *flags) {
    for (; table && table->name; table++) {
        dtf_flag flag = *table;
        flag.offset += offset;
        if (flag.kind == DTF_FLAG_GROUP)
            flatten(flag.group, flag.offset, flags);
        else
            DTF_PUSH(flags, flag);
    }
}

// --- Help

static void describe(const dtf_flag *flag, dtf_text *help) {
    size_t start = help->length;
    dtf_text_printf(help, "  --%s", flag->name);
    if (flag->value)
        dtf_text_printf(help, " %s", flag->value);
    for (int i = 0; !flag->value && flag->choices && flag->choices[i]; i++)
        dtf_text_printf(help, "%c%s", i ? '|' : ' ', flag->choices[i]);
    int padding = HELP_COLUMN - (int)(help->length - start);
    dtf_text_printf(help, "%*s%s\n", DTF_MAX(padding, 2), "", flag->help);
}

static bool is_described(const dtf_flag *flag, const char *featured) {
    if (!flag->help || !featured)
        return flag->help;
    DTF_AUTO_FREE char *list = dtf_format(" %s ", featured), *word = dtf_format(" %s ", flag->name);
    return strstr(list, word);
}

static void name_the_rest(const flag_list *flags, const char *featured, dtf_text *help) {
    size_t line_start = help->length;
    dtf_text_printf(help, "Also:");
    DTF_EACH (flag, flags) {
        if (is_described(flag, featured) || flag->hidden)
            continue;
        if (help->length - line_start + strlen(" --") + strlen(flag->name) > HELP_WIDTH) {
            line_start = help->length + 1;
            dtf_text_printf(help, "\n     ");
        }
        dtf_text_printf(help, " --%s", flag->name);
    }
    dtf_text_printf(help, "\n");
}

static const dtf_flag built_in[] = {{.name = "help"}, {.name = "version"}, {0}};

char *dtf_flags_help(const dtf_command *command, bool all) {
    const char *featured = all ? NULL : command->featured;
    DTF_AUTO_FREE flag_list flags = {0};
    flatten(command->flags, 0, &flags);
    flatten(built_in, 0, &flags);
    dtf_text help = {0};
    dtf_text_printf(&help, "Usage: %s %s\n%s\n\n", command->program, command->usage, command->summary);
    DTF_EACH (flag, &flags)
        if (is_described(flag, featured) && !flag->hidden)
            describe(flag, &help);
    name_the_rest(&flags, featured, &help);
    dtf_text_printf(&help, "\nExample:\n");
    DTF_AUTO_FREE char *example = dtf_strdup(command->example);
    for (char *rest = example; rest && *rest;)
        dtf_text_printf(&help, "  %s\n", strsep(&rest, "\n"));
    if (featured)
        dtf_text_printf(&help, "Every flag: %s --help=all. ", command->program);
    dtf_text_printf(&help, "The manual: man %s\n", command->program);
    return help.chars;
}

bool dtf_asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "--help=all") == 0 || strcmp(word, "-h") == 0;
}

bool dtf_asks_to_complete(int argc, char *const *argv) {
    return argc > 1 && strcmp(argv[1], "--complete") == 0;
}

// --- Values

bool dtf_parse_seconds(const char *text, double *seconds) {
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}};
    char *end;
    double number = strtod(text, &end);
    for (size_t i = 0; end != text && number >= 0 && i < DTF_COUNT(units); i++) {
        if (strcmp(end, units[i].suffix) == 0 && isfinite(number * units[i].seconds)) {
            *seconds = number * units[i].seconds;
            return true;
        }
    }
    return false;
}

static dtf_status parse_bool(const char *text, bool *value) {
    *value = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    if (*value || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0)
        return DTF_OK;
    return dtf_invalid("found \"%s\", expected true or false", text);
}

// 1e6 counts as an integer.
static bool read_int(const char *text, int64_t *value) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    if (end == text || errno || !*end)
        return end != text && !errno;
    json_auto_t *number = json_loads(text, JSON_DECODE_ANY, NULL);
    return number && dtf_json_to_int(number, value);
}

static dtf_status parse_int(const dtf_flag *flag, const char *text, int64_t *value) {
    if (read_int(text, value) && *value >= flag->min && (flag->max == 0 || *value <= flag->max))
        return DTF_OK;
    if (flag->max == 0)
        return dtf_invalid("found \"%s\", expected a whole number from %" PRId64, text, flag->min);
    return dtf_invalid("found \"%s\", expected a whole number from %" PRId64 " to %" PRId64, text, flag->min,
                       flag->max);
}

static dtf_status set_value(const dtf_flag *flag, const char *text, void *member) {
    switch (flag->kind) {
    case DTF_FLAG_BOOL:
        return parse_bool(text, member);
    case DTF_FLAG_INT:
        return parse_int(flag, text, member);
    case DTF_FLAG_SECONDS:
        if (!dtf_parse_seconds(text, member))
            return dtf_invalid("found \"%s\", expected a time like 30, 0.5s, 5m or 2h", text);
        break;
    case DTF_FLAG_STRING:
        *(const char **)member = text;
        break;
    case DTF_FLAG_CHOICE: {
        json_auto_t *word = dtf_json_text(text);
        return dtf_parse_choice(word, flag->choices, member);
    }
    case DTF_FLAG_REPEATED:
        DTF_PUSH((dtf_words *)member, text);
        break;
    case DTF_FLAG_GROUP:
        break;
    }
    return DTF_OK;
}

// --- Arguments

// Up to any '=', with '-' for each '_'.
static char *with_dashes(dtf_arena *arena, const char *word) {
    char *copy = dtf_arena_strdup(arena, word);
    for (char *c = copy; *(c += strcspn(c, "_=")) == '_'; c++)
        *c = '-';
    return copy;
}

bool dtf_flag_is_named(const dtf_flag *flag, const char *name) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    const char *typed = with_dashes(&arena, name);
    return strcmp(with_dashes(&arena, flag->name), typed) == 0 ||
           (flag->alias && strcmp(with_dashes(&arena, flag->alias), typed) == 0);
}

static dtf_status unknown_flag(const dtf_command *command, const flag_list *flags, const char *typed) {
    dtf_speller speller = {.wrong = typed + strspn(typed, "-")};
    DTF_EACH (flag, flags)
        if (!flag->hidden)
            dtf_speller_offer(&speller, flag->name);
    for (const dtf_flag *flag = built_in; flag->name; flag++)
        dtf_speller_offer(&speller, flag->name);
    if (speller.best)
        return dtf_invalid("unknown flag %s; did you mean --%s?", typed, speller.best);
    return dtf_invalid("unknown flag %s; see %s --help", typed, command->program);
}

// What getopt_long gives for a word that is no flag, and for the first flag of the list.
enum { POSITIONAL = 1, FIRST_FLAG = 256 };

static struct option *long_options(dtf_arena *arena, const flag_list *flags) {
    struct option *table = DTF_ARENA_ARRAY(arena, struct option, 2 * flags->count + 1), *row = table;
    DTF_EACH (flag, flags) {
        int argument = flag->kind == DTF_FLAG_BOOL ? optional_argument : required_argument;
        int code = FIRST_FLAG + (int)(flag - flags->items);
        *row++ = (struct option){with_dashes(arena, flag->name), argument, NULL, code};
        if (flag->alias)
            *row++ = (struct option){with_dashes(arena, flag->alias), argument, NULL, code};
    }
    return table;
}

// `code` and optarg are what getopt_long made of the word. It takes abbreviations, which a later flag could make mean
// another thing, and takes the next flag for a value that was left out; both are refused here.
static dtf_status read_flag(const dtf_command *command, const flag_list *flags, const char *word, int code,
                            void *options) {
    DTF_AUTO_FREE char *typed = dtf_format("%.*s", (int)strcspn(word, "="), word);
    int index = (code == ':' ? optopt : code) - FIRST_FLAG;
    if (index < 0 || !flags->items || !dtf_flag_is_named(&flags->items[index], typed + 2))
        return unknown_flag(command, flags, typed);
    const dtf_flag *found = &flags->items[index];
    const char *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : found->kind == DTF_FLAG_BOOL ? "true" : optarg;
    if (code == ':' || (!equals && strncmp(value, "--", 2) == 0))
        return dtf_invalid("%s needs a value", typed);
    void *member = (char *)options + found->offset;
    const char *earlier = found->single ? *(const char **)member : NULL;
    if (earlier && strcmp(earlier, value) != 0)
        return dtf_invalid("%s is given twice, as \"%s\" and as \"%s\", and takes only one", typed, earlier, value);
    return dtf_context(set_value(found, value, member), "%s", typed);
}

// They are answered whatever else is wrong with the command line.
static bool answer_built_in(const dtf_command *command, int argc, char *const *argv) {
    if (dtf_asks_to_complete(argc, argv)) {
        DTF_AUTO_FREE flag_list flags = {0};
        DTF_AUTO_FREE dtf_text answer = {0};
        flatten(command->flags, 0, &flags);
        dtf_complete(command, flags.items, flags.count, argv + 2, argc - 2, &answer);
        (void)fputs(dtf_text_get(&answer), stdout);
        return true;
    }
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (dtf_asks_for_help(argv[i])) {
            DTF_AUTO_FREE char *help = dtf_flags_help(command, strcmp(argv[i], "--help=all") == 0);
            (void)fputs(help, stdout);
            return true;
        }
        if (strcmp(argv[i], "--version") == 0) {
            (void)printf("%s %s (wire version %d)\n", command->program, DTF_VERSION, DTF_WIRE_VERSION);
            return true;
        }
    }
    return false;
}

static dtf_status add_positional(const dtf_command *command, const char *word, dtf_words *positionals) {
    if ((int)positionals->count == command->max_positionals)
        return dtf_invalid("unexpected argument \"%s\"; usage: %s %s", word, command->program, command->usage);
    DTF_PUSH(positionals, word);
    return DTF_OK;
}

static dtf_status read_arguments(const dtf_command *command, int argc, char *const *argv, void *options,
                                 dtf_words *positionals) {
    DTF_AUTO_FREE flag_list flags = {0};
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    flatten(command->flags, 0, &flags);
    const struct option *table = long_options(&arena, &flags);
    char **words = DTF_ARENA_ARRAY(&arena, char *, argc + 1);
    for (int i = 0; i < argc; i++)
        words[i] = strncmp(argv[i], "--", 2) == 0 ? with_dashes(&arena, argv[i]) : argv[i];
    optind = 0; // starts afresh
    // "-" keeps the words in their order, and ":" leaves the messages to us.
    for (int at = 1, code; (code = getopt_long(argc, words, "-:", table, NULL)) != -1; at = optind)
        DTF_TRY(code == POSITIONAL ? add_positional(command, argv[at], positionals)
                                   : read_flag(command, &flags, argv[at], code, options));
    for (int at = optind; at < argc; at++)
        DTF_TRY(add_positional(command, argv[at], positionals));
    return DTF_OK;
}

dtf_status dtf_flags_parse(const dtf_command *command, int argc, char *const *argv, void *options,
                           dtf_arguments *arguments) {
    *arguments = (dtf_arguments){.answered = answer_built_in(command, argc, argv)};
    if (arguments->answered)
        return fflush(stdout) == 0 ? DTF_OK : dtf_fail_errno(DTF_FAILED, "cannot write to standard output");
    dtf_status status = read_arguments(command, argc, argv, options, &arguments->positionals);
    if (status) {
        free(arguments->positionals.items);
        arguments->positionals = (dtf_words){0};
    }
    return status;
}
