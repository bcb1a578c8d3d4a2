/* The pre-tokenizer: cuts normalized text into the words that BPE works on, one at a time. */
#pragma once

#include "tokenizer/pattern.h"

enum { SPLITTER_MAX_STEPS = 16 };

/* What becomes of a pattern's matches. */
typedef enum { SPLIT_ISOLATED, SPLIT_REMOVED, SPLIT_WITH_PREVIOUS, SPLIT_WITH_NEXT, SPLIT_CONTIGUOUS } split_behavior;

/* Which pieces get a space before them, unless they have one. */
typedef enum { PREFIX_NEVER, PREFIX_FIRST, PREFIX_ALWAYS } prefix_scheme;

typedef enum {
    STEP_SPLIT,
    STEP_MARK_SPACES, /* writes SPACE_MARK for spaces, and for the prefix */
    STEP_PREFIX_SPACE,
} split_step_kind;

typedef struct {
    split_step_kind kind;
    pattern pattern;
    split_behavior behavior;
    bool invert;
    prefix_scheme prefix;
} split_step;

/* Each step works on the pieces that the one before it gives. */
typedef struct {
    split_step steps[SPLITTER_MAX_STEPS];
    size_t count;
} splitter;

void splitter_free(splitter *s);

/* One thread's use of a splitter. Set the first three fields and zero the rest. */
typedef struct {
    const splitter *splitter;
    pl_status (*on_word)(void *user, pl_string word, pl_error *error); /* a failure ends the run */
    void *user;
    buf rewritten[SPLITTER_MAX_STEPS];
    pattern_scratch search;
} splitter_run;

pl_status splitter_split(splitter_run *run, segment text, pl_error *error);
void splitter_run_free(splitter_run *run);
