/* Follows a grammar token by token for one reply, and gives the mask of the tokens that may come next. Only one thread
 * at a time may use a matcher.
 *
 * Where the grammar allows only one text, its tokens are *forced*. They are the tokens that the tokenizer gives that
 * text, without the last ones if a longer token could take their place. What is forced or allowed depends only on the
 * tokens so far. */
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

/* Returns the token that must come next, or TOKEN_NONE if there is a choice. */
pl_token matcher_forced(const matcher *m, const matcher_cursor *at);

/* Call this where no token is forced. *mask gets a bit for each token that may come next, lowest id first, or NULL if
 * every token may. It is valid until the next call. */
pl_status matcher_mask(matcher *m, const matcher_cursor *at, const uint32_t **mask, pl_error *error);

/* Moves the cursor past a token. Returns false, and changes nothing, if the token may not come next. Nothing may follow
 * an end token. */
bool matcher_advance(matcher *m, matcher_cursor *at, pl_token token);

static inline bool matcher_has_ended(const matcher_cursor *at) {
    return !at->state;
}

/* Returns the automaton (machine.h), for stepping byte by byte from a cursor's state. It is given fuel for one call. */
struct machine *matcher_machine(matcher *m);

/* Fails if the matcher can no longer be trusted, because it ran out of memory or the grammar is too ambiguous. */
pl_status matcher_check(const matcher *m, pl_error *error);

/* Frees old states if there are too many, which bounds the matcher's memory. Every other cursor becomes invalid. */
void matcher_tidy(matcher *m, matcher_cursor *at);

/* Returns its size in bytes, not counting the grammar. */
size_t matcher_memory(const matcher *m);

/* Returns the work done since the last call. The unit is a thousandth of the most that one mask may take, and that is
 * about a tenth of a second. */
uint32_t matcher_take_work(matcher *m);
