#include "tokenizer/vocab.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/mem.h"
#include "tokenizer/text.h"

#define MAX_SPELLING_BYTES ((size_t)1 << 30)

static uint32_t tag_of(uint64_t hash) {
    return (uint32_t)(hash >> 32) & ~(uint32_t)VOCAB_MAX_SIZE;
}

static uint32_t slot_of(uint64_t hash, size_t value) {
    return tag_of(hash) | (uint32_t)(value + 1);
}

/* -1 for an empty slot. */
static int32_t value_in(uint32_t slot) {
    return (int32_t)(slot & VOCAB_MAX_SIZE) - 1;
}

/* Replaces the index with an empty one that `count` keys fill at most half. */
static bool index_reset(vocab_index *index, size_t count) {
    size_t size = 16;
    while (size < 2 * count) size *= 2;
    uint32_t *slots = mem_zalloc(size, sizeof *slots);
    if (!slots) return false;
    mem_free(index->slots);
    *index = (vocab_index){slots, size - 1};
    return true;
}

/* The slot that holds the spelling, or the empty one where it belongs. */
static uint32_t *spelling_slot(const vocab *v, pl_string spelling, uint64_t hash) {
    for (size_t at = hash;; at++) {
        uint32_t *slot = &v->by_spelling.slots[at & v->by_spelling.mask];
        if (!*slot) return slot;
        if ((*slot ^ tag_of(hash)) <= VOCAB_MAX_SIZE && text_equals(vocab_spelling(v, value_in(*slot)), spelling))
            return slot;
    }
}

static void index_spelling(vocab *v, pl_token id) {
    if (v->entries[id].kind == KIND_UNUSED) return;
    pl_string spelling = vocab_spelling(v, id);
    uint64_t hash = XXH3_64bits(spelling.data, spelling.length);
    *spelling_slot(v, spelling, hash) = slot_of(hash, (size_t)id);
}

pl_token vocab_find(const vocab *v, const char *spelling, size_t length) {
    if (!v->by_spelling.slots || !length || length > VOCAB_MAX_SPELLING) return TOKEN_NONE;
    return value_in(*spelling_slot(v, (pl_string){spelling, length}, XXH3_64bits(spelling, length)));
}

pl_status vocab_reserve(vocab *v, size_t size, pl_error *error) {
    if (size > VOCAB_MAX_SIZE) return error_set(error, PL_ERR_FORMAT, "%zu tokens are too many", size);
    if (!mem_reserve(&v->entries, &v->capacity, size, sizeof *v->entries)) return error_no_memory(error);
    if (2 * size <= v->by_spelling.mask + 1) return PL_OK;
    if (!index_reset(&v->by_spelling, size)) return error_no_memory(error);
    for (size_t id = 0; id < v->size; id++) index_spelling(v, (pl_token)id);
    return PL_OK;
}

pl_status vocab_add(vocab *v, int64_t id, pl_string spelling, token_kind kind, pl_error *error) {
    if (id < 0 || id >= VOCAB_MAX_SIZE)
        return error_set(error, PL_ERR_FORMAT, "token id %lld is out of range", (long long)id);
    if (spelling.length > VOCAB_MAX_SPELLING || v->spellings.length > MAX_SPELLING_BYTES)
        return error_set(error, PL_ERR_FORMAT, "token %lld is too long", (long long)id);
    TRY(vocab_reserve(v, (size_t)id + 1, error));
    while (v->size <= (size_t)id) v->entries[v->size++] = (vocab_entry){.kind = KIND_UNUSED};
    if (v->entries[id].kind != KIND_UNUSED)
        return error_set(error, PL_ERR_FORMAT, "two tokens have the id %lld", (long long)id);

    size_t at = v->spellings.length;
    buf_append(&v->spellings, spelling.data, spelling.length);
    if (v->spellings.failed) return error_no_memory(error);
    v->entries[id] =
        (vocab_entry){.spelling_at = (uint32_t)at, .spelling_length = (uint16_t)spelling.length, .kind = (uint8_t)kind};
    index_spelling(v, (pl_token)id);
    return PL_OK;
}

