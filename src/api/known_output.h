/* What a request says about its reply in advance: a grammar that the reply must match, and a prediction of its text.
 * These functions run on the submitting thread. */
#pragma once

#include "api/prompt.h"

typedef struct {
    grammar *grammar; /* NULL when the reply is free */
    pl_token *prediction;
    size_t prediction_count;
} known_output;

/* A sibling or a peer takes `inherited`, the grammar of its original. Call known_output_free after a failure too. */
pl_status known_output_make(const pl_engine *engine, const pl_request_options *options, const prompt *p,
                            grammar *inherited, known_output *out, pl_error *error);
void known_output_free(known_output *known);
