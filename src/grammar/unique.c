/* Compiles "uniqueItems" into the ways to write one item. distinct.c then keeps the items from repeating. */
#include "base/mem.h"
#include "grammar/number.h"
#include "grammar/schema.h"

typedef struct {
    schema_compiler *compiler;
    demand item;
    words ways;
    uint32_t missing; /* how many more values it takes to fill the shortest list */
} item_ways;

static void add_way(item_ways *w, item_tag tag, grammar_part opening, grammar_part text, grammar_part closing) {
    closing = GRAMMAR_SEQUENCE(w->compiler->builder, closing, PART_SPACE);
    if (opening != PART_NOTHING && text != PART_NOTHING)
        words_append(&w->ways, (uint32_t[WAY_LINKS]){tag, opening, text, closing}, WAY_LINKS);
}

/* `language` must have one text for each value. */
static void count_values(item_ways *w, term language, uint32_t longest) {
    dfa d;
    if (!w->missing || !dfa_build(w->compiler->terms, language, false, &d)) return;
    w->missing -= dfa_count_texts(w->compiler->terms, &d, longest, w->missing);
    dfa_free(&d);
}

/* A word may have several spellings, so it is written as the opening of an empty text. */
static void add_word(item_ways *w, item_tag tag, const json_t *value) {
    schema_compiler *c = w->compiler;
    term language = term_both(c->terms, word_language(c, value), scalar_language(c, w->item, schema_type_of(value)));
    grammar_part word, empty;
    part_text(c->builder, language, SPELL_BYTES, 0, UNBOUNDED, &word);
    part_text(c->builder, TERM_EMPTY, SPELL_BYTES, 0, UNBOUNDED, &empty);
    add_way(w, tag, word, empty, PART_EMPTY);
    w->missing -= w->missing && word != PART_NOTHING;
}

static void add_numbers(item_ways *w) {
    schema_compiler *c = w->compiler;
    words each = {0};
    demand_expand(c, w->item, TYPE_NUMBER, &each);
    for (size_t i = 0; i < each.count; i++) each.at[i] = number_language(c, each.at[i], true);
    term language = term_any_of(c->terms, &each);
    words_free(&each);
    grammar_part text;
    if (!part_text(c->builder, language, SPELL_NUMBER, 0, MAX_NUMBER_DIGITS, &text))
        builder_fail(c->builder, PL_ERR_INVALID, "%s: it is too large to enforce", c->source->path);
    add_way(w, ITEM_NUMBER, PART_EMPTY, text, PART_EMPTY);
    count_values(w, term_both(c->terms, language, number_texts(c->terms, NUMBERS_SHORTEST)), MAX_NUMBER_DIGITS);
}

static void add_strings(item_ways *w) {
    schema_compiler *c = w->compiler;
    term_pool *p = c->terms;
    words each = {0};
    demand_expand(c, w->item, TYPE_STRING, &each);
    for (size_t i = 0; i < each.count; i++) {
        quoting q[MAX_QUOTINGS];
        for (size_t j = 0, count = quotings(c, string_is_listed(c, each.at[i]), q); j < count; j++) {
            q[j].has_one_ending = true;
            add_way(w, ITEM_STRING, q[j].opening, string_part(c, each.at[i], &q[j]), q[j].closing);
        }
    }
    words_free(&each);
    term language = term_both(p, scalar_language(c, w->item, TYPE_STRING), term_characters(p, 0, UNBOUNDED));
    if (c->source->raw_quote)
        language = term_without(p, language, term_search(p, term_text(p, text_from(c->source->raw_quote))));
    count_values(w, language, UNBOUNDED);
}

grammar_part unique_items(schema_compiler *c, demand item, uint32_t least, uint32_t most) {
    item_ways w = {c, item, .missing = least > 1 ? least : 0};
    add_word(&w, ITEM_NULL, json_null());
    add_word(&w, ITEM_FALSE, json_false());
    add_word(&w, ITEM_TRUE, json_true());
    add_numbers(&w);
    add_strings(&w);
    grammar_part list = part_distinct(c->builder, &w.ways, spaced(c, ","), least, most);
    return w.missing ? PART_NOTHING : list;
}
