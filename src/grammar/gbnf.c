/* Compiles a GBNF grammar into parts.
 *
 * Each node becomes a part that matches only its non-empty texts, and whether it may also be empty is recorded
 * separately. A repeat therefore cannot loop without reading a byte. A subtree without recursion is a regular language,
 * and becomes one automaton, which the matcher follows without a stack. */
#include "grammar/gbnf.h"

#include "base/mem.h"
#include "grammar/gbnf_tree.h"

/* A node's size counts its symbols with every rule and repeat written out. It bounds the depth of its term. */
enum { UNMEASURED = 0, MAX_REGULAR_SIZE = 2048, IRREGULAR };

typedef struct {
    bool nullable;
    uint32_t size;
} node_facts;

typedef struct {
    bool grounded; /* it is known not to be left recursive */
    bool visited, declared;
    grammar_part part;
} rule_facts;

typedef struct {
    grammar_builder *b;
    const gbnf_tree *tree;
    node_facts *nodes;
    rule_facts *rules;
    words waiting;          /* rules that are declared, and not yet compiled */
    int64_t automata_floor; /* with less fuel than this, only classes become automata */
} compiler;

#define NO_RULE UINT32_MAX

static uint32_t listed(const compiler *c, const gbnf_node *n, uint32_t index) {
    return c->tree->lists.at[n->first + index];
}

static uint32_t body_of(const compiler *c, uint32_t rule) {
    return c->tree->rules[rule].body;
}

/* ---- Empty texts and left recursion ---- */

/* Whether the node may be empty, as far as that is known of the rules that it names. */
static bool find_nullable(compiler *c, uint32_t id) {
    const gbnf_node *n = &c->tree->nodes[id];
    bool *nullable = &c->nodes[id].nullable;
    if (n->kind == GBNF_REFERENCE) return *nullable = c->nodes[body_of(c, n->rule)].nullable;
    if (n->kind < GBNF_SEQUENCE) return *nullable = n->kind == GBNF_LITERAL && !n->count;
    uint32_t count = 0;
    for (uint32_t i = 0; i < n->count; i++) count += find_nullable(c, listed(c, n, i));
    return *nullable = n->kind == GBNF_CHOICE ? count > 0 : count == n->count || (n->kind == GBNF_REPEAT && !n->least);
}

static bool learn_nullable(compiler *c, uint32_t rule) {
    bool was_nullable = c->nodes[body_of(c, rule)].nullable;
    return find_nullable(c, body_of(c, rule)) != was_nullable;
}

/* A rule that the node may start with and that is not grounded, or NO_RULE. */
static uint32_t ungrounded_start(const compiler *c, uint32_t id) {
    const gbnf_node *n = &c->tree->nodes[id];
    if (n->kind == GBNF_REFERENCE) return c->rules[n->rule].grounded ? NO_RULE : n->rule;
    for (uint32_t i = 0; n->kind >= GBNF_SEQUENCE && i < n->count; i++) {
        uint32_t rule = ungrounded_start(c, listed(c, n, i));
        if (rule != NO_RULE) return rule;
        if (n->kind == GBNF_SEQUENCE && !c->nodes[listed(c, n, i)].nullable) break;
    }
    return NO_RULE;
}

static bool learn_grounded(compiler *c, uint32_t rule) {
    if (c->rules[rule].grounded) return false;
    return c->rules[rule].grounded = ungrounded_start(c, body_of(c, rule)) == NO_RULE;
}

/* Calls `learn` on every rule until nothing changes. Grammars may be written top down or bottom up, so each pass goes
 * in both directions. */
static void learn_all(compiler *c, bool (*learn)(compiler *c, uint32_t rule)) {
    uint32_t count = c->tree->rule_count;
    for (bool changed = true; changed && term_burn(&c->b->terms, 2 * (size_t)c->tree->node_count);) {
        changed = false;
        for (uint32_t i = 0; i < 2 * count; i++) changed |= learn(c, i < count ? i : 2 * count - 1 - i);
    }
}

/* A rule that is left ungrounded leads into a cycle, and the error names a rule on that cycle. */
static void refuse_left_recursion(compiler *c) {
    uint32_t rule = 0;
    while (rule < c->tree->rule_count && c->rules[rule].grounded) rule++;
    if (rule == c->tree->rule_count || !builder_ok(c->b)) return;
    for (; !c->rules[rule].visited; rule = ungrounded_start(c, body_of(c, rule))) c->rules[rule].visited = true;
    const gbnf_rule *r = &c->tree->rules[rule];
    GBNF_FAIL(c->b, r->line, "the rule '%.*s' can start with itself (left recursion); write it as a repeat",
              GBNF_SHOW(r->name));
}

/* ---- Regular stretches ---- */

