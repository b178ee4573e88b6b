// A task's answers to the questions about a Table that protocol/access.h lists.
#pragma once

#include "keyed/table.h"
#include "protocol/access.h"

DTF_MUST_USE dtf_status dtf_table_answer(dtf_keyed *table, dtf_access_request *request);
