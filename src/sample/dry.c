/* Finds the repeats at the end of a history, and works out the DRY penalty for each token that would lengthen one. */
#include "sample/dry.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/text.h"
#include "options/request.h"

/* This acts as a ban. It is finite, so that a token can still be chosen if all that a grammar allows are penalized. */
static const double LARGEST_PENALTY = 1e30;

struct dry_penalty {
    dry_settings settings; /* its breakers are those below, in rising order */
    const tokenizer *tokenizer;
    pl_string breakers[DRY_MAX_BREAKERS];
    char breaker_bytes[DRY_MAX_BREAKERS][DRY_MAX_BREAKER_BYTES];
    uint32_t *lengths; /* scratch, by distance: for how many tokens the history's end agrees with that far back */
};

static int by_bytes(const void *a, const void *b) {
    return text_compare(*(const pl_string *)a, *(const pl_string *)b);
}

dry_penalty *dry_create(const dry_settings *settings, const tokenizer *t, uint32_t longest) {
    dry_penalty *d = mem_alloc(1, sizeof *d);
    if (!d) return NULL;
    *d = (dry_penalty){.settings = *settings, .tokenizer = t};
    d->settings.last_n = MIN(settings->last_n, longest);
    d->settings.breakers = d->breakers;
    for (size_t i = 0; i < settings->breaker_count; i++) {
        pl_string given = settings->breakers[i];
        d->breakers[i] = (pl_string){memcpy(d->breaker_bytes[i], given.data, given.length), given.length};
    }
    qsort(d->breakers, settings->breaker_count, sizeof *d->breakers, by_bytes);
    d->lengths = mem_alloc(d->settings.last_n, sizeof *d->lengths);
    if (d->lengths) return d;
    mem_free(d);
    return NULL;
}

void dry_destroy(dry_penalty *d) {
    if (d) mem_free(d->lengths);
    mem_free(d);
}

/* ---- Breakers ---- */

/* How many of the tokens the longest breaker that starts at byte `at` of the first one touches, or 0. The breakers are
 * sorted, so those that still match are a run of them, which each byte narrows. */
static uint32_t span_from(const dry_penalty *d, const pl_token *tokens, uint32_t count, size_t at) {
    const pl_string *first = d->breakers, *end = first + d->settings.breaker_count;
    uint32_t span = 0;
    size_t matched = 0;
    for (uint32_t i = 0; i < MIN(count, DRY_MAX_BREAKER_BYTES); i++, at = 0)
        for (pl_string bytes = tokenizer_token_bytes(d->tokenizer, tokens[i]); at < bytes.length; at++) {
            uint8_t byte = (uint8_t)bytes.data[at];
            while (first < end && (first->length == matched || (uint8_t)first->data[matched] < byte)) first++;
            while (first < end && (uint8_t)end[-1].data[matched] > byte) end--;
            if (first == end) return span;
            if (first->length == ++matched) span = i + 1;
        }
    return span;
}

/* The same for a breaker that starts anywhere in the first token. */
static uint32_t breaker_span(const dry_penalty *d, const pl_token *tokens, uint32_t count) {
    uint32_t span = 0;
    for (size_t at = 0, length = tokenizer_token_bytes(d->tokenizer, *tokens).length; at < length; at++) {
        uint32_t from_here = span_from(d, tokens, count, at);
        span = MAX(span, from_here);
    }
    return span;
}

static uint32_t tokens_since_breaker(const dry_penalty *d, const pl_token *end, uint32_t count) {
    for (uint32_t back = 1; back <= count && d->settings.breaker_count; back++) {
        uint32_t span = breaker_span(d, end - back, back);
        if (span) return back - span;
    }
    return count;
}

/* ---- Repeats ---- */

/* The Z algorithm, read backwards. The match at distance `best` reaches the furthest back so far, to `reach`, and a
 * distance inside it starts from what is known of the same place in the history's end. That makes the work linear. */
void dry_find_repeats(dry_penalty *d, const sample_history *history,
                      void (*visit)(void *user, pl_token next, uint32_t length), void *user) {
    const pl_token *end = history->tokens + history->count;
    uint32_t count = MIN(history->count, d->settings.last_n), longest = tokens_since_breaker(d, end, count);
    if (longest < d->settings.allowed_length) return;
    for (uint32_t distance = 1, best = 0, reach = 0; distance < count; distance++) {
        uint32_t length = distance < reach ? MIN(d->lengths[distance - best], reach - distance) : 0;
        while (distance + length < count && *(end - 1 - length) == *(end - 1 - length - distance)) length++;
        d->lengths[distance] = length;
        if (distance + length > reach) {
            best = distance;
            reach = distance + length;
        }
        if (length >= d->settings.allowed_length) visit(user, *(end - distance), MIN(length, longest));
    }
}

/* The power is taken by squaring, since products have the same bits on every machine and pow() does not. */
float dry_penalty_of(const dry_penalty *d, pl_token next, uint32_t length) {
    if (breaker_span(d, &next, 1)) return 0;
    double penalty = d->settings.multiplier, factor = d->settings.base;
    for (uint32_t exponent = length - d->settings.allowed_length; exponent; exponent /= 2) {
        if (exponent % 2) penalty *= factor;
        factor *= factor;
    }
    return (float)MIN(penalty, LARGEST_PENALTY);
}
