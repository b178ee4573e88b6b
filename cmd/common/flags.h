// Long flags, read into a struct by a table that also writes --help.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

// Its strings are argv's; free() the items.
typedef DTF_VEC(const char *) dtf_words;

typedef enum {
    DTF_FLAG_BOOL,     // bool: --flag, or --flag=true|false
    DTF_FLAG_INT,      // int64_t
    DTF_FLAG_SECONDS,  // double, from 0: "30", "0.5", "30s", "5m", "2h"
    DTF_FLAG_STRING,   // const char *
    DTF_FLAG_CHOICE,   // an int or enum: the index of one of `choices`
    DTF_FLAG_REPEATED, // dtf_words
    DTF_FLAG_GROUP,    // a struct, whose flags are the table `group`: for flags that programs share
} dtf_flag_kind;

// A table ends with a row that has no name. In a name, '-' and '_' are the same. A flag that is not given leaves its
// member alone, so defaults are whatever the struct holds; given twice, the last wins, so that a wrapper script's
// setting can be overridden.
typedef struct dtf_flag {
    const char *name; // without the dashes, as --help shows it
    size_t offset;
    dtf_flag_kind kind;
    const char *alias;
    const char *value;          // its placeholder in --help: "N", "DIR"
    const char *help;           // one line; without it, --help only names the flag, in a list at the end
    bool hidden;                // neither shown nor suggested
    bool single;                // a STRING with no default, for which a second, other value is an error
    int64_t min, max;           // inclusive, for INT; a `max` of 0 is no upper limit
    const char *const *choices; // ends with NULL
    const struct dtf_flag *group;
} dtf_flag;

// {DTF_FLAG("log-every", options, log_every, INT), .min = 1, .value = "N", .help = "..."}
#define DTF_FLAG(flag_name, type, member, flag_kind) \
    .name = (flag_name), .offset = offsetof(type, member), .kind = DTF_FLAG_##flag_kind

typedef struct {
    const char *program; // "dtf-run"
    const char *usage;   // what follows the program's name: "GRAPH [FLAG...]"
    const char *summary; // may have several lines, as may the example
    const char *example;
    const dtf_flag *flags;
    int max_positionals;
    const char *featured; // "ps workers": --help describes only these, to fit a screen; NULL for all
} dtf_command;

typedef struct {
    dtf_words positionals; // all that follows `--` too
    bool answered;         // --help, --version or --complete was answered, and the program should exit with 0
} dtf_arguments;

DTF_MUST_USE dtf_status dtf_flags_parse(const dtf_command *command, int argc, char *const *argv, void *options,
                                        dtf_arguments *arguments);

// `name` has no dashes before it.
bool dtf_flag_is_named(const dtf_flag *flag, const char *name);

// Whether a shell asks what may come next: PROGRAM --complete WORD...
bool dtf_asks_to_complete(int argc, char *const *argv);

bool dtf_asks_for_help(const char *word);

// The text of --help or --help=all, to free().
DTF_NEVER_NULL char *dtf_flags_help(const dtf_command *command, bool all);

// As a SECONDS flag reads its value.
bool dtf_parse_seconds(const char *text, double *seconds);
