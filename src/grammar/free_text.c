/* Text that runs up to a marker: free text and thoughts. */
#include <string.h>

#include "base/mem.h"
#include "base/utf8.h"
#include "grammar/parts.h"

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

static term goes_past(term_pool *p, term ending) {
    return term_then(p, ending, term_not(p, TERM_EMPTY));
}

term marker_first_match(term_pool *p, term ending) {
    return term_without(p, ending, goes_past(p, ending));
}

/* The texts that end with the trigger. */
static term ending_of(grammar_builder *b, const grammar_trigger *trigger) {
    static const uint32_t space[] = {'\t', '\r' + 1, ' ', ' ' + 1};
    term_pool *p = &b->terms;
    term before = trigger->at_start ? term_repeat(p, term_set(p, space, COUNT_OF(space)), 0, UNBOUNDED) : TERM_ALL;
    return term_then(p, before, marker_term(b, trigger->text, SPELL_BYTES, &(uint32_t){0}));
}

static grammar_part any_bytes(grammar_builder *b, term language) {
    grammar_part made;
    if (!part_text(b, language, SPELL_BYTES, 0, UNBOUNDED, &made))
        builder_fail(b, PL_ERR_INVALID, "the schemas and tools are too large to enforce");
    return made;
}

grammar_part grammar_free_text(grammar_builder *b, const grammar_trigger *triggers, size_t count, bool may_end) {
    term_pool *p = &b->terms;
    term fired = TERM_NONE, banned = TERM_NONE;
    for (const grammar_trigger *t = triggers; t < triggers + count; t++) {
        fired = term_either(p, fired, ending_of(b, t));
        if (t->banned) banned = term_either(p, banned, ending_of(b, t));
    }
    term too_far = term_either(p, goes_past(p, fired), banned);
    words ways = {0};
    for (const grammar_trigger *t = triggers; t < triggers + count; t++)
        if (!t->banned)
            words_push(&ways, GRAMMAR_SEQUENCE(b, any_bytes(b, term_without(p, ending_of(b, t), too_far)), t->then));
    if (may_end)
        words_push(&ways, GRAMMAR_SEQUENCE(b, any_bytes(b, term_not(p, term_then(p, fired, TERM_ALL))), PART_END));
    return part_any_of(b, &ways);
}

grammar_part grammar_thought(grammar_builder *b, const char *terminator, uint32_t budget, const char *closing) {
    term ending = ending_of(b, &(grammar_trigger){.text = terminator});
    grammar_part forced = budget == PL_NO_LIMIT ? PART_NOTHING : grammar_literal(b, closing);
    grammar_part thought = any_bytes(b, marker_first_match(&b->terms, ending));
    if (thought != PART_NOTHING) b->made->parts[thought].closing = forced;
    b->made->budget = MIN(b->made->budget, budget);
    return thought;
}
