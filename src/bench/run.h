/* Runs a benchmark's plan. It takes the lock, and then in each round starts a fresh server for each configuration. Only
 * the main thread may call it. */
#pragma once

#include "bench/measure.h"

/* Stops at the first failure or signal (see interrupt_catch), which it also writes to results->outcome. No server is
 * left running, and what was measured until then stays in the results. */
pl_status bench_run(bench_results *results, const bench_observer *observer, pl_error *error);