/* A node counts as IRREGULAR while it is being measured, so every node on a cycle ends up IRREGULAR. */
static uint32_t measure(compiler *c, uint32_t id, uint32_t depth) {
    const gbnf_node *n = &c->tree->nodes[id];
    if (c->nodes[id].size != UNMEASURED) return c->nodes[id].size;
    c->nodes[id].size = IRREGULAR;
    if (depth > GBNF_MAX_DEPTH || n->kind == GBNF_TOKEN || n->kind == GBNF_OTHER_TOKEN) return IRREGULAR;
    uint64_t size = n->kind == GBNF_LITERAL     ? n->count
                    : n->kind == GBNF_REFERENCE ? measure(c, body_of(c, n->rule), depth + 1)
                                                : 0;
    for (uint32_t i = 0; n->kind >= GBNF_SEQUENCE && i < n->count; i++) size += measure(c, listed(c, n, i), depth + 1);
    if (n->kind == GBNF_REPEAT) size *= MAX(n->most == UNBOUNDED ? n->least : n->most, 1);
    return c->nodes[id].size = (uint32_t)MIN(size + 1, IRREGULAR);
}

static pl_string literal_of(const compiler *c, const gbnf_node *n) {
    return (pl_string){buf_text(&c->tree->text) + n->first, n->count};
}

static term term_of(compiler *c, uint32_t id) {
    term_pool *p = &c->b->terms;
    const gbnf_node *n = &c->tree->nodes[id];
    if (!term_burn(p, 1)) return TERM_NONE;
    if (n->kind == GBNF_LITERAL) return term_text(p, literal_of(c, n));
    if (n->kind == GBNF_CLASS) return n->characters;
    if (n->kind == GBNF_REFERENCE) return term_of(c, body_of(c, n->rule));
    if (n->kind == GBNF_REPEAT) return term_repeat(p, term_of(c, listed(c, n, 0)), n->least, n->most);
    term whole = n->kind == GBNF_CHOICE ? TERM_NONE : TERM_EMPTY;
    for (uint32_t i = n->count; i--;)
        whole = (n->kind == GBNF_CHOICE ? term_either : term_then)(p, term_of(c, listed(c, n, i)), whole);
    return whole;
}

static bool try_text(compiler *c, term language, spelling how, grammar_part *out) {
    return part_text(c->b, term_without(&c->b->terms, language, TERM_EMPTY), how, 0, UNBOUNDED, out);
}

static void refuse_size(grammar_builder *b) {
    builder_fail(b, PL_ERR_INVALID, "grammar: it is too large to enforce");
}

static grammar_part text_part(compiler *c, term language, spelling how) {
    grammar_part made;
    if (!try_text(c, language, how, &made)) refuse_size(c->b);
    return made;
}

/* ---- Tokens ----
 * The matcher reads ordinary tokens as bytes, so one of those stands for its text, however that is cut. */

static grammar_part one_token(compiler *c, const gbnf_node *n) {
    grammar_builder *b = c->b;
    words ways = {0}, controls = {0};
    for (uint32_t i = 0; i < n->count; i += 2)
        for (uint32_t id = listed(c, n, i); id <= listed(c, n, i + 1) && term_burn(&b->terms, 1); id++) {
            if (vocab_is_end(b->vocab, (pl_token)id))
                words_push(&ways, PART_END);
            else if (vocab_is_silent(b->vocab, (pl_token)id))
                words_push(&controls, term_symbol(&b->terms, FIRST_CONTROL + id));
            else
                words_push(&ways, part_bytes(b, tokenizer_token_bytes(b->vocab->tokenizer, (pl_token)id)));
        }
    words_push(&ways, text_part(c, term_any_of(&b->terms, &controls), SPELL_BYTES));
    words_free(&controls);
    return part_any_of(b, &ways);
}

static term token_term(grammar_builder *b, uint32_t id) {
    term_pool *p = &b->terms;
    if (vocab_is_silent(b->vocab, (pl_token)id)) return term_symbol(p, FIRST_CONTROL + id);
    pl_string bytes = tokenizer_token_bytes(b->vocab->tokenizer, (pl_token)id);
    term rest = TERM_EMPTY;
    while (bytes.length--) rest = term_then(p, term_symbol(p, (uint8_t)bytes.data[bytes.length]), rest);
    return rest;
}

/* Any run of tokens in which none of the node's appears. */
static grammar_part other_tokens(compiler *c, const gbnf_node *n) {
    term_pool *p = &c->b->terms;
    words named = {0};
    for (uint32_t i = 0; i < n->count; i += 2)
        for (uint32_t id = listed(c, n, i); id <= listed(c, n, i + 1) && term_burn(p, 1); id++)
            words_push(&named, token_term(c->b, id));
    term holding_one = term_then(p, TERM_ALL, term_then(p, term_any_of(p, &named), TERM_ALL));
    words_free(&named);
    return text_part(c, term_not(p, holding_one), SPELL_BYTES);
}

/* ---- Parts ---- */

static grammar_part nonempty(compiler *c, uint32_t id);

/* Rules are compiled one after another, so that the depth of recursion here is that of a single rule. */
static grammar_part rule_part(compiler *c, uint32_t rule) {
    rule_facts *r = &c->rules[rule];
    if (!r->declared) {
        r->declared = true;
        r->part = part_declare(c->b);
        words_push(&c->waiting, rule);
    }
    return r->part;
}

