/* Turns a workload into token ids, with a running server's template and tokenizer. */
#pragma once

#include "bench/client.h"
#include "bench/plan.h"

/* Gives an array of arrays of ids, one for each request of a repetition; the caller json_decref's it. Without
 * `has_template`, a conversation is sent as its bare texts. */
pl_status prompts_make(const http_client *client, const bench_plan *plan, const workload *work, bool has_template,
                       json_t **out, pl_error *error);
