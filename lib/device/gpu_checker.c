#include "device/gpu_checker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

static const double look_interval = 0.005;
static const double dying_seconds = 1; // a process that is stuck in the driver may never end

// Returns an errno.
static int spawn(const char *program, const char *number, int output, int errors, pid_t *pid) {
    DTF_AUTO_FREE char *setting = dtf_format(DTF_CHECK_GPU_VARIABLE "=%s", number);
    DTF_AUTO_FREE DTF_VEC(char *) environment = {0};
    DTF_PUSH(&environment, setting);
    for (char **variable = environ; *variable; variable++)
        DTF_PUSH(&environment, *variable);
    DTF_PUSH(&environment, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    char *arguments[] = {(char *)program, "devices", "--json", NULL};
    int error = posix_spawn(pid, program, &actions, NULL, arguments, environment.items);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

// With SIGCHLD ignored, the kernel keeps no status, and `*ending` stays as it is.
static bool ends_by(pid_t pid, double deadline, int *ending) {
    while (waitpid(pid, ending, WNOHANG) == 0) {
        if (dtf_now() >= deadline)
            return false;
        dtf_sleep(look_interval);
    }
    return true;
}

// Libraries may have printed before it.
static const char *last_line(int fd, char buffer[DTF_GPU_RECORD_MOST_BYTES]) {
    off_t size = lseek(fd, 0, SEEK_END), room = DTF_GPU_RECORD_MOST_BYTES - 1;
    ssize_t length = pread(fd, buffer, (size_t)room, DTF_MAX(size - room, 0));
    while (length > 0 && buffer[length - 1] == '\n')
        length--;
    buffer[DTF_MAX(length, 0)] = '\0';
    const char *end_of_earlier = strrchr(buffer, '\n');
    return end_of_earlier ? end_of_earlier + 1 : buffer;
}

dtf_gpu_finding dtf_gpu_run_checker(const char *program, int index, double deadline) {
    DTF_CLEANUP(dtf_close_at) int output = memfd_create("dtf-check-output", MFD_CLOEXEC);
    DTF_CLEANUP(dtf_close_at) int errors = memfd_create("dtf-check-errors", MFD_CLOEXEC);
    DTF_AUTO_FREE char *number = dtf_format("%d", index);
    double started = dtf_now();
    pid_t pid = 0;
    int error = output < 0 || errors < 0 ? errno : spawn(program, number, output, errors, &pid), ending = 0;
    if (error || pid <= 0)
        return dtf_gpu_finding_of(DTF_GPU_UNFINISHED, "cannot start %s: %s", program, strerror(error));
    if (!ends_by(pid, deadline, &ending)) {
        kill(pid, SIGKILL);
        dtf_phrase waited = dtf_duration_text(dtf_now() - started);
        (void)ends_by(pid, dtf_now() + dying_seconds, &ending);
        return dtf_gpu_finding_of(DTF_GPU_UNFINISHED, "it had not ended after %s", waited.chars);
    }
    char buffer[DTF_GPU_RECORD_MOST_BYTES];
    const char *line = last_line(output, buffer);
    dtf_gpu_finding finding;
    if (dtf_gpu_finding_parse(line, strlen(line), number, &finding))
        return finding;
    line = last_line(errors, buffer);
    return dtf_gpu_finding_of(DTF_GPU_UNFINISHED, "it ended %s %d%s%s",
                              WIFSIGNALED(ending) ? "by signal" : "with status",
                              WIFSIGNALED(ending) ? WTERMSIG(ending) : WEXITSTATUS(ending), *line ? ": " : "", line);
}
