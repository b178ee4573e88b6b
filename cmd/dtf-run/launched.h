// --cluster: this process is one of the copies that a launcher started.
#pragma once

#include "session.h"

// Takes the copy's role, and returns the exit code.
int run_launched(run_session *session);
