// Files and folders. What cannot be read is DTF_INVALID, and what cannot be written is DTF_FAILED.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"
#include "base/text.h"

// `name` itself if it is absolute, or if the folder is NULL or empty. Freed with free().
DTF_NEVER_NULL char *dtf_path_join(const char *folder, const char *name);

// Appends the whole file, which may be a pipe. One longer than `limit` bytes is an error.
DTF_MUST_USE dtf_status dtf_read_file(const char *path, int64_t limit, dtf_text *contents);

// Replaces the file atomically and durably.
DTF_MUST_USE dtf_status dtf_write_file(const char *path, const void *bytes, size_t length);

// Like mkdir -p.
DTF_MUST_USE dtf_status dtf_make_folders(const char *path);

// Like rm -rf: follows no link, and a path that does not exist is no error.
DTF_MUST_USE dtf_status dtf_remove_tree(const char *path);

// Makes the folder's entries durable.
DTF_MUST_USE dtf_status dtf_sync_folder(const char *path);

// Exactly `length` bytes, or an error. `path` is only for the message.
DTF_MUST_USE dtf_status dtf_read_at(int fd, const char *path, int64_t offset, void *out, size_t length);
DTF_MUST_USE dtf_status dtf_write_all(int fd, const char *path, const void *bytes, size_t length);

// Locks the whole file until `fd` is closed, against other processes and other descriptors, over NFS too.
// It does not wait: false, with errno EAGAIN if another holds it.
bool dtf_try_lock(int fd, bool exclusive);

// Sixteen random hex digits, for a name that no other process picks.
dtf_phrase dtf_random_name(void);

// For DTF_CLEANUP. A negative descriptor is left alone.
void dtf_close_at(const int *fd);

// A buffered file that appears under its name whole or not at all, with the permissions of the one that it replaces.
// Until then it has no name; or, where the file system needs one, a hidden one that the folder's next writer clears if
// this one is killed. A link is followed, and a target that is no regular file (/dev/null, a pipe) is written directly.
typedef struct dtf_new_file dtf_new_file;

DTF_MUST_USE dtf_status dtf_new_file_open(const char *path, dtf_new_file **out);
DTF_MUST_USE dtf_status dtf_new_file_write(dtf_new_file *output, const void *bytes, size_t length);

// Both free the output. If finishing fails, and after abandoning (NULL is allowed), the old file is as it was.
DTF_MUST_USE dtf_status dtf_new_file_finish(dtf_new_file *output);
void dtf_new_file_abandon(dtf_new_file *output);

// Finishes if as many `things` ("rows") were written as were promised. If not, it abandons the output and fails.
DTF_MUST_USE dtf_status dtf_new_file_finish_counted(dtf_new_file *output, const char *things, int64_t written,
                                                    int64_t promised);
