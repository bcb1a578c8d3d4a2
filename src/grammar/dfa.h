/* A term as a deterministic automaton. State 0 is the start, and every edge leads to a state that can still accept. */
#pragma once

#include "grammar/term.h"

typedef struct {
    uint32_t first, last, to;
} dfa_edge;

typedef struct {
    uint32_t first_edge, edge_count; /* in rising order; none takes a surrogate */
    uint32_t distance;               /* the least cost to an accepting state, or UNBOUNDED */
    bool open;                       /* any run of characters from the space up may follow */
    bool steady;                     /* and each of them leads back here */
} dfa_state;

typedef struct {
    dfa_state *states;
    dfa_edge *edges;
    uint32_t state_count;
    bool counts_digits; /* other symbols cost nothing; each text must then end in a digit */
} dfa;

/* False when the pool runs out of fuel or memory; there is then nothing to free. */
bool dfa_build(term_pool *p, term language, bool counts_digits, dfa *out);
void dfa_free(dfa *d);

static inline uint32_t dfa_edge_cost(const dfa *d, const dfa_edge *edge) {
    return !d->counts_digits || (edge->first >= '0' && edge->first <= '9');
}

/* How many texts of at most `longest` symbols it accepts, up to `enough`. */
uint32_t dfa_count_texts(term_pool *p, const dfa *d, uint32_t longest, uint32_t enough);

/* The state's first edge that ends at or after `symbol`, and the end of its edges. */
const dfa_edge *dfa_edges_from(const dfa *d, uint32_t state, uint32_t symbol, const dfa_edge **end);
