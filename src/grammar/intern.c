#include "grammar/intern.h"

#include <string.h>
#include <xxhash.h>

#include "base/mem.h"

enum { FIRST_SLOTS = 64 };

static bool make_room(words *w, size_t count) {
    if (count > w->capacity && !mem_reserve(&w->at, &w->capacity, count, sizeof *w->at)) w->failed = true;
    return !w->failed;
}

void words_push(words *w, uint32_t word) {
    if (make_room(w, w->count + 1)) w->at[w->count++] = word;
}

void words_append(words *w, const uint32_t *list, size_t count) {
    if (!count || !make_room(w, w->count + count)) return;
    memcpy(w->at + w->count, list, count * sizeof *list);
    w->count += count;
}

void words_set(words *w, size_t index, uint32_t word) {
    while (w->count <= index && !w->failed) words_push(w, 0);
    if (index < w->count) w->at[index] = word;
}

void words_free(words *w) {
    mem_free(w->at);
    *w = (words){0};
}

static uint32_t *slot_of(const interner *t, const uint32_t *list, size_t count) {
    size_t bytes = count * sizeof *list;
    for (size_t at = XXH3_64bits(list, bytes);; at++) {
        uint32_t *slot = &t->slots[at & (t->slot_count - 1)];
        if (!*slot) return slot;
        if (interned_length(t, *slot - 1) == count && (!count || memcmp(interned(t, *slot - 1), list, bytes) == 0))
            return slot;
    }
}

static bool grow_slots(interner *t) {
    size_t count = MAX(t->slot_count * 2, FIRST_SLOTS);
    uint32_t *slots = mem_zalloc(count, sizeof *slots);
    if (!slots) return false;
    mem_free(t->slots);
    t->slots = slots;
    t->slot_count = count;
    for (uint32_t id = 0; id < interner_count(t); id++) *slot_of(t, interned(t, id), interned_length(t, id)) = id + 1;
    return true;
}

uint32_t intern(interner *t, const uint32_t *list, size_t count) {
    t->failed = t->failed || (t->ends.count * 2 >= t->slot_count && !grow_slots(t));
    if (t->failed) return 0;
    uint32_t *slot = slot_of(t, list, count);
    if (*slot) return *slot - 1;
    t->failed = !make_room(&t->text, t->text.count + count + 1) || !make_room(&t->ends, t->ends.count + 1);
    if (t->failed) return 0;
    words_append(&t->text, list, count);
    words_push(&t->ends, (uint32_t)t->text.count);
    *slot = interner_count(t);
    return *slot - 1;
}

void interner_free(interner *t) {
    words_free(&t->text);
    words_free(&t->ends);
    mem_free(t->slots);
    *t = (interner){0};
}
