/* The grammar builder: it makes parts, combines them, and compiles them into a grammar. */
#include <stdio.h>
#include <string.h>

#include "base/cancel.h"
#include "base/mem.h"
#include "base/text.h"
#include "grammar/parts.h"

/* The builder's budget of work (see term.h), which comes to about half a second and 100 MB at worst. */
enum { FUEL = 24000000, FUEL_A_PART = 12 };

void builder_fail(grammar_builder *b, pl_status status, const char *format, ...) {
    if (b->error.status != PL_OK) return;
    b->error.status = status;
    va_list args;
    va_start(args, format);
    vsnprintf(b->error.message, sizeof b->error.message, format, args);
    va_end(args);
}

bool builder_ok(grammar_builder *b) {
    b->terms.out_of_memory |= b->made->links.failed || b->dfa_of.failed;
    if (cancel_requested()) builder_fail(b, PL_ERR_CANCELLED, "compiling was cancelled");
    return b->error.status == PL_OK && term_burn(&b->terms, 0);
}

/* Adds a part, whose links are the last `made.count` of the grammar's. */
static grammar_part add(grammar_builder *b, part made) {
    grammar *g = b->made;
    term_burn(&b->terms, FUEL_A_PART + made.count);
    if (!mem_reserve(&g->parts, &b->part_capacity, g->part_count + 1, sizeof made)) b->terms.out_of_memory = true;
    if (!builder_ok(b)) return PART_NOTHING;
    made.first = (uint32_t)g->links.count - made.count;
    g->parts[g->part_count] = made;
    return g->part_count++;
}

grammar_builder *grammar_builder_create(grammar_vocab *vocab) {
    grammar_builder *b = mem_zalloc(1, sizeof *b);
    if (!b) return NULL;
    b->vocab = vocab;
    b->made = mem_alloc(1, sizeof *b->made);
    if (b->made) *b->made = (grammar){.users = 1, .vocab = vocab, .budget = PL_NO_LIMIT};
    if (b->made && term_pool_init(&b->terms, FUEL)) {
        add(b, (part){.kind = KIND_CHOICE});
        add(b, (part){.kind = KIND_SEQUENCE, .viable = true, .nullable = true});
        add(b, (part){.kind = KIND_END, .viable = true});
        if (add(b, (part){.kind = KIND_SPACE, .viable = true, .nullable = true}) == PART_SPACE) return b;
    }
    grammar_builder_destroy(b);
    return NULL;
}

void grammar_builder_destroy(grammar_builder *b) {
    if (!b) return;
    grammar_release(b->made);
    term_pool_free(&b->terms);
    words_free(&b->dfa_of);
    mem_free(b);
}

grammar *grammar_retain(grammar *g) {
    if (g) atomic_fetch_add(&g->users, 1);
    return g;
}

void grammar_release(grammar *g) {
    if (!g || atomic_fetch_sub(&g->users, 1) > 1) return;
    for (uint32_t i = 0; i < g->dfa_count; i++) dfa_free(&g->dfas[i]);
    mem_free(g->dfas);
    mem_free(g->parts);
    words_free(&g->links);
    buf_free(&g->begun);
    mem_free(g->checks);
    mem_free(g);
}

size_t grammar_memory(const grammar *g) {
    size_t bytes = g->part_count * sizeof *g->parts + g->links.count * sizeof *g->links.at + g->begun.length;
    for (uint32_t k = 0; k < g->dfa_count; k++) {
        const dfa *d = &g->dfas[k];
        bytes += sizeof *d + d->state_count * sizeof *d->states;
        for (uint32_t i = 0; i < d->state_count; i++) bytes += d->states[i].edge_count * sizeof *d->edges;
    }
    return bytes;
}

void grammar_add_check(grammar_builder *b, const void *key, grammar_part checked) {
    grammar *g = b->made;
    if (mem_reserve(&g->checks, &g->check_capacity, g->check_count + 1, sizeof *g->checks))
        g->checks[g->check_count++] = (grammar_check){key, GRAMMAR_SEQUENCE(b, checked, PART_END)};
    else
        b->terms.out_of_memory = true;
}

pl_status grammar_compile(grammar_builder *b, grammar_part root, grammar **out, pl_error *error) {
    b->made->root = GRAMMAR_SEQUENCE(b, root, PART_END);
    bool ok = builder_ok(b);
    if (b->terms.out_of_memory) return error_no_memory(error);
    if (b->error.status != PL_OK) return error_set(error, b->error.status, "%s", b->error.message);
    if (!ok) return error_set(error, PL_ERR_INVALID, "the schemas and tools are too large to enforce");
    if (!b->made->parts[b->made->root].viable) return error_set(error, PL_ERR_INVALID, "the grammar allows no reply");
    if (!b->vocab->ends.count)
        return error_set(error, PL_ERR_UNSUPPORTED, "this model has no end token, so it cannot follow a grammar");
    TRY(vocab_index(b->vocab, error));
    *out = grammar_retain(b->made);
    return PL_OK;
}

