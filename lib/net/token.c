#include "net/token.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text_file.h"
#include "net/tls.h"

enum { MADE_TOKEN_LENGTH = 52 }; // 260 bits

void dtf_random_id(char *id, size_t size) {
    for (size_t filled = 0; filled < size - 1;) {
        ssize_t got = getrandom(id + filled, size - 1 - filled, 0);
        if (got < 0 && errno != EINTR)
            abort(); // nothing may stand in for a secret's randomness
        filled += (size_t)DTF_MAX(got, 0);
    }
    for (size_t i = 0; i < size - 1; i++)
        id[i] = "0123456789abcdefghjkmnpqrstvwxyz"[id[i] & 31];
    id[size - 1] = '\0';
}

char *dtf_config_path(const char *name) {
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (config && *config)
        return dtf_format("%s/dtf/%s", config, name);
    struct passwd entry, *found = NULL;
    char strings[4096];
    if ((!home || !*home) && getpwuid_r(getuid(), &entry, strings, sizeof strings, &found) == 0 && found)
        home = found->pw_dir;
    return home && *home ? dtf_format("%s/.config/dtf/%s", home, name) : NULL;
}

// It must fit in an HTTP header. No message may quote it.
static dtf_status take_token(const char *text, const char *source, char **token) {
    text += strspn(text, " \t\r\n");
    size_t length = strlen(text);
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    if (length == 0)
        return dtf_invalid("%s holds no token", source);
    if (length > DTF_MAX_TOKEN)
        return dtf_invalid("the token in %s has %zu characters, expected at most %d", source, length, DTF_MAX_TOKEN);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || (unsigned char)text[i] > '~')
            return dtf_invalid("the token in %s is not one line of printable ASCII", source);
    *token = dtf_format("%.*s", (int)length, text);
    return DTF_OK;
}

static dtf_status read_token(const char *path, char **token) {
    DTF_AUTO_FREE char *text = NULL;
    DTF_TRY_IN(dtf_read_text_file(path, (size_t)64 * DTF_MAX_TOKEN, &text), "token file");
    return take_token(text, path, token);
}

// The file gets its name only when whole, and only if no other process was first.
static dtf_status publish_new_token(int fd, const char *draft, const char *path) {
    char line[MADE_TOKEN_LENGTH + 1];
    dtf_random_id(line, sizeof line);
    line[MADE_TOKEN_LENGTH] = '\n';
    DTF_TRY(dtf_write_all(fd, draft, line, sizeof line));
    if (fsync(fd) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", draft);
    // Some file systems have no hard links, and others no exclusive rename.
    bool named = link(draft, path) == 0 ||
                 (errno != EEXIST && renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) == 0);
    return named || errno == EEXIST ? DTF_OK : dtf_fail_errno(DTF_FAILED, "cannot create %s", path);
}

static dtf_status make_token_file(const char *path) {
    DTF_AUTO_FREE char *folder = dtf_format("%.*s", (int)(strrchr(path, '/') - path), path);
    DTF_TRY(dtf_make_folders(folder));
    DTF_AUTO_FREE char *draft = dtf_format("%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC); // mode 0600
    if (fd < 0)
        return dtf_fail_errno(DTF_FAILED, "cannot create %s", path);
    dtf_status status = publish_new_token(fd, draft, path);
    close(fd);
    unlink(draft);
    return status;
}

static dtf_status find_token(const dtf_credential_options *options, char **token) {
    if (options->token_file)
        return read_token(options->token_file, token);
    const char *given = getenv("DTF_TOKEN");
    if (given && *given)
        return take_token(given, "DTF_TOKEN", token);
    DTF_AUTO_FREE char *path = options->must_be_given ? NULL : dtf_config_path("token");
    if (!path)
        return dtf_invalid("no token was given: set DTF_TOKEN or --token-file to the same secret for every task");
    if (access(path, F_OK) != 0)
        DTF_TRY_IN(make_token_file(path), "no token was given with DTF_TOKEN or --token-file, and none can be made");
    return read_token(path, token);
}

dtf_status dtf_credentials_load(const dtf_credential_options *options, dtf_credentials *credentials) {
    *credentials = (dtf_credentials){0};
    dtf_status status = find_token(options, &credentials->token);
    if (!status && options->tls_dir)
        status = dtf_tls_load(options->tls_dir, &credentials->tls);
    if (status)
        dtf_credentials_free(credentials);
    return status;
}

void dtf_credentials_free(dtf_credentials *credentials) {
    free(credentials->token);
    dtf_tls_free(credentials->tls);
    *credentials = (dtf_credentials){0};
}

bool dtf_credentials_have_site_tls(const dtf_credentials *credentials) {
    return credentials->tls;
}

dtf_status dtf_token_refused(const char *peer) {
    return dtf_fail(
        DTF_DENIED,
        "%s refused the token, or has another: every program of a cluster needs the same one, from --token-file, "
        "DTF_TOKEN, or else the file ~/.config/dtf/token (under $XDG_CONFIG_HOME if that is set)",
        peer);
}
