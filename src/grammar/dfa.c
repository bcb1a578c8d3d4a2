#include "grammar/dfa.h"

#include "base/mem.h"

enum { FIRST_SURROGATE = 0xD800, LAST_SURROGATE = 0xDFFF, FUEL_A_STATE = 8, FUEL_AN_EDGE = 2 };

typedef struct {
    term_pool *pool;
    dfa *out;
    interner terms; /* a state's id is that of its term */
    size_t state_capacity, edge_capacity;
    uint32_t edge_count;
} explorer;

static bool add_edge(explorer *x, dfa_state *state, dfa_edge edge) {
    dfa_edge *previous = state->edge_count ? &x->out->edges[x->edge_count - 1] : NULL;
    if (previous && previous->to == edge.to && previous->last + 1 == edge.first) {
        previous->last = edge.last;
        return true;
    }
    if (!mem_reserve(&x->out->edges, &x->edge_capacity, x->edge_count + 1, sizeof edge)) return false;
    x->out->edges[x->edge_count++] = edge;
    state->edge_count++;
    return true;
}

/* False when out of memory. */
static bool add_state(explorer *x) {
    dfa *d = x->out;
    if (!mem_reserve(&d->states, &x->state_capacity, d->state_count + 1, sizeof *d->states)) return false;
    term here = *interned(&x->terms, d->state_count);
    dfa_state *state = &d->states[d->state_count++];
    *state = (dfa_state){.first_edge = x->edge_count, .distance = x->pool->facts[here].nullable ? 0 : UNBOUNDED};
    for (uint32_t symbol = 0, until; symbol <= LAST_SYMBOL && term_burn(x->pool, FUEL_AN_EDGE); symbol = until + 1) {
        if (symbol == FIRST_SURROGATE) symbol = LAST_SURROGATE + 1;
        until = symbol < FIRST_SURROGATE ? FIRST_SURROGATE - 1 : LAST_SYMBOL;
        term next = term_derive(x->pool, here, symbol, &until);
        if (next != TERM_NONE && !add_edge(x, state, (dfa_edge){symbol, until, intern(&x->terms, &next, 1)}))
            return false;
    }
    return !x->terms.failed;
}

/* The edges reversed, as linked lists, for searches that go backwards. */
typedef struct {
    uint32_t *first;       /* by state: an edge into it plus 1, or 0 */
    uint32_t *next, *from; /* by edge */
    uint32_t *queue;
} backward;

/* Queues the state, and those that reach it at no cost, which keeps the queue in order of distance. */
static void set_distance(dfa *d, const backward *back, uint32_t state, uint32_t distance, uint32_t *queued) {
    d->states[state].distance = distance;
    back->queue[(*queued)++] = state;
    for (uint32_t e = d->counts_digits ? back->first[state] : 0; e; e = back->next[e - 1])
        if (!dfa_edge_cost(d, &d->edges[e - 1]) && d->states[back->from[e - 1]].distance == UNBOUNDED)
            set_distance(d, back, back->from[e - 1], distance, queued);
}

static void measure_distances(dfa *d, const backward *back) {
    uint32_t queued = 0;
    for (uint32_t s = 0; s < d->state_count; s++)
        if (!d->states[s].distance) back->queue[queued++] = s;
    for (uint32_t i = 0; i < queued; i++)
        for (uint32_t e = back->first[back->queue[i]]; e; e = back->next[e - 1])
            if (d->states[back->from[e - 1]].distance == UNBOUNDED)
                set_distance(d, back, back->from[e - 1], d->states[back->queue[i]].distance + 1, &queued);
}

static uint32_t printable_count(const dfa_edge *edge) {
    uint32_t first = MAX(edge->first, ' '), last = MIN(edge->last, LAST_CHARACTER);
    return first <= last ? last - first + 1 : 0;
}

static void find_open_states(dfa *d, const backward *back) {
    const uint32_t all = LAST_CHARACTER + 1 - ' ' - (LAST_SURROGATE + 1 - FIRST_SURROGATE);
    uint32_t queued = 0;
    for (uint32_t s = 0; s < d->state_count; s++) {
        dfa_state *state = &d->states[s];
        uint32_t leaving = 0, returning = 0;
        for (uint32_t e = state->first_edge; e < state->first_edge + state->edge_count; e++)
            *(d->edges[e].to == s ? &returning : &leaving) += printable_count(&d->edges[e]);
        state->open = leaving + returning == all && state->distance != UNBOUNDED;
        state->steady = state->open && !leaving;
        if (!state->open) back->queue[queued++] = s;
    }
    for (uint32_t i = 0; i < queued; i++)
        for (uint32_t e = back->first[back->queue[i]]; e; e = back->next[e - 1]) {
            dfa_state *source = &d->states[back->from[e - 1]];
            if (!source->open || !printable_count(&d->edges[e - 1])) continue;
            source->open = false;
            back->queue[queued++] = back->from[e - 1];
        }
}

