/* Turns one word into tokens by byte-pair merging, in O(n log n). */
#pragma once

#include "tokenizer/internal.h"

typedef struct bpe_symbol bpe_symbol;

/* The most bytes or characters that are merged as one word. Each takes some 40 bytes of working memory. */
enum { BPE_MAX_SYMBOLS = 4 << 20 };

/* One thread's working memory. Set `tokenizer` and zero the rest. */
typedef struct {
    const tokenizer *tokenizer;
    pl_token *tokens; /* the output so far */
    size_t count, capacity;

    bpe_symbol *symbols;
    size_t symbol_count, symbol_capacity;
    uint64_t *queue; /* a binary heap of rank << 32 | position */
    size_t queued, queue_capacity;
    buf spelling;
    bool failed; /* memory ran out */
    bool word_too_long;
} bpe_run;

/* Both append to `tokens`. */
void bpe_add_token(bpe_run *run, pl_token token);
void bpe_add_word(bpe_run *run, pl_string word);

void bpe_run_free(bpe_run *run);
