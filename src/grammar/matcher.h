/* Follows a grammar token by token for one reply. One thread at a time may use a matcher.
 *
 * Where the grammar leaves one way to go on, the tokens are forced: they are the tokenizer's own for that text, less
 * the last ones if a longer token could take their place. What is forced or allowed depends only on the tokens so far.
 */
#pragma once

#include "grammar/grammar.h"

typedef struct matcher matcher;

/* A place in the reply. Copy it to look ahead. */
typedef struct {
    uint32_t state;
    uint32_t token_count;
    uint32_t forced_at, forced_end;
} matcher_cursor;

/* Retains the grammar, and sets `*start`. */
pl_status matcher_create(grammar *g, matcher **out, matcher_cursor *start, pl_error *error);
void matcher_destroy(matcher *m);

/* The token that must come next, or TOKEN_NONE if there is a choice. */
pl_token matcher_forced(const matcher *m, const matcher_cursor *at);

/* Where there is a choice: a bit for each token that may come next, lowest first, or NULL if every token may. It is
 * valid until the next call. */
pl_status matcher_mask(matcher *m, const matcher_cursor *at, const uint32_t **mask, pl_error *error);

/* False, with no change, if the token may not come next. Nothing may follow an end token. */
bool matcher_advance(matcher *m, matcher_cursor *at, pl_token token);

static inline bool matcher_has_ended(const matcher_cursor *at) {
    return !at->state;
}

/* For a look at single bytes from a cursor's state (machine.h). It has fuel for one call's work. */
struct machine *matcher_machine(matcher *m);

/* Why the matcher can no longer be trusted, if so: it is out of memory, or the grammar is too ambiguous. */
pl_status matcher_check(const matcher *m, pl_error *error);

/* Bounds the matcher's memory. Every other cursor becomes invalid. */
void matcher_tidy(matcher *m, matcher_cursor *at);

/* In bytes, without the grammar. */
size_t matcher_memory(const matcher *m);

/* The work done since the last call, in thousandths of the most that one mask may take: about a tenth of a second. */
uint32_t matcher_take_work(matcher *m);
