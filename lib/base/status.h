// The result of anything that can fail: NULL, or an error whose message is written for the user.
#pragma once

#include <stdbool.h>

typedef enum {
    DTF_FAILED = 1,  // the work itself failed: an id out of range, a full disk
    DTF_INVALID,     // bad flags, graph or data
    DTF_NOT_FOUND,   // a named thing does not exist
    DTF_DENIED,      // no token, or a wrong one
    DTF_UNAVAILABLE, // a peer is missing, and a retry may work
    DTF_CANCELLED,
    DTF_NOT_FINITE, // a loss or a variable is NaN or infinite
    DTF_FULL,       // a table has no room to grow, and is as it was
} dtf_code;

typedef struct dtf_error {
    dtf_code code;
    char *message;
} dtf_error;

// Whoever holds a status returns it or gives it to dtf_status_free.
typedef dtf_error *dtf_status;

#define DTF_OK ((dtf_status)0)
#define DTF_MUST_USE __attribute__((warn_unused_result))
#define DTF_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define DTF_NEVER_NULL __attribute__((returns_nonnull))

DTF_MUST_USE DTF_NEVER_NULL DTF_PRINTF(2) dtf_status dtf_fail(dtf_code code, const char *format, ...);

// Appends ": " and the text of errno.
DTF_MUST_USE DTF_NEVER_NULL DTF_PRINTF(2) dtf_status dtf_fail_errno(dtf_code code, const char *format, ...);

// What the analyzer cannot see from one file. UBSan checks it.
#define DTF_ASSUME(fact) ((fact) ? (void)0 : __builtin_unreachable())

// The analyzer of clang 14 ignores returns_nonnull, and would follow paths on which a failure is a success.
#ifdef __clang_analyzer__
static inline dtf_status dtf_never_ok(dtf_status status) {
    DTF_ASSUME(status);
    return status;
}
#define dtf_fail(...) dtf_never_ok(dtf_fail(__VA_ARGS__))
#define dtf_fail_errno(...) dtf_never_ok(dtf_fail_errno(__VA_ARGS__))
#endif

#define dtf_invalid(...) dtf_fail(DTF_INVALID, __VA_ARGS__)

// Puts "CONTEXT: " before an error's message, and passes DTF_OK through.
DTF_MUST_USE DTF_PRINTF(2) dtf_status dtf_context(dtf_status status, const char *format, ...);

DTF_MUST_USE dtf_status dtf_status_copy(dtf_status status);

// Keeps the earlier of two errors and frees the other.
DTF_MUST_USE dtf_status dtf_status_first(dtf_status earlier, dtf_status later);

void dtf_status_free(dtf_status status);

const char *dtf_code_name(dtf_code code);

// An unknown name is DTF_FAILED.
dtf_code dtf_code_from_name(const char *name);

#define DTF_TRY(call) \
    do { \
        dtf_status tried_ = (call); \
        if (tried_) \
            return tried_; \
    } while (0)

// As DTF_TRY, with context that is formatted only on failure.
#define DTF_TRY_IN(call, ...) \
    do { \
        dtf_status tried_ = (call); \
        if (tried_) { \
            tried_ = dtf_context(tried_, __VA_ARGS__); \
            if (!tried_) \
                __builtin_unreachable(); \
            return tried_; \
        } \
    } while (0)
