/* The internals of the automaton (machine.h): its stacks, and the steps by which a new state is built. machine.c shares
 * them with distinct.c and members.c, which each run one kind of part. */
#pragma once

#include <string.h>

#include "grammar/machine_types.h"

enum { READING_WORDS = sizeof(reading) / sizeof(uint32_t), FUEL_A_FRAME = 8, FUEL_A_READING = 4 };

/* The top of a stack. It says to continue in `part` at `index`, and after that in `parent`. `fork` is an alternative
 * top, with a lower part and index.
 *
 * A frame whose part is PART_EMPTY is a *note* instead: it holds a value in `index`, and links to up to two other
 * notes. A part that must remember what has been written builds lists and trees of notes, and the `index` of its own
 * frames is then a note. */
typedef struct {
    uint32_t part, index, parent, fork;
} frame;

enum { NO_FRAME = 0 };

/* After machine_forget_items, an item's text is FORGOTTEN, and a reading that needed it has the part PART_IN_DOUBT. */
#define FORGOTTEN UINT32_MAX
enum { PART_IN_DOUBT = PART_NOTHING };

static inline bool lacks_memory(const machine *m) {
    return m->out_of_memory || m->states.failed || m->frames.failed || m->gathered.failed || m->tasks.failed ||
           m->scratch.failed || m->past_space.failed;
}

static inline bool burn(machine *m, int64_t fuel) {
    m->fuel -= fuel;
    return m->fuel >= 0 && !lacks_memory(m);
}

static inline uint32_t push(machine *m, frame f) {
    if (!burn(m, FUEL_A_FRAME)) return NO_FRAME;
    return intern(&m->frames, (uint32_t[]){f.part, f.index, f.parent, f.fork}, 4);
}

static inline uint32_t note(machine *m, uint32_t value, uint32_t parent, uint32_t fork) {
    return push(m, (frame){PART_EMPTY, value, parent, fork});
}

static inline frame frame_of(const machine *m, uint32_t stack) {
    const uint32_t *w = interned(&m->frames, stack);
    return (frame){w[0], w[1], w[2], w[3]};
}

static inline uint32_t reading_count(const machine *m, uint32_t state) {
    return interned_length(&m->states, state) / READING_WORDS;
}

static inline reading reading_of(const machine *m, uint32_t state, uint32_t index) {
    reading r;
    memcpy(&r, interned(&m->states, state) + index * READING_WORDS, sizeof r);
    return r;
}

/* Adds a reading to the state that is being made. */
static inline void gather(machine *m, reading r) {
    uint32_t list[READING_WORDS];
    memcpy(list, &r, sizeof r);
    if (burn(m, FUEL_A_READING)) words_append(&m->gathered, list, READING_WORDS);
}

/* Queues the task of continuing in a part at `index`. */
static inline void plan(machine *m, grammar_part id, uint32_t index, uint32_t stack) {
    if (m->grammar->parts[id].viable) words_append(&m->tasks, (uint32_t[]){id, index, stack}, 3);
}

/* Queues whatever comes after a part that is complete. */
static inline void leave(machine *m, uint32_t stack) {
    while (stack != NO_FRAME && burn(m, 1)) {
        frame f = frame_of(m, stack);
        plan(m, f.part, f.index, f.parent);
        stack = f.fork;
    }
}

/* Runs the queued tasks, and makes a state of all the readings that have been gathered. */
uint32_t machine_finish_state(machine *m);

/* ---- Texts ---- */

static inline bool text_may_end(const machine *m, const reading *r) {
    const part *p = &m->grammar->parts[r->part];
    return !m->grammar->dfas[p->dfa].states[r->at].distance && r->count >= p->least;
}

/* Whether the text can still end within its maximum length after taking the edge. */
static inline bool edge_fits(const machine *m, const reading *r, const dfa_edge *edge) {
    const part *p = &m->grammar->parts[r->part];
    const dfa *d = &m->grammar->dfas[p->dfa];
    return p->most == UNBOUNDED || d->states[edge->to].distance + dfa_edge_cost(d, edge) <= p->most - r->count;
}

static inline void take_edge(const machine *m, reading *r, const dfa_edge *edge) {
    const part *p = &m->grammar->parts[r->part];
    r->at = edge->to;
    if (r->count < p->least || p->most != UNBOUNDED) r->count += dfa_edge_cost(&m->grammar->dfas[p->dfa], edge);
}

/* Gathers a reading that is between two symbols, and plans what follows if the text may end there. */
void machine_rest_in_text(machine *m, reading r);

/* ---- distinct.c ---- */

void distinct_resume(machine *m, grammar_part id, uint32_t after, uint32_t stack);

/* Whether the item can still end up different from all earlier ones, after some symbol that is both in `range` and on
 * the edge. */
bool distinct_allows(machine *m, const reading *r, const dfa_edge *edge, symbol_range range);

/* Counts the symbols in `range` with which some earlier item continues. */
uint32_t distinct_count_rivals(machine *m, const reading *r, symbol_range range);

void distinct_take(machine *m, reading *r, uint32_t symbol);
bool distinct_is_new(machine *m, const reading *r);
void distinct_end_item(machine *m, const reading *r);

/* ---- members.c ---- */

void members_resume(machine *m, grammar_part id, uint32_t written, uint32_t stack);
