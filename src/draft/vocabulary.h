/* Trims the vocabulary that a drafter chooses from, for one sequence, to the frequent tokens and those of the
 * sequence's own text. A tokenizer numbers its tokens roughly by frequency, so the frequent ones are the first. */
#pragma once

#include "backend/shortlist.h"
#include "paceline/paceline.h"

/* Start from {0}. */
typedef struct {
    token_shortlist list;
    uint32_t tokens_seen;
    float miss_rate; /* the share of the latest tokens that were not on the list when they came */
} draft_vocabulary;

/* The shortlist for what follows the first `count` of the sequence's tokens, which never change. NULL means the whole
 * vocabulary: either that is small, or the text is in a language whose tokens come late in it.
 *
 * It reveals the text, so a pass may use it only if all its logit rows are this sequence's. */
const token_shortlist *vocabulary_trim(draft_vocabulary *v, uint32_t vocab_size, const pl_token *tokens,
                                       uint32_t count);
