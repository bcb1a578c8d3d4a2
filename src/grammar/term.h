/* Regular expressions with intersection and complement, which are called *terms*, and their derivatives (Brzozowski,
 * 1964). Equal expressions get the same id. A symbol is a control token, or else a byte or a code point, as the caller
 * decides.
 *
 * *Fuel* is a budget of work. Every operation spends some of the pool's fuel, which bounds the time and memory that a
 * hostile schema can take. Once it is gone, results are meaningless but safe to use. */
#pragma once

#include "grammar/intern.h"
#include "paceline/paceline.h"

typedef uint32_t term;

enum { TERM_NONE, TERM_EMPTY, TERM_ALL }; /* no text; the empty text; every text */
enum { LAST_CHARACTER = 0x10FFFF, FIRST_CONTROL = 0x110000, LAST_SYMBOL = 0x7FFFFFFF };
#define UNBOUNDED UINT32_MAX

typedef struct {
    bool nullable, asserts;
    uint32_t symbol, until; /* the last derivative taken holds for these symbols */
    term derivative;
} term_facts;

typedef struct {
    interner table;
    term_facts *facts;
    size_t fact_capacity;
    words scratch;
    int64_t fuel;
    bool out_of_memory;
} term_pool;

/* Returns false when out of memory. Free the pool in either case. */
bool term_pool_init(term_pool *p, int64_t fuel);
void term_pool_free(term_pool *p);

/* Spends fuel. Returns false once it is gone. */
static inline bool term_burn(term_pool *p, size_t fuel) {
    p->fuel -= (int64_t)fuel;
    return p->fuel >= 0 && !p->out_of_memory;
}

term term_range(term_pool *p, uint32_t first, uint32_t last);
/* Matches one symbol of a set. `flips` lists in rising order the symbols at which membership changes, starting
 * outside. */
term term_set(term_pool *p, const uint32_t *flips, size_t count);
term term_then(term_pool *p, term a, term b);
term term_either(term_pool *p, term a, term b);
term term_any_of(term_pool *p, const words *terms);
term term_both(term_pool *p, term a, term b);
term term_not(term_pool *p, term a);
term term_repeat(term_pool *p, term a, uint32_t least, uint32_t most);
term term_characters(term_pool *p, uint32_t least, uint32_t most);
term term_text(term_pool *p, pl_string utf8);

/* Matches the decimal numbers that are multiples of factor / 10^decimals. Its answer for other texts means nothing. */
term term_multiple(term_pool *p, uint32_t factor, uint32_t decimals);

static inline term term_symbol(term_pool *p, uint32_t symbol) {
    return term_range(p, symbol, symbol);
}

static inline term term_without(term_pool *p, term a, term b) {
    return term_both(p, a, term_not(p, b));
}

static inline term term_optional(term_pool *p, term a) {
    return term_either(p, TERM_EMPTY, a);
}

/* These are assertions: ^, lookahead (negative unless `wanted`), and $. Only term_search understands them, and they may
 * not be inside a repeat. */
term term_at_start(term_pool *p);
term term_ahead(term_pool *p, term a, bool wanted);
term term_at_end(term_pool *p);

/* The texts in which `a` matches somewhere. */
term term_search(term_pool *p, term a);

/* The derivative: returns what may follow `symbol`. It also lowers `*until` to a symbol up to which the answer is the
 * same. */
term term_derive(term_pool *p, term a, uint32_t symbol, uint32_t *until);

bool term_matches(term_pool *p, term a, pl_string utf8);
