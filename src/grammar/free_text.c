/* Builds the parts for markers, and for text that runs up to a marker: free text and thoughts. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/utf8.h"
#include "grammar/parts.h"
#include "markup/marker.h"

static term spelled_out(term_pool *p, pl_string text, spelling how) {
    if (how != SPELL_BYTES) return term_text(p, text);
    term rest = TERM_EMPTY;
    while (text.length--) rest = term_then(p, term_symbol(p, (uint8_t)text.data[text.length]), rest);
    return rest;
}

term marker_term(grammar_builder *b, const char *text, spelling how, uint32_t *shortest) {
    term_pool *p = &b->terms;
    term whole = TERM_EMPTY;
    *shortest = 0;
    if (!*text) builder_fail(b, PL_ERR_INVALID, "a trigger or a terminator is empty");
    for (const char *plain = text, *at = text, *end = text + strlen(text); plain < end;) {
        pl_token control = vocab_control_at(b->vocab, (pl_string){at, (size_t)(end - at)});
        if (control == TOKEN_NONE && at < end) {
            *shortest += how == SPELL_BYTES || !utf8_is_continuation(*at);
            at++;
            continue;
        }
        whole = term_then(p, whole, spelled_out(p, (pl_string){plain, (size_t)(at - plain)}, how));
        if (control == TOKEN_NONE) break;
        pl_string name = tokenizer_token_bytes(b->vocab->tokenizer, control);
        term token = term_symbol(p, FIRST_CONTROL + (uint32_t)control);
        whole = term_then(p, whole, term_either(p, token, spelled_out(p, name, how)));
        ++*shortest;
        plain = at += name.length;
    }
    return whole;
}

term marker_first_match(term_pool *p, term ending) {
    return term_without(p, ending, term_then(p, ending, term_not(p, TERM_EMPTY)));
}

static grammar_part any_bytes(grammar_builder *b, term language) {
    grammar_part made;
    if (!part_text(b, language, SPELL_BYTES, 0, UNBOUNDED, &made))
        builder_fail(b, PL_ERR_INVALID, "the schemas and tools are too large to enforce");
    return made;
}

/* ---- Markers ---- */

static term any_whitespace(term_pool *p) {
    static const uint32_t space[] = {'\t', '\r' + 1, ' ', ' ' + 1};
    return term_repeat(p, term_set(p, space, COUNT_OF(space)), 0, UNBOUNDED);
}

static term any_id(term_pool *p) {
    static const uint32_t members[] = {'-', '.' + 1, '0', '9' + 1, 'A', 'Z' + 1, '_', '_' + 1, 'a', 'z' + 1};
    return term_repeat(p, term_set(p, members, COUNT_OF(members)), 1, MARKER_MAX_ID);
}

static term any_key_of(term_pool *p, json_t *object, spelling how) {
    words keys = {0};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        words_push(&keys, spelled_out(p, text_from(json_object_iter_key(at)), how));
    term any = term_any_of(p, &keys);
    words_free(&keys);
    return any;
}

/* The result is the caller's. NULL after a failure, which the builder then knows of. */
static char *terminated(grammar_builder *b, pl_string text) {
    char *copy = mem_strndup(text.data, text.length);
    b->terms.out_of_memory |= !copy;
    return copy;
}

/* Matches every text that marker_take would. Unlike the marker's part, it has no bound on whitespace and also matches
 * control tokens that are spelled out. Whatever the reply's parser would take for a trigger must fire it. */
static term marker_language(grammar_builder *b, const char *marker) {
    term_pool *p = &b->terms;
    marker_piece piece = marker ? marker_next(&marker) : (marker_piece){.kind = PIECE_END};
    if (piece.kind == PIECE_END) return TERM_EMPTY;
    term first = piece.kind == PIECE_GAP ? any_whitespace(p) : any_id(p);
    if (piece.kind == PIECE_EITHER)
        first = term_either(p, marker_language(b, piece.first), marker_language(b, piece.second));
    if (piece.kind == PIECE_TEXT) {
        char *text = terminated(b, piece.text);
        first = text ? marker_term(b, text, SPELL_BYTES, &(uint32_t){0}) : TERM_NONE;
        mem_free(text);
    }
    return term_then(p, first, marker_language(b, marker));
}

grammar_part grammar_margin(grammar_builder *b) {
    enum { MOST_CHARACTERS = 4, MOST_LINE_BREAKS = 2 };
    term_pool *p = &b->terms;
    term spaces = term_repeat(p, term_either(p, term_symbol(p, ' '), term_symbol(p, '\t')), 0, UNBOUNDED);
    term line_break = term_then(p, term_optional(p, term_symbol(p, '\r')), term_symbol(p, '\n'));
    term lines = term_then(p, spaces, term_repeat(p, term_then(p, line_break, spaces), 0, MOST_LINE_BREAKS));
    return any_bytes(b, term_both(p, lines, term_characters(p, 0, MOST_CHARACTERS)));
}

