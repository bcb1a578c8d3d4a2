/* Two containers of 32-bit words: `words` is a growing list, and an `interner` gives equal lists the same id. Start
 * both from {0}. After a failed allocation `failed` stays set, so it is enough to check once, at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t *at;
    size_t count, capacity;
    bool failed;
} words;

void words_push(words *w, uint32_t word);
void words_append(words *w, const uint32_t *list, size_t count);
void words_free(words *w);

/* These use a list as a map from indices. An entry that was never set is 0. */
void words_set(words *w, size_t index, uint32_t word);
static inline uint32_t words_get(const words *w, size_t index) {
    return index < w->count ? w->at[index] : 0;
}

/* Ids count up from 0 in the order that lists are first seen. */
typedef struct {
    words text, ends;
    uint32_t *slots; /* id + 1, or 0 */
    size_t slot_count;
    bool failed;
} interner;

/* Returns the list's id, or 0 on failure. `list` must not point into the table. */
uint32_t intern(interner *t, const uint32_t *list, size_t count);
void interner_free(interner *t);

static inline uint32_t interner_count(const interner *t) {
    return (uint32_t)t->ends.count;
}

/* Returns the list that has this id. It is valid until the next call of intern. */
static inline const uint32_t *interned(const interner *t, uint32_t id) {
    return t->text.at + (id ? t->ends.at[id - 1] : 0);
}

static inline uint32_t interned_length(const interner *t, uint32_t id) {
    return t->ends.at[id] - (id ? t->ends.at[id - 1] : 0);
}
