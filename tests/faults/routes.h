/* One request in each of the server's dialects, from its parsed body to the text of its reply. */
#pragma once

#include "workload.h"

enum { ROUTE_COUNT = 5 };

/* `out->said` lacks the ids, times and counts that differ from run to run. */
void routes_answer(pl_engine *engine, size_t index, outcome *out);