static grammar_part piece_part(grammar_builder *b, marker_piece piece) {
    if (piece.kind == PIECE_GAP) return piece.is_margin ? grammar_margin(b) : grammar_space(b);
    if (piece.kind == PIECE_ID) return any_bytes(b, any_id(&b->terms));
    if (piece.kind == PIECE_EITHER)
        return GRAMMAR_CHOICE(b, grammar_marker(b, piece.first), grammar_marker(b, piece.second));
    char *text = terminated(b, piece.text);
    grammar_part made = text ? grammar_literal(b, text) : PART_NOTHING;
    mem_free(text);
    return made;
}

grammar_part grammar_marker(grammar_builder *b, const char *marker) {
    words pieces = {0};
    for (marker_piece piece; marker && (piece = marker_next(&marker)).kind != PIECE_END;)
        words_push(&pieces, piece_part(b, piece));
    b->terms.out_of_memory |= pieces.failed;
    grammar_part made = grammar_sequence(b, pieces.at, pieces.count);
    words_free(&pieces);
    return made;
}

term bare_key_term(term_pool *p, const char *banned) {
    term character = term_range(p, ' ', LAST_CHARACTER);
    for (; *banned; banned++) character = term_without(p, character, term_symbol(p, (uint8_t)*banned));
    term visible = term_without(p, character, term_symbol(p, ' '));
    return term_then(p, visible, term_optional(p, term_then(p, term_repeat(p, character, 0, UNBOUNDED), visible)));
}

grammar_part grammar_bare_key(grammar_builder *b, const char *banned, json_t *taken) {
    term_pool *p = &b->terms;
    grammar_part made;
    term language = term_without(p, bare_key_term(p, banned), any_key_of(p, taken, SPELL_UTF8));
    if (!part_text(b, language, SPELL_UTF8, 0, MARKER_MAX_ID, &made))
        builder_fail(b, PL_ERR_INVALID, "the schemas and tools are too large to enforce");
    return made;
}

/* ---- Free text ---- */

static term trigger_start(grammar_builder *b, const grammar_trigger *trigger) {
    term_pool *p = &b->terms;
    if (!trigger->at_start) return TERM_ALL;
    term unseen = term_either(p, term_range(p, FIRST_CONTROL, LAST_SYMBOL), marker_language(b, trigger->unseen));
    return term_repeat(p, term_either(p, any_whitespace(p), unseen), 0, UNBOUNDED);
}

/* The texts in which none of the triggers fires. */
static grammar_part quiet_text(grammar_builder *b, const grammar_trigger *triggers, size_t count) {
    term_pool *p = &b->terms;
    term fired = TERM_NONE;
    for (const grammar_trigger *t = triggers; t < triggers + count; t++) {
        term named =
            t->names ? term_then(p, any_key_of(p, t->names, SPELL_BYTES), marker_language(b, t->named)) : TERM_EMPTY;
        fired =
            term_either(p, fired, term_then(p, trigger_start(b, t), term_then(p, marker_language(b, t->text), named)));
    }
    return any_bytes(b, term_not(p, term_then(p, fired, TERM_ALL)));
}

/* The text without triggers and each trigger's own part are followed side by side. A trigger's last byte ends the
 * former. */
grammar_part grammar_free_text(grammar_builder *b, const grammar_trigger *triggers, size_t count, bool may_end) {
    words ways = {0}, endings = {0};
    if (may_end) words_push(&endings, PART_END);
    for (const grammar_trigger *t = triggers; t < triggers + count; t++) {
        if (t->banned) continue;
        term before = t->at_start ? trigger_start(b, t) : TERM_EMPTY;
        grammar_part text = any_bytes(b, term_then(&b->terms, before, marker_language(b, t->text)));
        words_push(t->at_start ? &ways : &endings, GRAMMAR_SEQUENCE(b, text, t->then));
    }
    words_push(&ways, GRAMMAR_SEQUENCE(b, quiet_text(b, triggers, count), part_any_of(b, &endings)));
    return part_any_of(b, &ways);
}

grammar_part grammar_text_without(grammar_builder *b, const char *marker) {
    return quiet_text(b, &(grammar_trigger){.text = marker}, 1);
}

grammar_part grammar_thought(grammar_builder *b, const char *terminator, uint32_t budget, const char *closing) {
    term ending = term_then(&b->terms, TERM_ALL, marker_language(b, terminator));
    grammar_part forced = budget == PL_NO_LIMIT ? PART_NOTHING : grammar_literal(b, closing);
    grammar_part thought = any_bytes(b, marker_first_match(&b->terms, ending));
    if (thought != PART_NOTHING) b->made->parts[thought].closing = forced;
    b->made->budget = MIN(b->made->budget, budget);
    return thought;
}
