/* A *shortlist* is the part of the vocabulary whose logits a drafter wants. It saves reading the rest of the output
 * head, which is much of a small model and most of a draft head's step. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Tokens are listed in blocks, which hold whole groups of a packed matrix on every instruction set. */
enum { SHORTLIST_BLOCK = 32, SHORTLIST_MAX_VOCAB = 1 << 19 };

/* What a token off the list may get. It is finite, so that a cap or a gain treats it as any other logit. */
#define SHORTLIST_NO_LOGIT (-1e9f)

typedef struct {
    uint64_t blocks[SHORTLIST_MAX_VOCAB / SHORTLIST_BLOCK / 64]; /* a bit for each */
} token_shortlist;

static inline bool shortlist_has(const token_shortlist *list, uint32_t token) {
    return list->blocks[token / SHORTLIST_BLOCK / 64] >> token / SHORTLIST_BLOCK % 64 & 1;
}

static inline void shortlist_add(token_shortlist *list, uint32_t token) {
    list->blocks[token / SHORTLIST_BLOCK / 64] |= (uint64_t)1 << token / SHORTLIST_BLOCK % 64;
}
