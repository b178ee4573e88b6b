// Answers the shells' completion scripts (contrib/completions) from the tables that also write --help.
#pragma once

#include "base/text.h"
#include "flags.h"

// `words` are the command's arguments up to the cursor, the last being the one to complete; `flags` has no groups.
// The answer's first line says what belongs there: "words", "files", "graphs" or "folders". After "words" come the
// candidates, one a line, each with a tab and a description if it has one. For --flag=VALUE they are values alone.
void dtf_complete(const dtf_command *command, const dtf_flag *flags, size_t flag_count, char *const *words, int count,
                  dtf_text *answer);
