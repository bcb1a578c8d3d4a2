/* Finds added tokens, which match by their spelling before the text is split. Start from {0}; once filled, any thread
 * may search. */
#pragma once

#include "tokenizer/text.h"
#include "tokenizer/types.h"

typedef struct {
    pl_token id;
    bool control;
    bool lstrip, rstrip; /* takes the white space before it, or after it */
    bool single_word;    /* does not match next to a letter or a digit */
} added_token;

typedef struct {
    uint32_t child, sibling; /* 0 for none */
    added_token token;       /* the one that ends here, or TOKEN_NONE */
    char byte;
} added_node;

/* A trie. */
typedef struct {
    uint32_t roots[256];
    added_node *nodes;
    size_t count, capacity;
    bool has_control, strips_space;
} added_set;

pl_status added_insert(added_set *set, pl_string spelling, added_token token, pl_error *error);
void added_free(added_set *set);

/* A walk over the added tokens in a text: the leftmost first, and of those the longest. Set the first three fields. */
typedef struct {
    const added_set *set;
    segment text;
    bool allow_control; /* never where a user wrote any of it */
    size_t at;
    pl_token id;
    text_range match; /* with the white space that it takes */
} added_search;

bool added_next(added_search *search);
