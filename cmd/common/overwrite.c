#include "overwrite.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "checkpoint/place.h"

// Such as /dev/null, which any number of flags may share.
static bool is_device(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISCHR(facts.st_mode);
}

dtf_status dtf_output_spares(dtf_output_file output, const char *other, const char *role) {
    if (!other || !dtf_same_file(output.path, other) || is_device(other))
        return DTF_OK;
    DTF_AUTO_FREE char *alias = strcmp(output.path, other) == 0 ? dtf_strdup("") : dtf_format(" (%s)", other);
    return dtf_invalid("%s %s would replace %s%s; give it another name", output.flag, output.path, role, alias);
}

static dtf_status spare_credentials(dtf_output_file output, const dtf_credential_options *access) {
    DTF_AUTO_FREE char *usual_token = dtf_config_path("token");
    DTF_TRY(dtf_output_spares(output, usual_token, "the token's file"));
    DTF_TRY(dtf_output_spares(output, access->token_file, "the token's file"));
    static const char *const tls_names[] = {"ca.crt", "tls.crt", "tls.key"};
    for (size_t i = 0; access->tls_dir && i < DTF_COUNT(tls_names); i++) {
        DTF_AUTO_FREE char *path = dtf_path_join(access->tls_dir, tls_names[i]);
        DTF_TRY(dtf_output_spares(output, path, "a file of --tls"));
    }
    return DTF_OK;
}

dtf_status dtf_output_check(dtf_output_file output, const dtf_credential_options *access) {
    DTF_AUTO_FREE char *checkpoint = dtf_checkpoint_around(output.path);
    if (checkpoint)
        return dtf_invalid("%s %s would change the checkpoint %s; write it elsewhere", output.flag, output.path,
                           checkpoint);
    if (dtf_checkpoint_reserves(NULL, output.path))
        return dtf_invalid("%s %s would take a name that its folder needs for checkpoints; give it another",
                           output.flag, output.path);
    return spare_credentials(output, access);
}
