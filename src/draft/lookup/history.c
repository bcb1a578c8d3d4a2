/* A ring of tokens with hash chains over its n-grams. */
#include "draft/lookup/history.h"

#include "base/mem.h"
#include "base/mix.h"

enum { TOKENS_PER_BUCKET = 2 };

bool history_alloc(history *h, uint32_t tokens, bool has_owners) {
    uint32_t capacity = 256;
    while (capacity < tokens + HISTORY_UNDO) capacity *= 2;
    *h = (history){.capacity = capacity, .buckets = capacity / TOKENS_PER_BUCKET};
    h->ring = mem_alloc(capacity, sizeof *h->ring);
    h->heads = mem_zalloc(h->buckets, HISTORY_ORDERS * sizeof *h->heads);
    if (has_owners) h->owners = mem_alloc(capacity, sizeof *h->owners);
    if (h->ring && h->heads && (h->owners || !has_owners)) return true;
    history_free(h);
    return false;
}

void history_free(history *h) {
    mem_free(h->ring);
    mem_free(h->heads);
    mem_free(h->owners);
    *h = (history){0};
}

/* The oldest entries of a full ring do not count: pushes that were taken back may have overwritten them. */
static uint32_t held(const history *h) {
    return (uint32_t)MIN(h->count, h->capacity - HISTORY_UNDO);
}

static uint32_t slot(const history *h, uint32_t age) {
    return (uint32_t)(h->count - 1 - age) & (h->capacity - 1);
}

/* Positions count from 1 and wrap. A stale one is harmless, because every match is checked against the tokens. */
static uint32_t age_of(const history *h, uint32_t position) {
    return (uint32_t)h->count - position;
}

pl_token history_token(const history *h, uint32_t age) {
    return age < held(h) ? h->ring[slot(h, age)].token : HISTORY_BREAK;
}

/* Finds the hash chains of `h` for the last 1, 2, 4 and 8 tokens of `text`. */
static void find_heads(const history *h, uint64_t owner, const history *text, uint32_t *heads[HISTORY_ORDERS]) {
    uint64_t hash = owner;
    for (uint32_t order = 0, age = 0; order < HISTORY_ORDERS; order++) {
        for (; age < 1u << order; age++) hash = hash * 0x100000001B3u + (uint32_t)history_token(text, age);
        heads[order] = &h->heads[order * h->buckets + (mix_bits(hash) & (h->buckets - 1))];
    }
}

void history_push(history *h, uint64_t owner, pl_token token) {
    h->count++;
    history_entry *entry = &h->ring[slot(h, 0)];
    entry->token = token;
    if (h->owners) h->owners[slot(h, 0)] = owner;
    uint32_t *heads[HISTORY_ORDERS];
    find_heads(h, h->owners ? owner : 0, h, heads);
    for (uint32_t order = 0; order < HISTORY_ORDERS; order++) {
        entry->earlier[order] = *heads[order];
        *heads[order] = (uint32_t)h->count;
    }
}

void history_pop(history *h) {
    uint32_t *heads[HISTORY_ORDERS];
    find_heads(h, h->owners ? h->owners[slot(h, 0)] : 0, h, heads);
    for (uint32_t order = 0; order < HISTORY_ORDERS; order++) *heads[order] = h->ring[slot(h, 0)].earlier[order];
    h->count--;
}

static history_match measure(const history *h, uint32_t age, const history *text, uint32_t text_age) {
    history_match match = {.next = history_token(h, age - 1), .age = age};
    while (match.length < HISTORY_LONGEST) {
        pl_token token = history_token(h, age + match.length);
        if (token == HISTORY_BREAK || token != history_token(text, text_age + match.length)) break;
        match.length++;
    }
    return match;
}

uint32_t history_find(const history *h, uint64_t owner, const history *text, history_match *matches) {
    uint32_t *heads[HISTORY_ORDERS], count = 0, limit = UINT32_MAX;
    find_heads(h, h->owners ? owner : 0, text, heads);
    for (uint32_t order = HISTORY_ORDERS; order-- > 0; limit = 1u << order) {
        uint32_t age = age_of(h, *heads[order]);
        for (uint32_t tried = 0; tried < HISTORY_WALK && age < held(h); tried++) {
            if (!h->owners || h->owners[slot(h, age)] == owner) {
                /* A match as long as `limit` belongs to a higher order. */
                history_match match = measure(h, age, text, 0);
                if (match.next != HISTORY_BREAK && match.length >= 1u << order && match.length < limit)
                    matches[count++] = match;
            }
            uint32_t older = age_of(h, h->ring[slot(h, age)].earlier[order]);
            if (older <= age) break;
            age = older;
        }
    }
    return count;
}

history_match history_previous(const history *h, uint32_t age, uint32_t order) {
    if (age >= held(h)) return (history_match){0};
    uint32_t older = age_of(h, h->ring[slot(h, age)].earlier[order]);
    return older > age && older < held(h) ? measure(h, older, h, age) : (history_match){0};
}
