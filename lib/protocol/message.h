// Control messages. Each is a struct with a table of its members, from which it is both written and read.
//
// Reading is strict. A member that is missing and not marked optional, one of another type or outside its range, and
// a key that the table lacks are all errors. dtf-protocol(7) lists every table, and a test keeps the two in step.
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "base/memory.h"

typedef DTF_VEC(const char *) dtf_texts;

// Far enough from the limit of an int64_t that adding two cannot overflow.
#define DTF_MAX_COUNT 4e18
#define DTF_MAX_SECONDS 1e12

typedef enum {
    DTF_KEY_BOOL,
    DTF_KEY_INT,
    DTF_KEY_REAL,    // within a range
    DTF_KEY_MEASURE, // any double, with "nan" and "inf" as strings
    DTF_KEY_TEXT,
    DTF_KEY_TEXTS,
    DTF_KEY_CHOICE, // an enum, by its name
    DTF_KEY_ERROR,  // a dtf_status
    DTF_KEY_JSON,   // left to the module that it is for
    DTF_KEY_NESTED, // a pointer to another message
    DTF_KEY_LIST,   // a DTF_VEC of them
    DTF_KEY_MAP,    // the same, as an object whose keys are their first members
} dtf_key_kind;

typedef struct {
    const char *name;
    size_t offset;
    dtf_key_kind kind;
    bool optional;   // it is left out when it is NULL, an empty list, or `fallback`
    double fallback; // which may be NaN
    double min, max; // of an INT or a REAL; without a `max`, that is DTF_MAX_COUNT
    const char *const *choices;
    const struct dtf_message_type *of;
    unsigned json_types; // a set of DTF_JSON(type); an object if it is empty
} dtf_key;

typedef struct dtf_message_type {
    const char *name;
    size_t size;
    const dtf_key *keys; // the last has no name
    const char *event;   // for an event, the value of its key "event"
} dtf_message_type;

#define DTF_JSON(type) (1U << JSON_##type)

// Rows of the table of the type that DTF_THIS names. The kind follows from the member's type, so they cannot disagree.
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DTF_MEMBER(member) (((DTF_THIS *)0)->member)
#define DTF_KEY_AS(member, key) \
    .name = (key), .offset = offsetof(DTF_THIS, member), .kind = _Generic(DTF_MEMBER(member), \
        bool: DTF_KEY_BOOL, int64_t: DTF_KEY_INT, double: DTF_KEY_REAL, const char *: DTF_KEY_TEXT, \
        dtf_texts: DTF_KEY_TEXTS, unsigned: DTF_KEY_CHOICE, dtf_status: DTF_KEY_ERROR, json_t *: DTF_KEY_JSON)
#define DTF_KEY(member) DTF_KEY_AS(member, #member)
#define DTF_OPTIONAL(member) DTF_KEY(member), .optional = true
#define DTF_KEY_OF_KIND(member, value, value_type, key_kind) \
    .name = #member, .offset = offsetof(DTF_THIS, member), .kind = _Generic(value, value_type: (key_kind))
#define DTF_MEASURE(member) DTF_KEY_OF_KIND(member, DTF_MEMBER(member), double, DTF_KEY_MEASURE)
#define DTF_NESTED(member, inner) \
    DTF_KEY_OF_KIND(member, DTF_MEMBER(member), const inner *, DTF_KEY_NESTED), .of = &inner##_type
#define DTF_LIST(member, inner) \
    DTF_KEY_OF_KIND(member, DTF_MEMBER(member).items, inner *, DTF_KEY_LIST), .of = &inner##_type
#define DTF_MAP(member, inner) \
    DTF_KEY_OF_KIND(member, DTF_MEMBER(member).items, inner *, DTF_KEY_MAP), .of = &inner##_type

// In a header, after the struct: gives TYPE_write and TYPE_read.
#define DTF_MESSAGE(type) \
    extern const dtf_message_type type##_type; \
    static inline json_t *type##_write(const type *message) { \
        return dtf_message_write(&type##_type, message); \
    } \
    static inline DTF_MUST_USE dtf_status type##_read(json_t *json, type **message) { \
        return dtf_message_read(&type##_type, json, (void **)message); \
    }

// In a source file, with the rows.
#define DTF_DEFINE_NAMED(type, kind, ...) \
    const dtf_message_type type##_type = {#type, sizeof(type), (const dtf_key[]){__VA_ARGS__, {0}}, kind}
#define DTF_DEFINE_EXPANDED(type, ...) DTF_DEFINE_NAMED(type, __VA_ARGS__)
#define DTF_DEFINE_EVENT(kind, ...) DTF_DEFINE_EXPANDED(DTF_THIS, kind, __VA_ARGS__)
#define DTF_DEFINE_MESSAGE(...) DTF_DEFINE_EVENT(NULL, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

// The body of a call that has nothing to say.
extern const dtf_message_type dtf_empty_message_type;

// A master stamps an event with this key when it sends it.
#define DTF_EVENT_TIME "_milliseconds"

// A new reference. Members that are JSON are shared, and not copied.
json_t *dtf_message_write(const dtf_message_type *type, const void *message);

// The message holds a reference to `json`, and lasts with all that it points to until it is freed.
DTF_MUST_USE dtf_status dtf_message_read(const dtf_message_type *type, json_t *json, void **message);

// One that lasts, as if it had been sent, and shares nothing, so another thread may have it.
// NULL if `message` is, or if it could not have been read.
void *dtf_message_copy(const dtf_message_type *type, const void *message);

// For those of dtf_message_read and dtf_message_copy. NULL may be freed.
json_t *dtf_message_json(const void *message);
void dtf_message_free(const void *message);

#define DTF_AUTO_MESSAGE DTF_CLEANUP(dtf_message_free_at)

static inline void dtf_message_free_at(void *pointer_to_message) {
    dtf_message_free(*(void **)pointer_to_message);
}

bool dtf_texts_have(const dtf_texts *texts, const char *text);