/* ---- Leaves ---- */

static grammar_part literal(grammar_builder *b, pl_string text, bool with_controls) {
    uint32_t count = 0;
    if (!term_burn(&b->terms, text.length)) return PART_NOTHING;
    for (size_t at = 0; at < text.length; count++) {
        pl_string rest = {text.data + at, text.length - at};
        pl_token control = with_controls ? vocab_control_at(b->vocab, rest) : TOKEN_NONE;
        words_push(&b->made->links, control == TOKEN_NONE ? (uint8_t)*rest.data : FIRST_CONTROL + (uint32_t)control);
        at += control == TOKEN_NONE ? 1 : tokenizer_token_bytes(b->vocab->tokenizer, control).length;
    }
    return count ? add(b, (part){.kind = KIND_LITERAL, .viable = true, .count = count}) : PART_EMPTY;
}

grammar_part grammar_literal(grammar_builder *b, const char *text) {
    return literal(b, text_from(text), true);
}

grammar_part part_bytes(grammar_builder *b, pl_string bytes) {
    return literal(b, bytes, false);
}

grammar_part grammar_space(grammar_builder *b) {
    return builder_ok(b) ? PART_SPACE : PART_NOTHING;
}

static bool provide_dfa(grammar_builder *b, term language, bool counts_digits, uint32_t *index) {
    grammar *g = b->made;
    size_t key = 2 * (size_t)language + counts_digits;
    uint32_t known = words_get(&b->dfa_of, key);
    *index = known ? known - 1 : g->dfa_count;
    if (known) return true;
    if (!mem_reserve(&g->dfas, &b->dfa_capacity, g->dfa_count + 1, sizeof *g->dfas)) {
        b->terms.out_of_memory = true;
        return false;
    }
    int64_t held_back = b->terms.fuel / 2;
    b->terms.fuel -= held_back;
    bool built = dfa_build(&b->terms, language, counts_digits, &g->dfas[g->dfa_count]);
    b->terms.fuel = MAX(b->terms.fuel, 0) + held_back;
    if (built) words_set(&b->dfa_of, key, ++g->dfa_count);
    return built && builder_ok(b);
}

bool part_text(grammar_builder *b, term language, spelling how, uint32_t least, uint32_t most, grammar_part *out) {
    *out = PART_NOTHING;
    if (!builder_ok(b) || language == TERM_NONE || least > most) return true;
    uint32_t index;
    if (!provide_dfa(b, language, how == SPELL_NUMBER, &index)) return false;
    uint32_t shortest = b->made->dfas[index].states[0].distance;
    if (shortest == UNBOUNDED || shortest > most) return true;
    *out = add(b, (part){.kind = KIND_TEXT,
                         .viable = true,
                         .nullable = !shortest && !least,
                         .least = least,
                         .most = most,
                         .dfa = index,
                         .spelling = how});
    return true;
}

/* ---- Combinations ---- */

static bool are_members_viable(const grammar *g, const part *p) {
    const uint32_t *links = g->links.at + p->first;
    uint32_t required = 0;
    bool has_any = g->parts[links[MEMBERS_OTHER]].viable;
    for (uint32_t place = MEMBERS_FIRST; place < p->count; place += 2) {
        bool is_required = links[place + 1] != MEMBER_OPTIONAL, viable = g->parts[links[place]].viable;
        if (is_required && !viable) return false;
        required += is_required;
        has_any |= viable;
    }
    if (required > 1 && !g->parts[links[MEMBERS_SEPARATOR]].viable) return false;
    return MAX(required, p->least) <= p->most && (has_any || !p->least);
}

static bool is_viable(const grammar *g, const part *p) {
    if (p->kind == KIND_MEMBERS) return are_members_viable(g, p);
    uint32_t viable = 0;
    for (uint32_t i = 0; i < p->count; i++) viable += g->parts[g->links.at[p->first + i]].viable;
    return p->kind == KIND_CHOICE ? viable > 0 : viable == p->count || (p->kind == KIND_REPEAT && !p->least);
}

/* Leaves out the parts that change nothing. */
static grammar_part combine(grammar_builder *b, part made, const grammar_part *parts, size_t count) {
    grammar *g = b->made;
    grammar_part neutral = made.kind == KIND_CHOICE ? PART_NOTHING : PART_EMPTY;
    uint32_t nullable = 0;
    made.first = (uint32_t)g->links.count;
    for (size_t i = 0; i < count; i++) {
        if (parts[i] == neutral) continue;
        words_push(&g->links, parts[i]);
        made.count++;
        nullable += g->parts[parts[i]].nullable;
    }
    if (!builder_ok(b)) return PART_NOTHING;
    if (!made.count) return neutral;
    if (made.count == 1 && made.kind != KIND_REPEAT) return g->links.at[--g->links.count];
    made.nullable = made.kind == KIND_REPEAT   ? !made.least
                    : made.kind == KIND_CHOICE ? nullable
                                               : nullable == made.count;
    made.viable = is_viable(g, &made);
    return add(b, made);
}