static bool analyse(dfa *d, uint32_t edge_count) {
    uint32_t *memory = mem_zalloc(2 * ((size_t)d->state_count + edge_count), sizeof *memory);
    if (!memory) return false;
    backward back = {.first = memory, .queue = memory + d->state_count, .next = memory + 2 * d->state_count};
    back.from = back.next + edge_count;
    for (uint32_t s = 0, e = 0; s < d->state_count; s++)
        for (; e < d->states[s].first_edge + d->states[s].edge_count; e++) {
            back.from[e] = s;
            back.next[e] = back.first[d->edges[e].to];
            back.first[d->edges[e].to] = e + 1;
        }
    measure_distances(d, &back);
    find_open_states(d, &back);
    mem_free(memory);
    return true;
}

static void drop_dead_edges(dfa *d) {
    for (dfa_state *state = d->states; state < d->states + d->state_count; state++) {
        dfa_edge *edges = d->edges + state->first_edge;
        uint32_t kept = 0;
        for (uint32_t e = 0; e < state->edge_count; e++)
            if (d->states[edges[e].to].distance != UNBOUNDED) edges[kept++] = edges[e];
        state->edge_count = kept;
    }
}

bool dfa_build(term_pool *p, term language, bool counts_digits, dfa *out) {
    *out = (dfa){.counts_digits = counts_digits};
    explorer x = {.pool = p, .out = out};
    intern(&x.terms, &language, 1);
    bool has_memory = mem_reserve(&out->edges, &x.edge_capacity, 1, sizeof *out->edges) && !x.terms.failed;
    while (has_memory && out->state_count < interner_count(&x.terms) && term_burn(p, FUEL_A_STATE))
        has_memory = add_state(&x);
    interner_free(&x.terms);
    if (!has_memory || (term_burn(p, 0) && !analyse(out, x.edge_count))) p->out_of_memory = true;
    if (!term_burn(p, 0)) {
        dfa_free(out);
        return false;
    }
    drop_dead_edges(out);
    return true;
}

void dfa_free(dfa *d) {
    mem_free(d->states);
    mem_free(d->edges);
}

uint32_t dfa_count_texts(term_pool *p, const dfa *d, uint32_t longest, uint32_t enough) {
    /* For each state, this counts the texts that lead there: those of the current length, and those one symbol
     * longer. */
    uint64_t *ways = mem_zalloc(2 * (size_t)d->state_count, sizeof *ways), total = 0;
    p->out_of_memory |= !ways;
    bool goes_on = ways;
    if (ways) ways[0] = 1;
    for (uint32_t length = 0; goes_on && total < enough && length <= longest; length++) {
        uint64_t *now = ways + length % 2 * d->state_count, *next = ways + (length + 1) % 2 * d->state_count;
        goes_on = false;
        for (uint32_t s = 0; s < d->state_count; now[s++] = 0) {
            if (!now[s]) continue;
            if (!d->states[s].distance) total += now[s];
            for (const dfa_edge *end, *edge = dfa_edges_from(d, s, 0, &end); edge < end; edge++)
                next[edge->to] = MIN(next[edge->to] + now[s] * (edge->last - edge->first + 1), enough);
            goes_on = term_burn(p, d->states[s].edge_count);
        }
        goes_on &= term_burn(p, d->state_count / 16);
    }
    mem_free(ways);
    return (uint32_t)MIN(total, enough);
}

const dfa_edge *dfa_edges_from(const dfa *d, uint32_t state, uint32_t symbol, const dfa_edge **end) {
    const dfa_edge *found = d->edges + d->states[state].first_edge;
    *end = found + d->states[state].edge_count;
    for (const dfa_edge *limit = *end; found < limit;) {
        const dfa_edge *middle = found + (limit - found) / 2;
        if (middle->last < symbol)
            found = middle + 1;
        else
            limit = middle;
    }
    return found;
}
