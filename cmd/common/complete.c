#include "complete.h"

#include <string.h>

#include "front/job.h"

#define VERB_START "\n  "

typedef struct {
    const dtf_command *command;
    const dtf_flag *flags;
    size_t flag_count;
    const char *first_operand; // of the arguments that are no flags
    int operand_count;
    bool flags_ended;
    const char *typed; // of the word or value to complete
    dtf_text *answer;
} request;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static void offer(const request *r, const char *word, const char *description) {
    if (starts_with(word, r->typed))
        dtf_text_printf(r->answer, "%s%s%s\n", word, description ? "\t" : "", description ? description : "");
}

// `word` is "--name" or "--name=value".
static const dtf_flag *find_flag(const request *r, const char *word) {
    if (r->flags_ended || !starts_with(word, "--"))
        return NULL;
    DTF_AUTO_FREE char *name = dtf_format("%.*s", (int)strcspn(word + 2, "="), word + 2);
    for (size_t i = 0; i < r->flag_count; i++)
        if (dtf_flag_is_named(&r->flags[i], name))
            return &r->flags[i];
    return NULL;
}

static void offer_flags(const request *r) {
    dtf_text_printf(r->answer, "words\n");
    for (size_t i = 0; i < r->flag_count; i++) {
        DTF_AUTO_FREE char *word = dtf_format("--%s", r->flags[i].name);
        if (!r->flags[i].hidden)
            offer(r, word, r->flags[i].help);
    }
    offer(r, "--help", "show the flags");
    offer(r, "--version", "show the version");
}

// A graph file is anybody's, so a name that a shell would read as more than a word is left out.
static void offer_nodes(const request *r) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-";
    json_auto_t *graph = NULL;
    if (r->operand_count)
        dtf_status_free(dtf_job_read_file(r->first_operand, &graph));
    const json_t *nodes = json_object_get(graph, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(nodes, i), "name"));
        if (name && !name[strspn(name, plain)])
            offer(r, name, NULL);
    }
}

// By a placeholder of --help: "DIR", "GRAPH|[RUN]". False if it names no path.
static bool offer_paths(const request *r, const char *placeholder) {
    static const struct {
        const char *placeholder, *kind;
    } paths[] = {{"DIR", "folders"}, {"GRAPH", "graphs"}, {"FILE", "files"}, {"SPEC", "files"}, {"TRACE", "files"}};
    for (size_t i = 0; i < DTF_COUNT(paths); i++) {
        if (starts_with(placeholder + strspn(placeholder, "["), paths[i].placeholder)) {
            dtf_text_printf(r->answer, "%s\n", paths[i].kind);
            return true;
        }
    }
    return false;
}

static void offer_values(const request *r, const dtf_flag *flag) {
    static const char *const truths[] = {"true", "false", NULL};
    const char *placeholder = flag && flag->value ? flag->value : "";
    if (offer_paths(r, placeholder))
        return;
    dtf_text_printf(r->answer, "words\n");
    if (starts_with(placeholder, "NODE"))
        offer_nodes(r);
    const char *const *choices = !flag ? NULL : flag->kind == DTF_FLAG_BOOL ? truths : flag->choices;
    for (; choices && *choices; choices++)
        offer(r, *choices, NULL);
}

// The summary lists them, as "  VERB [OPERAND]  description".
static void offer_verbs(const request *r) {
    dtf_text_printf(r->answer, "words\n");
    for (const char *line = r->command->summary; (line = strstr(line, VERB_START));) {
        line += strlen(VERB_START);
        DTF_AUTO_FREE char *verb = dtf_format("%.*s", (int)strcspn(line, "\n"), line);
        const char *gap = strstr(verb, "  "), *description = gap ? gap + strspn(gap, " ") : NULL;
        verb[strcspn(verb, " ")] = '\0';
        if (*verb)
            offer(r, verb, description);
    }
}

// The usage has a word for each.
static void offer_operand(const request *r) {
    const char *placeholder = r->command->usage;
    for (int i = 0; i < r->operand_count; i++) {
        placeholder += strcspn(placeholder, " ");
        placeholder += strspn(placeholder, " ");
    }
    if (starts_with(placeholder, "VERB"))
        offer_verbs(r);
    else if (!offer_paths(r, placeholder))
        offer_flags(r);
}

void dtf_complete(const dtf_command *command, const dtf_flag *flags, size_t flag_count, char *const *words, int count,
                  dtf_text *answer) {
    request r = {command, flags, flag_count, .typed = count ? words[count - 1] : "", .answer = answer};
    const dtf_flag *awaiting = NULL;
    for (int i = 0; i < count - 1; i++) {
        const dtf_flag *flag = find_flag(&r, words[i]);
        bool is_flag = !r.flags_ended && words[i][0] == '-';
        if (is_flag && strcmp(words[i], "--") == 0)
            r.flags_ended = true;
        else if (!is_flag && !awaiting && r.operand_count++ == 0)
            r.first_operand = words[i];
        awaiting = flag && flag->kind != DTF_FLAG_BOOL && !strchr(words[i], '=') ? flag : NULL;
    }
    const char *equals = strchr(r.typed, '=');
    if (awaiting) {
        offer_values(&r, awaiting);
    } else if (r.flags_ended || r.typed[0] != '-') {
        offer_operand(&r);
    } else if (equals) {
        const dtf_flag *flag = find_flag(&r, r.typed);
        r.typed = equals + 1;
        offer_values(&r, flag);
    } else {
        offer_flags(&r);
    }
}
