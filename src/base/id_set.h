/* A set of CPUs or of memory nodes, by the system's numbers for them, in the layout that its calls take. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { ID_SET_SIZE = 8192, ID_SET_WORD_BITS = 8 * sizeof(unsigned long) }; /* Linux allows no more CPUs */

typedef struct {
    unsigned long words[ID_SET_SIZE / ID_SET_WORD_BITS];
} id_set;

/* Returns whether the id is new to the set. */
static inline bool id_set_add(id_set *set, uint32_t id) {
    unsigned long *word = &set->words[id / ID_SET_WORD_BITS], bit = 1UL << id % ID_SET_WORD_BITS, before = *word;
    *word |= bit;
    return !(before & bit);
}
