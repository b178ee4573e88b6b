#include "cluster/device_name.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"

const char *const dtf_device_type_names[] = {"CPU", "GPU", NULL};

dtf_status dtf_job_name_check(const char *job) {
    bool plain = isalpha((unsigned char)job[0]);
    for (const char *c = job; plain && *c; c++)
        plain = isalnum((unsigned char)*c) || *c == '_' || *c == '-';
    if (!plain || strlen(job) > DTF_MAX_JOB_NAME)
        return dtf_invalid("\"%.100s\" is not a job's name: expected a letter, then at most %d letters, digits, "
                           "'_' and '-'",
                           job, DTF_MAX_JOB_NAME - 1);
    return DTF_OK;
}

static bool is_open(const char *value) {
    return strcmp(value, "*") == 0;
}

// Ends `text` at its first colon and returns what follows, or NULL.
static char *cut_at_colon(char *text) {
    strsep(&text, ":");
    return text;
}

static bool find_type(const char *word, dtf_device_type *type) {
    for (int i = 0; dtf_device_type_names[i]; i++) {
        if (strcasecmp(word, dtf_device_type_names[i]) == 0) {
            *type = (dtf_device_type)i;
            return true;
        }
    }
    return false;
}

static dtf_status parse_number(const char *field, const char *value, bool *given, int *number) {
    if (*given)
        return dtf_invalid("the %s is given twice", field);
    if (is_open(value))
        return DTF_OK;
    if (!dtf_parse_digits(value, INT_MAX, number))
        return dtf_invalid("the %s is \"%s\", expected a number from 0", field, value);
    *given = true;
    return DTF_OK;
}

static dtf_status parse_job(const char *value, dtf_device_name *name) {
    if (name->job[0])
        return dtf_invalid("the job is given twice");
    if (is_open(value))
        return DTF_OK;
    DTF_TRY(dtf_job_name_check(value));
    (void)snprintf(name->job, sizeof name->job, "%s", value);
    return DTF_OK;
}

static dtf_status parse_device(const char *type, const char *index, dtf_device_name *name) {
    if (name->has_type)
        return dtf_invalid("the device is given twice");
    name->has_type = find_type(type, &name->type);
    if (!name->has_type && !is_open(type))
        return dtf_invalid("the device's type is \"%s\", expected CPU or GPU", type);
    return index ? parse_number("device's index", index, &name->has_index, &name->index) : DTF_OK;
}

static dtf_status parse_field(char *key, dtf_device_name *name) {
    char *value = cut_at_colon(key);
    dtf_device_type type;
    if (find_type(key, &type))
        return parse_device(key, value, name);
    if (!value)
        return dtf_invalid("\"%s\" has no value; expected a name like /job:worker/task:0/device:CPU:0", key);
    if (strcmp(key, "job") == 0)
        return parse_job(value, name);
    if (strcmp(key, "replica") == 0)
        return parse_number(key, value, &name->has_replica, &name->replica);
    if (strcmp(key, "task") == 0)
        return parse_number(key, value, &name->has_task, &name->task);
    if (strcmp(key, "device") == 0)
        return parse_device(value, cut_at_colon(value), name);

    static const char *const keys[] = {"job", "replica", "task", "device", "cpu", "gpu"};
    dtf_speller speller = {.wrong = key};
    for (size_t i = 0; i < DTF_COUNT(keys); i++)
        dtf_speller_offer(&speller, keys[i]);
    return dtf_invalid("unknown field \"%s\", expected job, replica, task or device%s", key,
                       dtf_speller_hint(&speller).chars);
}

dtf_status dtf_device_name_parse(const char *text, dtf_device_name *name) {
    *name = (dtf_device_name){0};
    DTF_AUTO_FREE char *copy = dtf_strdup(text);
    for (char *rest = copy, *field; (field = strsep(&rest, "/"));)
        if (*field)
            DTF_TRY_IN(parse_field(field, name), "device \"%s\"", text);
    return DTF_OK;
}

dtf_device_name dtf_device_name_full(const char *job, int task, dtf_device_type type, int index) {
    dtf_device_name name = {.task = task, .type = type, .index = index};
    name.has_replica = name.has_task = name.has_type = name.has_index = true;
    (void)snprintf(name.job, sizeof name.job, "%s", job);
    return name;
}

dtf_device_name dtf_device_name_merge(const dtf_device_name *name, const dtf_device_name *fallback) {
    dtf_device_name merged = {
        .has_replica = name->has_replica || fallback->has_replica,
        .has_task = name->has_task || fallback->has_task,
        .has_type = name->has_type || fallback->has_type,
        .has_index = name->has_index || fallback->has_index,
        .replica = (name->has_replica ? name : fallback)->replica,
        .task = (name->has_task ? name : fallback)->task,
        .type = (name->has_type ? name : fallback)->type,
        .index = (name->has_index ? name : fallback)->index,
    };
    memcpy(merged.job, (name->job[0] ? name : fallback)->job, sizeof merged.job);
    return merged;
}

bool dtf_device_name_matches(const dtf_device_name *a, const dtf_device_name *b) {
    return (!a->job[0] || !b->job[0] || strcmp(a->job, b->job) == 0) &&
           (!a->has_replica || !b->has_replica || a->replica == b->replica) &&
           (!a->has_task || !b->has_task || a->task == b->task) &&
           (!a->has_type || !b->has_type || a->type == b->type) &&
           (!a->has_index || !b->has_index || a->index == b->index);
}

dtf_phrase dtf_device_name_text(const dtf_device_name *name) {
    DTF_AUTO_FREE dtf_text text = {0};
    if (name->job[0])
        dtf_text_printf(&text, "/job:%s", name->job);
    if (name->has_replica)
        dtf_text_printf(&text, "/replica:%d", name->replica);
    if (name->has_task)
        dtf_text_printf(&text, "/task:%d", name->task);
    if (name->has_type || name->has_index)
        dtf_text_printf(&text, "/device:%s", name->has_type ? dtf_device_type_names[name->type] : "*");
    if (name->has_index)
        dtf_text_printf(&text, ":%d", name->index);
    dtf_phrase phrase;
    (void)snprintf(phrase.chars, sizeof phrase.chars, "%s", dtf_text_get(&text));
    return phrase;
}

dtf_phrase dtf_task_name(const char *job, int index) {
    dtf_phrase phrase;
    (void)snprintf(phrase.chars, sizeof phrase.chars, "/job:%s/task:%d", job, index);
    return phrase;
}
