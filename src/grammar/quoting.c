/* Builds strings and keys in each kind of quotes that is allowed: JSON's, Python's, or a raw marker. */
#include "base/mem.h"
#include "grammar/schema.h"

size_t quotings(schema_compiler *c, bool is_listed, quoting out[MAX_QUOTINGS]) {
    const char *marker = c->source->raw_quote;
    if (marker) {
        out[0] = (quoting){grammar_literal(c->builder, marker), PART_EMPTY, SPELL_UTF8, .terminator = marker};
        return 1;
    }
    grammar_part quote = punctuation(c, "\"");
    out[0] = (quoting){quote, quote, .how = is_listed ? SPELL_JSON_TIGHT : SPELL_JSON};
    if (!c->source->python) return 1;
    quote = punctuation(c, "'");
    out[1] = (quoting){quote, quote, .how = is_listed ? SPELL_PYTHON_TIGHT : SPELL_PYTHON};
    return 2;
}

/* The maximum length is enforced by counting. So is the minimum if there is no other condition, and otherwise it
 * becomes part of the language. */
bool quoted_text(schema_compiler *c, const quoting *q, term language, uint32_t least, uint32_t most,
                 grammar_part *out) {
    term_pool *p = c->terms;
    bool counts_least = language == TERM_ALL && !q->terminator;
    if (least > most) language = TERM_NONE;
    language = term_both(p, language, term_characters(p, counts_least ? 0 : least, UNBOUNDED));
    if (q->terminator) {
        uint32_t length;
        term marker = marker_term(c->builder, q->terminator, SPELL_UTF8, &length);
        language = term_both(p, term_then(p, language, marker), marker_first_match(p, term_then(p, TERM_ALL, marker)));
        pl_token control = vocab_control_at(c->builder->vocab, text_from(q->terminator));
        if (q->has_one_ending && control != TOKEN_NONE && length == 1)
            language =
                term_both(p, language, term_then(p, TERM_ALL, term_symbol(p, FIRST_CONTROL + (uint32_t)control)));
        most = (uint32_t)MIN((uint64_t)most + length, UNBOUNDED);
    }
    return part_text(c->builder, language, q->how, counts_least ? least : 0, most, out);
}

/* ---- Keys ---- */

/* Whether a reader can tell where the key starts and ends without quotes. */
static bool may_be_bare(pl_string key, const char *marker) {
    for (size_t at = 0; at < key.length; at++) {
        pl_string rest = {key.data + at, key.length - at};
        if ((uint8_t)*rest.data < ' ' || strchr(":,{}[]", *rest.data) || text_starts_with(rest, text_from(marker)))
            return false;
    }
    return key.length && key.data[0] != ' ' && key.data[key.length - 1] != ' ';
}

static bool has_one_spelling(pl_string key) {
    for (size_t at = 0; at < key.length; at++)
        if (!spelling_is_never_escaped((uint8_t)key.data[at])) return false;
    return true;
}

grammar_part named_key(schema_compiler *c, pl_string key) {
    quoting each[MAX_QUOTINGS];
    words ways = {0};
    if (c->source->raw_quote && may_be_bare(key, c->source->raw_quote)) words_push(&ways, part_bytes(c->builder, key));
    for (size_t i = 0, count = quotings(c, true, each); i < count; i++) {
        grammar_part inside;
        if (!each[i].terminator && has_one_spelling(key))
            inside = part_bytes(c->builder, key);
        else if (!quoted_text(c, &each[i], term_text(c->terms, key), 0, UNBOUNDED, &inside))
            builder_fail(c->builder, PL_ERR_INVALID, "%s: it is too large to enforce", c->source->path);
        words_push(&ways, GRAMMAR_SEQUENCE(c->builder, each[i].opening, inside, each[i].closing));
    }
    return part_any_of(c->builder, &ways);
}

bool other_key(schema_compiler *c, term language, grammar_part *out) {
    term_pool *p = c->terms;
    quoting each[MAX_QUOTINGS];
    words ways = {0};
    grammar_part inside;
    bool fits = true;
    if (c->source->raw_quote) {
        term word = bare_key_term(p, ":,{}[]<\"");
        fits = part_text(c->builder, term_both(p, language, word), SPELL_UTF8, 0, UNBOUNDED, &inside);
        words_push(&ways, inside);
    }
    for (size_t i = 0, count = quotings(c, false, each); i < count; i++) {
        fits &= quoted_text(c, &each[i], language, 0, UNBOUNDED, &inside);
        words_push(&ways, GRAMMAR_SEQUENCE(c->builder, each[i].opening, inside, each[i].closing));
    }
    *out = part_any_of(c->builder, &ways);
    return fits;
}