static grammar_part with_empty(compiler *c, uint32_t id, grammar_part made) {
    return c->nodes[id].nullable ? grammar_optional(c->b, made) : made;
}

/* This works back from the last item. Either the text starts in this item, or this item is empty and the text starts in
 * a later one. */
static grammar_part sequence(compiler *c, const gbnf_node *n) {
    grammar_part rest = PART_NOTHING;
    bool rest_nullable = true;
    for (uint32_t i = n->count; i-- && builder_ok(c->b);) {
        uint32_t item = listed(c, n, i);
        grammar_part first = nonempty(c, item), after = rest_nullable ? grammar_optional(c->b, rest) : rest;
        grammar_part from_here = GRAMMAR_SEQUENCE(c->b, first, after);
        rest = c->nodes[item].nullable ? GRAMMAR_CHOICE(c->b, from_here, rest) : from_here;
        rest_nullable &= c->nodes[item].nullable;
    }
    return rest;
}

static grammar_part choice(compiler *c, const gbnf_node *n) {
    words ways = {0};
    for (uint32_t i = 0; i < n->count; i++) words_push(&ways, nonempty(c, listed(c, n, i)));
    return part_any_of(c->b, &ways);
}

static grammar_part repeat(compiler *c, const gbnf_node *n) {
    uint32_t item = listed(c, n, 0), least = c->nodes[item].nullable ? 1 : MAX(n->least, 1);
    const gbnf_node *meant = &c->tree->nodes[item];
    while (meant->kind == GBNF_REFERENCE && term_burn(&c->b->terms, 1))
        meant = &c->tree->nodes[body_of(c, meant->rule)];
    if (meant->kind == GBNF_OTHER_TOKEN && least == 1 && n->most == UNBOUNDED) return other_tokens(c, meant);
    grammar_part once = nonempty(c, item);
    return n->most == 1 ? once : part_repeat(c->b, once, least, n->most);
}

static grammar_part nonempty(compiler *c, uint32_t id) {
    const gbnf_node *n = &c->tree->nodes[id];
    if (!builder_ok(c->b)) return PART_NOTHING;
    /* An automaton can be far larger than its term. A failed attempt spends half the fuel, so no more are made after
     * it. */
    grammar_part made;
    if (n->kind >= GBNF_SEQUENCE && c->b->terms.fuel > c->automata_floor && measure(c, id, 0) != IRREGULAR &&
        try_text(c, term_of(c, id), SPELL_UTF8, &made))
        return made;
    switch (n->kind) {
    case GBNF_LITERAL:
        return n->count ? part_bytes(c->b, literal_of(c, n)) : PART_NOTHING;
    case GBNF_CLASS:
        return text_part(c, n->characters, SPELL_UTF8);
    case GBNF_TOKEN:
        return one_token(c, n);
    case GBNF_OTHER_TOKEN:
        GBNF_FAIL(c->b, n->line, "%s", "a token with '!' before it must be repeated with * or +");
        break;
    case GBNF_REFERENCE:
        return rule_part(c, n->rule);
    case GBNF_SEQUENCE:
        return sequence(c, n);
    case GBNF_CHOICE:
        return choice(c, n);
    case GBNF_REPEAT:
        return repeat(c, n);
    }
    return PART_NOTHING;
}

static grammar_part compile(compiler *c) {
    grammar_builder *b = c->b;
    learn_all(c, learn_nullable);
    learn_all(c, learn_grounded);
    refuse_left_recursion(c);
    grammar_part first = b->made->part_count;
    grammar_part root = with_empty(c, body_of(c, c->tree->root), rule_part(c, c->tree->root));
    for (size_t i = 0; i < c->waiting.count; i++) {
        uint32_t rule = c->waiting.at[i];
        part_define(b, c->rules[rule].part, nonempty(c, body_of(c, rule)));
    }
    b->terms.out_of_memory |= c->waiting.failed;
    part_settle(b, first);
    if (builder_ok(b) && !b->made->parts[root].viable)
        GBNF_FAIL(b, c->tree->rules[c->tree->root].line, "%s", "no text matches 'root': a rule in it never ends");
    return root;
}

grammar_part grammar_gbnf(grammar_builder *b, pl_string source) {
    if (!builder_ok(b)) return PART_NOTHING;
    gbnf_tree tree = {0};
    grammar_part root = PART_NOTHING;
    if (gbnf_parse(b, source, &tree)) {
        compiler c = {b, &tree, mem_zalloc(tree.node_count, sizeof *c.nodes),
                      mem_zalloc(tree.rule_count, sizeof *c.rules), .automata_floor = b->terms.fuel / 2};
        b->terms.out_of_memory |= !c.nodes || !c.rules;
        if (c.nodes && c.rules) root = compile(&c);
        mem_free(c.nodes);
        mem_free(c.rules);
        words_free(&c.waiting);
    }
    gbnf_tree_free(&tree);
    if (!builder_ok(b)) refuse_size(b); /* unless it has failed for another cause */
    return root;
}
