/* DRY ("don't repeat yourself"): a penalty on each token that would lengthen a repeat of earlier text, growing with the
 * repeat's length. It depends only on the settings and the history. */
#pragma once

#include "backend/pick.h"
#include "tokenizer/tokenizer.h"

/* A token that follows a repeat of n tokens loses multiplier * base ^ (n - allowed_length). */
typedef struct {
    float multiplier, base;
    uint32_t allowed_length;
    uint32_t last_n;           /* how much of the history counts, prompt included */
    const pl_string *breakers; /* a repeat never reaches back across one of these texts; none is empty */
    size_t breaker_count;
} dry_settings;

static inline bool dry_is_on(const dry_settings *settings) {
    return settings->multiplier != 0 && settings->last_n;
}

/* For histories of up to `longest` tokens. Copies the settings; the tokenizer must outlive it. NULL when out of memory.
 * It holds scratch memory, so one thread at a time may use it. */
dry_penalty *dry_create(const dry_settings *settings, const tokenizer *t, uint32_t longest);
void dry_destroy(dry_penalty *d); /* NULL is allowed */

/* Calls `visit` for each earlier place where the end of the history has occurred for at least the allowed length, with
 * the token that followed there. */
void dry_find_repeats(dry_penalty *d, const sample_history *history,
                      void (*visit)(void *user, pl_token next, uint32_t length), void *user);

/* What `next` loses if the longest repeat that it follows has `length` tokens. Finite, and 0 if it holds a breaker. */
float dry_penalty_of(const dry_penalty *d, pl_token next, uint32_t length);
