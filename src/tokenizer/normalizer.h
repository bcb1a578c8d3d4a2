/* Rewrites text before it is split, keeping track of which bytes came from a user. */
#pragma once

#include "tokenizer/pattern.h"

enum { NORMALIZER_MAX_STEPS = 8 };

typedef enum { NORMALIZE_UNICODE, NORMALIZE_PREPEND, NORMALIZE_REPLACE } normalize_kind;

typedef struct {
    normalize_kind kind;
    bool compose, compatibility; /* the C and the K of NFKC */
    pattern pattern;             /* what to replace */
    buf content;                 /* what to prepend, or to replace it with */
} normalize_step;

typedef struct {
    normalize_step steps[NORMALIZER_MAX_STEPS];
    size_t count;
} normalizer;

void normalizer_free(normalizer *n);

typedef struct {
    buf text, from_user;
} rewritten_text;

/* One thread's working memory. Start from {0}. */
typedef struct {
    rewritten_text results[2];
    pattern_scratch search;
    int32_t *codes;
    uint64_t *marks;
    size_t code_capacity, mark_capacity;
} normalizer_scratch;

void normalizer_scratch_free(normalizer_scratch *scratch);

/* Replaces *text with its normal form, which lasts until the scratch is next used. */
pl_status normalizer_apply(const normalizer *n, normalizer_scratch *scratch, segment *text, pl_error *error);