/* Most files number tokens in the order of their merges, which spares a search. */
static pl_token find_result(const vocab *v, pl_string spelling) {
    pl_token next = v->merge_count ? v->merges[v->merge_count - 1].result + 1 : 0;
    if ((size_t)next < v->size && v->entries[next].kind == KIND_NORMAL &&
        text_equals(vocab_spelling(v, next), spelling))
        return next;
    return vocab_find(v, spelling.data, spelling.length);
}

pl_status vocab_add_merge(vocab *v, pl_string left, pl_string right, pl_error *error) {
    buf_truncate(&v->joined, 0);
    buf_append(&v->joined, left.data, left.length);
    buf_append(&v->joined, right.data, right.length);
    if (v->joined.failed) return error_no_memory(error);
    vocab_merge merge = {vocab_find(v, left.data, left.length), vocab_find(v, right.data, right.length),
                         find_result(v, text_of(&v->joined))};
    if (merge.left == TOKEN_NONE || merge.right == TOKEN_NONE || merge.result == TOKEN_NONE)
        return error_set(error, PL_ERR_FORMAT, "merge %zu needs a token that the vocabulary lacks", v->merge_count);
    /* Otherwise a user's text could reach a control token by merging. */
    if (vocab_is_control(v, merge.result)) return PL_OK;
    if (v->merge_count == VOCAB_MAX_SIZE) return error_set(error, PL_ERR_FORMAT, "there are too many merges");
    if (!mem_reserve(&v->merges, &v->merge_capacity, v->merge_count + 1, sizeof merge)) return error_no_memory(error);
    v->merges[v->merge_count++] = merge;
    return PL_OK;
}

pl_status vocab_add_merge_line(vocab *v, pl_string line, pl_error *error) {
    const char *space = line.length > 1 ? memchr(line.data + 1, ' ', line.length - 1) : NULL;
    if (!space) return error_set(error, PL_ERR_FORMAT, "merge %zu is not a pair of tokens", v->merge_count);
    size_t left = (size_t)(space - line.data);
    return vocab_add_merge(v, (pl_string){line.data, left}, (pl_string){space + 1, line.length - left - 1}, error);
}

static uint64_t pair_hash(pl_token left, pl_token right) {
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    return XXH3_64bits(&pair, sizeof pair);
}

static uint32_t *pair_slot(const vocab *v, pl_token left, pl_token right, uint64_t hash) {
    for (size_t at = hash;; at++) {
        uint32_t *slot = &v->by_pair.slots[at & v->by_pair.mask];
        if (!*slot) return slot;
        if ((*slot ^ tag_of(hash)) > VOCAB_MAX_SIZE) continue;
        const vocab_merge *merge = &v->merges[value_in(*slot)];
        if (merge->left == left && merge->right == right) return slot;
    }
}

pl_status vocab_index_merges(vocab *v, pl_error *error) {
    buf_free(&v->joined);
    if (!index_reset(&v->by_pair, v->merge_count)) return error_no_memory(error);
    for (size_t rank = 0; rank < v->merge_count; rank++) {
        const vocab_merge *merge = &v->merges[rank];
        uint64_t hash = pair_hash(merge->left, merge->right);
        *pair_slot(v, merge->left, merge->right, hash) = slot_of(hash, rank);
    }
    return PL_OK;
}

const vocab_merge *vocab_find_merge(const vocab *v, pl_token left, pl_token right) {
    uint32_t slot = *pair_slot(v, left, right, pair_hash(left, right));
    return slot ? &v->merges[value_in(slot)] : NULL;
}

void vocab_free(vocab *v) {
    mem_free(v->entries);
    buf_free(&v->spellings);
    buf_free(&v->bytes);
    mem_free(v->by_spelling.slots);
    mem_free(v->merges);
    mem_free(v->by_pair.slots);
    buf_free(&v->joined);
}
