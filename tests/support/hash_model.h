/* A runner for tests. Each position's state is a running hash of the tokens, kept in its page, and a row's logits come
 * from the state of every position up to it. So a wrong page, copy or cache hit changes the output. */
#pragma once

#include "runner/runner.h"

enum { HASH_LAYERS = 4, HASH_WIDTH = 2 }; /* a tap yields its layer and the row's token */

/* Blocks of each group, or 0 for none. Groups do not change the logits, unless they are misused: the running hash is
 * then taken from the recurrent state, and the positions in a row's window are also read from the windowed blocks. */
typedef struct {
    uint32_t window, windows, states;
} hash_groups;

typedef struct {
    runner base;
    uint64_t *states; /* [page][PAGE_TOKENS] */
    uint64_t *blocks[GROUP_COUNT];
    pl_token *last_tokens; /* of the last pass, for keep_rows */
    float *logits, *context;
    uint64_t rows_computed;

    /* Optional; set them before the first pass. */
    const pl_token *script; /* the likeliest tokens by far at positions script_start and on */
    uint32_t script_start, script_length;
    pl_token nan_token, failing_token; /* -1, or a token that gives NaN logits, and one that fails its whole pass */
    void (*before_pass)(void *user, const batch *rows);
    void *user;
} hash_model;

/* A pass that breaks the runner's contract fails. Destroy it through `base`. */
hash_model *hash_model_create(uint32_t vocab_size, uint32_t page_count, uint32_t max_rows, uint32_t max_logit_rows);
void hash_model_add_groups(hash_model *m, hash_groups groups);

/* The logits after `tokens`, without pages or a script. */
void hash_model_expected(const pl_token *tokens, uint32_t count, uint32_t vocab_size, float *logits);
