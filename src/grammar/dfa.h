/* Compiles a term (term.h) to a deterministic finite automaton. State 0 is the start. There are no dead ends: every
 * edge leads to a state from which some text is accepted. */
#pragma once

#include "grammar/term.h"

typedef struct {
    uint32_t first, last, to;
} dfa_edge;

typedef struct {
    uint32_t first_edge, edge_count; /* its edges are sorted by symbol, and exclude surrogates */
    uint32_t distance;               /* the least cost to an accepting state, or UNBOUNDED */
    bool open;                       /* any string of characters from U+0020 up may follow */
    bool steady;                     /* and each of those characters leads back to this state */
} dfa_state;

typedef struct {
    dfa_state *states;
    dfa_edge *edges;
    uint32_t state_count;
    bool counts_digits; /* only digits count towards the length; each text must then end in a digit */
} dfa;

/* Returns false if the pool runs out of fuel or memory. There is then nothing to free. */
bool dfa_build(term_pool *p, term language, bool counts_digits, dfa *out);
void dfa_free(dfa *d);

static inline uint32_t dfa_edge_cost(const dfa *d, const dfa_edge *edge) {
    return !d->counts_digits || (edge->first >= '0' && edge->first <= '9');
}

/* Counts the texts of at most `longest` symbols that it accepts, and stops counting at `enough`. */
uint32_t dfa_count_texts(term_pool *p, const dfa *d, uint32_t longest, uint32_t enough);

/* Returns the state's first edge that ends at or after `symbol`, and sets *end to the end of the state's edges. */
const dfa_edge *dfa_edges_from(const dfa *d, uint32_t state, uint32_t symbol, const dfa_edge **end);
