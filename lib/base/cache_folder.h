// Where a host keeps what it could work out again.
#pragma once

// `given`, else $DTF_CACHE_DIR, else $XDG_CACHE_HOME/dtf, else ~/.cache/dtf, to free(). NULL if there is no home.
char *dtf_cache_folder(const char *given);
