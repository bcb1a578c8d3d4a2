/* Tokens and merges in compact hash tables. Start from {0}; once filled, any thread may read it. */
#pragma once

#include "tokenizer/types.h"

enum { VOCAB_ID_BITS = 22, VOCAB_MAX_SIZE = (1 << VOCAB_ID_BITS) - 1, VOCAB_MAX_SPELLING = 16384 };

/* The numbers are those of GGUF's tokenizer.ggml.token_type. */
typedef enum {
    KIND_NORMAL = 1,
    KIND_UNKNOWN = 2,
    KIND_CONTROL = 3,
    KIND_ADDED = 4,
    KIND_UNUSED = 5,
    KIND_BYTE = 6,
} token_kind;

/* A token's spelling is how a file writes it ("Ġthe", "▁the", "<0x0A>"); its bytes are the text that it stands for. */
typedef struct {
    uint32_t spelling_at, bytes_at;
    uint16_t spelling_length, bytes_length;
    uint8_t kind;
} vocab_entry;

typedef struct {
    pl_token left, right, result;
} vocab_merge;

/* Open addressing. A slot is 0, or some bits of the key's hash above the value plus one. */
typedef struct {
    uint32_t *slots;
    size_t mask;
} vocab_index;

typedef struct {
    vocab_entry *entries;
    size_t size, capacity;
    buf spellings, bytes;
    vocab_index by_spelling;

    vocab_merge *merges; /* the first applies first */
    size_t merge_count, merge_capacity;
    vocab_index by_pair;

    buf joined; /* scratch for vocab_add_merge */
} vocab;

void vocab_free(vocab *v);

/* Makes room for ids below `size`, which spares the table from growing step by step. */
pl_status vocab_reserve(vocab *v, size_t size, pl_error *error);

/* Fills an id that is still unused. Ids that are skipped stay unused. */
pl_status vocab_add(vocab *v, int64_t id, pl_string spelling, token_kind kind, pl_error *error);

/* Add merges after every token has its kind, then index them once. A line is "left right". */
pl_status vocab_add_merge(vocab *v, pl_string left, pl_string right, pl_error *error);
pl_status vocab_add_merge_line(vocab *v, pl_string line, pl_error *error);
pl_status vocab_index_merges(vocab *v, pl_error *error);

pl_token vocab_find(const vocab *v, const char *spelling, size_t length);
const vocab_merge *vocab_find_merge(const vocab *v, pl_token left, pl_token right);

static inline pl_string vocab_spelling(const vocab *v, pl_token id) {
    return (pl_string){buf_text(&v->spellings) + v->entries[id].spelling_at, v->entries[id].spelling_length};
}

static inline bool vocab_is_control(const vocab *v, pl_token id) {
    return v->entries[id].kind == KIND_CONTROL || v->entries[id].kind == KIND_UNKNOWN;
}

/* As vocab_find, for what ordinary text may turn into: never a control token. */
static inline pl_token vocab_find_plain(const vocab *v, const char *spelling, size_t length) {
    pl_token id = vocab_find(v, spelling, length);
    return id != TOKEN_NONE && vocab_is_control(v, id) ? TOKEN_NONE : id;
}
