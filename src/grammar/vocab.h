/* Arranges a vocabulary so that token masks are quick to compute. Most tokens are *plain*: a few whole characters that
 * need no escape in any kind of quotes. Inside a string, a plain token is allowed by its length alone, so only the
 * others need a walk through a trie. */
#pragma once

#include <pthread.h>

#include "grammar/grammar.h"
#include "grammar/intern.h"

enum { MAX_PLAIN_CHARACTERS = 32, MASK_BITS = 32 };

/* A trie is an array of nodes in preorder. Tokens that have the same bytes are siblings. */
typedef struct {
    pl_token token; /* that ends here, or TOKEN_NONE */
    uint32_t skip;  /* the first node past this one's descendants */
    uint32_t depth : 24, byte : 8;
} trie_node;

typedef struct {
    trie_node *nodes;
    uint32_t count;
} trie;

struct grammar_vocab {
    const tokenizer *tokenizer;
    uint32_t size, mask_words;
    words ends;   /* the end tokens; the first is the one that is forced */
    words silent; /* the other control tokens, and ids without text */

    /* The rest is built when the first grammar is compiled, so that a model that is never given one does not pay for
     * it. */
    pthread_mutex_t lock;
    bool indexed;
    trie plain, other;
    uint32_t longest;      /* in bytes */
    uint32_t *plain_masks; /* masks of the plain tokens of at most 1, 2, ... characters */
};

pl_status vocab_index(grammar_vocab *v, pl_error *error);

bool vocab_is_end(const grammar_vocab *v, pl_token token);
bool vocab_is_silent(const grammar_vocab *v, pl_token token);

/* The longest control token that `text` starts with, or TOKEN_NONE. */
pl_token vocab_control_at(const grammar_vocab *v, pl_string text);

/* Appends the tokens that the tokenizer gives `text` in the middle of a reply. Appends none if they would not spell
 * exactly that text. A failure sets out->failed. */
void vocab_encode(const grammar_vocab *v, pl_string text, words *out);

static inline void mask_set(uint32_t *mask, uint32_t token) {
    mask[token / MASK_BITS] |= 1u << token % MASK_BITS;
}