grammar_part grammar_sequence(grammar_builder *b, const grammar_part *parts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (parts[i] == PART_NOTHING) return PART_NOTHING;
    return combine(b, (part){.kind = KIND_SEQUENCE}, parts, count);
}

grammar_part grammar_choice(grammar_builder *b, const grammar_part *parts, size_t count) {
    return combine(b, (part){.kind = KIND_CHOICE}, parts, count);
}

grammar_part part_any_of(grammar_builder *b, words *parts) {
    b->terms.out_of_memory |= parts->failed;
    grammar_part choice = grammar_choice(b, parts->at, parts->count);
    words_free(parts);
    return choice;
}

grammar_part grammar_optional(grammar_builder *b, grammar_part inside) {
    return GRAMMAR_CHOICE(b, inside, PART_EMPTY);
}

grammar_part part_repeat(grammar_builder *b, grammar_part item, uint32_t least, uint32_t most) {
    if (least > most) return PART_NOTHING;
    if (!most || item == PART_NOTHING) return least ? PART_NOTHING : PART_EMPTY;
    if (b->made->parts[item].nullable) builder_fail(b, PL_ERR_INVALID, "a grammar repeats a part that may be empty");
    return combine(b, (part){.kind = KIND_REPEAT, .least = least, .most = most}, &item, 1);
}

grammar_part grammar_repeat(grammar_builder *b, grammar_part item) {
    return part_repeat(b, item, 0, UNBOUNDED);
}

grammar_part part_members(grammar_builder *b, words *named, grammar_part other, grammar_part separator, uint32_t least,
                          uint32_t most) {
    grammar *g = b->made;
    part made = {KIND_MEMBERS,
                 .nullable = !least,
                 .first = (uint32_t)g->links.count,
                 .count = MEMBERS_FIRST + (uint32_t)named->count,
                 .least = least,
                 .most = most};
    bool has_empty = g->parts[other].nullable;
    for (size_t i = 0; i + 1 < named->count; i += 2) {
        has_empty |= g->parts[named->at[i]].nullable;
        made.nullable &= named->at[i + 1] == MEMBER_OPTIONAL;
    }
    if (has_empty) builder_fail(b, PL_ERR_INVALID, "a grammar has a member that may be empty");
    words_append(&g->links, (uint32_t[]){separator, other}, MEMBERS_FIRST);
    words_append(&g->links, named->at, named->count);
    b->terms.out_of_memory |= named->failed;
    words_free(named);
    if (!builder_ok(b)) return PART_NOTHING;
    made.viable = is_viable(g, &made);
    return add(b, made);
}

grammar_part grammar_members(grammar_builder *b, const grammar_member *members, size_t count, const grammar_part *other,
                             grammar_part separator, bool any_order) {
    member_rule required = any_order ? MEMBER_REQUIRED : MEMBER_IN_ORDER;
    words named = {0};
    for (size_t i = 0; i < count; i++)
        words_append(&named, (uint32_t[]){members[i].part, members[i].required ? required : MEMBER_OPTIONAL}, 2);
    return part_members(b, &named, other ? *other : PART_NOTHING, separator, 0, UNBOUNDED);
}

grammar_part part_distinct(grammar_builder *b, words *ways, grammar_part separator, uint32_t least, uint32_t most) {
    part made = {KIND_DISTINCT,  .viable = true, .nullable = !least, .count = DISTINCT_FIRST + (uint32_t)ways->count,
                 .least = least, .most = most};
    words_push(&b->made->links, separator);
    words_append(&b->made->links, ways->at, ways->count);
    b->terms.out_of_memory |= ways->failed;
    words_free(ways);
    return made.count > DISTINCT_FIRST ? add(b, made) : least ? PART_NOTHING : PART_EMPTY;
}

grammar_part part_declare(grammar_builder *b) {
    words_push(&b->made->links, PART_NOTHING);
    return add(b, (part){.kind = KIND_CHOICE, .count = 1});
}

void part_define(grammar_builder *b, grammar_part declared, grammar_part definition) {
    if (builder_ok(b)) b->made->links.at[b->made->parts[declared].first] = definition;
}

/* A part has a higher id than those inside it, but a declared part has a lower one than its definition. So the passes
 * go in both directions. */
void part_settle(grammar_builder *b, grammar_part first) {
    grammar *g = b->made;
    uint32_t count = g->part_count - first;
    for (bool changed = true; changed && term_burn(&b->terms, count / 4);) {
        changed = false;
        for (uint32_t i = 0; i < 2 * count; i++) {
            part *p = &g->parts[first + (i < count ? i : 2 * count - 1 - i)];
            if (!p->viable && is_viable(g, p)) p->viable = changed = true;
        }
    }
}
