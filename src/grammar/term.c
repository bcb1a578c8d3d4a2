#include "grammar/term.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/utf8.h"

/* A term is its kind and then its operands. */
enum { NONE, EMPTY, NOT, SET, THEN, EITHER, BOTH, REPEAT, MULTIPLE, AT_START, AT_END, AHEAD };
enum { FUEL_A_TERM = 12 };

static uint32_t word(const term_pool *p, term a, uint32_t index) {
    return interned(&p->table, a)[index];
}

static term make(term_pool *p, const uint32_t *list, size_t count, bool nullable, bool asserts) {
    if (!term_burn(p, count)) return TERM_NONE;
    uint32_t known = interner_count(&p->table);
    p->out_of_memory = !mem_reserve(&p->facts, &p->fact_capacity, known + 1, sizeof *p->facts);
    term made = p->out_of_memory ? TERM_NONE : intern(&p->table, list, count);
    p->out_of_memory |= p->table.failed;
    if (p->out_of_memory || made < known) return made;
    term_burn(p, FUEL_A_TERM);
    p->facts[made] = (term_facts){nullable, asserts, .symbol = 1, .until = 0};
    return made;
}

#define MAKE(p, nullable, asserts, ...)                                                                                \
    make(p, (uint32_t[]){__VA_ARGS__}, COUNT_OF(((uint32_t[]){__VA_ARGS__})), nullable, asserts)

bool term_pool_init(term_pool *p, int64_t fuel) {
    *p = (term_pool){.fuel = fuel};
    MAKE(p, false, false, NONE);
    MAKE(p, true, false, EMPTY);
    MAKE(p, true, false, NOT, TERM_NONE);
    return !p->out_of_memory;
}

void term_pool_free(term_pool *p) {
    interner_free(&p->table);
    words_free(&p->scratch);
    mem_free(p->facts);
}

/* ---- Making terms ---- */

/* Makes a term of the scratch words from `base` on, and removes them. */
static term make_from_scratch(term_pool *p, size_t base, bool nullable, bool asserts) {
    p->out_of_memory |= p->scratch.failed;
    size_t count = p->scratch.count - base;
    p->scratch.count = base;
    return p->out_of_memory ? TERM_NONE : make(p, p->scratch.at + base, count, nullable, asserts);
}

term term_range(term_pool *p, uint32_t first, uint32_t last) {
    return first > last ? TERM_NONE : MAKE(p, false, false, SET, first, last + 1);
}

term term_set(term_pool *p, const uint32_t *flips, size_t count) {
    size_t base = p->scratch.count;
    words_push(&p->scratch, SET);
    words_append(&p->scratch, flips, count);
    return make_from_scratch(p, base, false, false);
}

term term_then(term_pool *p, term a, term b) {
    if (a == TERM_NONE || b == TERM_NONE) return TERM_NONE;
    if (a == TERM_EMPTY || b == TERM_EMPTY) return a == TERM_EMPTY ? b : a;
    term_facts x = p->facts[a], y = p->facts[b];
    if (b == TERM_ALL && x.nullable && !x.asserts) return TERM_ALL;
    return MAKE(p, x.nullable && y.nullable, x.asserts || y.asserts, THEN, a, b);
}

term term_not(term_pool *p, term a) {
    return word(p, a, 0) == NOT ? word(p, a, 1) : MAKE(p, !p->facts[a].nullable, false, NOT, a);
}

/* An EITHER or a BOTH is gathered in the scratch words: open it, add operands, close it. */
static size_t open_list(term_pool *p, uint32_t kind) {
    size_t base = p->scratch.count;
    words_push(&p->scratch, kind);
    return base;
}

static void add_operand(term_pool *p, uint32_t kind, term a) {
    if (word(p, a, 0) != kind) {
        if (a != (kind == EITHER ? TERM_NONE : TERM_ALL)) words_push(&p->scratch, a);
    } else if (term_burn(p, interned_length(&p->table, a))) {
        words_append(&p->scratch, interned(&p->table, a) + 1, interned_length(&p->table, a) - 1);
    }
}

static int rising(const void *a, const void *b) {
    return (*(const term *)a > *(const term *)b) - (*(const term *)a < *(const term *)b);
}

