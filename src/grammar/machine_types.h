/* The data of the automaton that machine.h runs. */
#pragma once

#include "grammar/parts.h"

enum { DEAD = 0 };
#define NOT_YET_KNOWN UINT32_MAX

typedef struct {
    grammar_part part;
    uint32_t at;    /* a literal's next symbol, the state of a text's automaton, or the blanks in whitespace */
    uint32_t count; /* a text's symbols so far, as far as its bounds need them; or line breaks */
    uint32_t owed;  /* the bytes left of a character that is already counted; or 1 after a CR */
    partial partial;

    /* These are for an item in a list of distinct items; see distinct.c. */
    uint32_t list;    /* a frame of the list; otherwise 0 */
    uint32_t rivals;  /* the rest of each earlier item that starts as this one does */
    uint32_t written; /* this item so far, backwards */

    uint32_t stack;
} reading;

typedef struct machine {
    const grammar *grammar;
    interner states, frames;
    uint32_t (*next)[256]; /* by state and byte */
    size_t next_capacity;
    words past_space; /* by stack: the state that follows whitespace on it, plus 1 */
    words gathered, tasks, scratch;
    int64_t fuel; /* the caller sets it; see machine_check */
    bool out_of_memory;
} machine;