static term close_list(term_pool *p, size_t base) {
    if (p->scratch.failed) return make_from_scratch(p, base, false, false);
    bool is_union = p->scratch.at[base] == EITHER, nullable = !is_union, asserts = false, decided = false;
    term *list = p->scratch.at + base + 1, decisive = is_union ? TERM_ALL : TERM_NONE;
    size_t given = p->scratch.count - base - 1, count = 0;
    qsort(list, given, sizeof *list, rising);
    for (size_t i = 0; i < given; i++) {
        if (p->facts[list[i]].nullable == is_union) nullable = is_union;
        asserts |= p->facts[list[i]].asserts;
        decided |= list[i] == decisive;
        if (!count || list[i] != list[count - 1]) list[count++] = list[i];
    }
    p->scratch.count = base;
    if (decided) return decisive;
    if (count < 2) return count ? list[0] : is_union ? TERM_NONE : TERM_ALL;
    if (!is_union && list[0] == TERM_EMPTY) return nullable ? TERM_EMPTY : TERM_NONE;
    return make(p, list - 1, count + 1, nullable, asserts);
}

static term combine(term_pool *p, uint32_t kind, const term *terms, size_t count) {
    size_t base = open_list(p, kind);
    for (size_t i = 0; i < count; i++) add_operand(p, kind, terms[i]);
    return close_list(p, base);
}

term term_either(term_pool *p, term a, term b) {
    return combine(p, EITHER, (term[]){a, b}, 2);
}

term term_any_of(term_pool *p, const words *terms) {
    p->out_of_memory |= terms->failed;
    return combine(p, EITHER, terms->at, terms->count);
}

term term_both(term_pool *p, term a, term b) {
    return combine(p, BOTH, (term[]){a, b}, 2);
}

term term_repeat(term_pool *p, term a, uint32_t least, uint32_t most) {
    if (least > most) return TERM_NONE;
    if (!most || a == TERM_EMPTY) return TERM_EMPTY;
    if (most == 1) return least ? a : term_optional(p, a);
    if (p->facts[a].nullable) least = 0;
    return MAKE(p, !least, false, REPEAT, a, least, most);
}

term term_characters(term_pool *p, uint32_t least, uint32_t most) {
    return term_repeat(p, term_range(p, 0, LAST_CHARACTER), least, most);
}

term term_text(term_pool *p, pl_string utf8) {
    term rest = TERM_EMPTY;
    for (size_t at = utf8.length; at-- && rest != TERM_NONE;) {
        uint32_t code;
        if (!utf8_is_continuation(utf8.data[at]) && utf8_decode(utf8.data + at, utf8.length - at, &code) > 0)
            rest = term_then(p, term_symbol(p, code), rest);
    }
    return rest;
}

/* `remainder` is that of the digits so far, and `owed` the decimals that may still come. */
static term multiple(term_pool *p, uint32_t factor, uint32_t owed, uint32_t remainder, bool in_fraction) {
    uint64_t scaled = remainder;
    for (uint32_t i = 0; i < owed; i++) scaled = scaled * 10 % factor;
    return MAKE(p, !scaled, false, MULTIPLE, factor, owed, remainder, in_fraction);
}

term term_multiple(term_pool *p, uint32_t factor, uint32_t decimals) {
    return multiple(p, factor, decimals, 0, false);
}

/* ---- Assertions ---- */

term term_at_start(term_pool *p) {
    return MAKE(p, false, true, AT_START);
}

term term_at_end(term_pool *p) {
    return MAKE(p, false, true, AT_END);
}

term term_ahead(term_pool *p, term a, bool wanted) {
    return MAKE(p, false, true, AHEAD, a, wanted);
}

/* What the rest of a text may be, at its start and anywhere later. */
typedef struct {
    term at_start, later;
} rest;

static const rest ANY_REST = {TERM_ALL, TERM_ALL};

/* Returns the rests of a text that begin with a match of `a` and continue with `after`. The result has no
 * assertions. */
static rest resolve(term_pool *p, term a, rest after) {
    rest found = {TERM_NONE, TERM_NONE};
    if (!term_burn(p, 1)) return found;
    if (!p->facts[a].asserts) {
        found.at_start = found.later = term_then(p, a, after.later);
        if (after.at_start != after.later && p->facts[a].nullable)
            found.at_start = term_either(p, after.at_start, term_then(p, term_without(p, a, TERM_EMPTY), after.later));
        return found;
    }
    switch (word(p, a, 0)) {
    case AT_START:
        return (rest){after.at_start, TERM_NONE};
    case THEN:
        after = resolve(p, word(p, a, 2), after);
        return resolve(p, word(p, a, 1), after);
    case EITHER:
        for (uint32_t i = 1; i < interned_length(&p->table, a); i++) {
            rest one = resolve(p, word(p, a, i), after);
            found = (rest){term_either(p, found.at_start, one.at_start), term_either(p, found.later, one.later)};
        }
        return found;
    case AHEAD:
        found = resolve(p, word(p, a, 1), ANY_REST);
        if (!word(p, a, 2)) found = (rest){term_not(p, found.at_start), term_not(p, found.later)};
        break;
    default:
        found = (rest){TERM_EMPTY, TERM_EMPTY};
    }
    return (rest){term_both(p, found.at_start, after.at_start), term_both(p, found.later, after.later)};
}

term term_search(term_pool *p, term a) {
    rest found = resolve(p, a, ANY_REST);
    if (found.at_start == found.later) return term_then(p, TERM_ALL, found.later);
    return term_either(p, found.at_start, term_then(p, term_characters(p, 1, UNBOUNDED), found.later));
}

/* ---- Derivatives ---- */

static term derive_set(const term_pool *p, term a, uint32_t symbol, uint32_t *until) {
    const uint32_t *flips = interned(&p->table, a) + 1;
    uint32_t count = interned_length(&p->table, a) - 1, passed = 0;
    for (uint32_t end = count; passed < end;) {
        uint32_t middle = (passed + end) / 2;
        if (flips[middle] <= symbol)
            passed = middle + 1;
        else
            end = middle;
    }
    if (passed < count) *until = flips[passed] - 1;
    return passed % 2 ? TERM_EMPTY : TERM_NONE;
}

static term derive_multiple(term_pool *p, term a, uint32_t symbol, uint32_t *until) {
    uint32_t factor = word(p, a, 1), owed = word(p, a, 2), remainder = word(p, a, 3), in_fraction = word(p, a, 4);
    if (symbol <= '9') *until = MAX(symbol, '-' - 1);
    if (symbol == '-') return a;
    if (symbol == '.') return multiple(p, factor, owed, remainder, true);
    if (symbol < '0' || symbol > '9') return TERM_NONE;
    if (in_fraction && !owed) return symbol == '0' ? a : TERM_NONE;
    return multiple(p, factor, owed - in_fraction, (remainder * 10ull + symbol - '0') % factor, in_fraction);
}

static term derive(term_pool *p, term a, uint32_t symbol, uint32_t *until) {
    uint32_t kind = word(p, a, 0);
    switch (kind) {
    case SET:
        return derive_set(p, a, symbol, until);
    case MULTIPLE:
        return derive_multiple(p, a, symbol, until);
    case NOT:
        return term_not(p, term_derive(p, word(p, a, 1), symbol, until));
    case THEN: {
        term head = word(p, a, 1), tail = word(p, a, 2);
        term in_head = term_then(p, term_derive(p, head, symbol, until), tail);
        return p->facts[head].nullable ? term_either(p, in_head, term_derive(p, tail, symbol, until)) : in_head;
    }
    case REPEAT: {
        uint32_t item = word(p, a, 1), least = word(p, a, 2), most = word(p, a, 3);
        term head = term_derive(p, item, symbol, until);
        if (head == TERM_NONE) return head;
        return term_then(p, head, term_repeat(p, item, least - (least > 0), most - (most != UNBOUNDED)));
    }
    case EITHER:
    case BOTH: {
        size_t base = open_list(p, kind);
        for (uint32_t i = 1; i < interned_length(&p->table, a); i++)
            add_operand(p, kind, term_derive(p, word(p, a, i), symbol, until));
        return close_list(p, base);
    }
    default:
        return TERM_NONE;
    }
}

term term_derive(term_pool *p, term a, uint32_t symbol, uint32_t *until) {
    if (!term_burn(p, 1)) return TERM_NONE;
    term_facts facts = p->facts[a];
    if (symbol < facts.symbol || symbol > facts.until) {
        facts.symbol = symbol;
        facts.until = LAST_SYMBOL;
        facts.derivative = derive(p, a, symbol, &facts.until);
        if (p->fuel >= 0) p->facts[a] = facts;
    }
    *until = MIN(*until, facts.until);
    return facts.derivative;
}

bool term_matches(term_pool *p, term a, pl_string utf8) {
    for (size_t at = 0; at < utf8.length && a != TERM_NONE && a != TERM_ALL; at++) {
        uint32_t code, until = LAST_SYMBOL;
        if (utf8_decode(utf8.data + at, utf8.length - at, &code) > 0) a = term_derive(p, a, code, &until);
    }
    return p->facts[a].nullable;
}
