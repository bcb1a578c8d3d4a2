/* The structure of a compiled grammar, and the builder's internal operations.
 *
 * A grammar is a graph of *parts*. A *text* part is a regular language, compiled to an automaton (dfa.h). The others
 * are literals, whitespace, and ways to combine parts. A part's children, or a literal's symbols, are a range of the
 * grammar's `links`. */
#pragma once

#include <stdatomic.h>

#include "grammar/dfa.h"
#include "grammar/spelling.h"
#include "grammar/vocab.h"

typedef enum {
    KIND_LITERAL,
    KIND_TEXT,
    KIND_SPACE,
    KIND_SEQUENCE,
    KIND_CHOICE,
    KIND_REPEAT,
    KIND_MEMBERS,
    KIND_DISTINCT,
    KIND_END,
} part_kind;

/* Every grammar starts with these four parts. They match nothing at all, the empty text, the end of the reply, and a
 * bounded run of whitespace. */
enum { PART_NOTHING, PART_EMPTY, PART_END, PART_SPACE };
enum { MAX_LINE_BREAKS = 2, MAX_BLANKS = 64 };

/* The links of KIND_MEMBERS are the separator, the part for other members, and then each named member followed by its
 * member_rule. */
enum { MEMBERS_SEPARATOR, MEMBERS_OTHER, MEMBERS_FIRST };
typedef enum { MEMBER_OPTIONAL, MEMBER_REQUIRED, MEMBER_IN_ORDER } member_rule;

/* The links of KIND_DISTINCT, a list whose items may not repeat, are the separator and then four for each way to write
 * an item. Two items are equal if they have the same tag and the same symbols, ignoring zeros at the end of a
 * fraction. */
enum { DISTINCT_SEPARATOR, DISTINCT_FIRST };
enum { WAY_TAG, WAY_OPENING, WAY_TEXT, WAY_CLOSING, WAY_LINKS };
typedef enum { ITEM_NULL, ITEM_FALSE, ITEM_TRUE, ITEM_NUMBER, ITEM_STRING } item_tag;

typedef struct {
    part_kind kind;
    bool viable;           /* some text matches it; a part that is not viable is never entered */
    bool nullable;         /* the empty text matches it */
    uint32_t first, count; /* in the grammar's links: a literal's symbols, or the parts inside */
    uint32_t least, most;  /* bounds on a text's symbols, or on the items or members inside */

    /* These are only for KIND_TEXT. */
    uint32_t dfa;
    spelling spelling;
    grammar_part closing; /* of a thought; otherwise PART_NOTHING */
} part;

typedef struct {
    const void *key;
    grammar_part root;
} grammar_check;

/* It does not change once compiled. */
struct grammar {
    _Atomic uint32_t users;
    const grammar_vocab *vocab;
    part *parts;
    dfa *dfas;
    uint32_t part_count, dfa_count;
    words links;
    grammar_part root;
    uint32_t budget;
    grammar_check *checks;
    size_t check_count, check_capacity;
    buf begun; /* the start of the reply, which the caller wrote */
};

struct grammar_builder {
    grammar *made;
    grammar_vocab *vocab;
    size_t part_capacity, dfa_capacity;
    term_pool terms; /* its fuel pays for all of the builder's work */
    words dfa_of;    /* by term and way of counting: its automaton plus 1, or 0 */
    pl_error error;  /* the first failure */
};

/* Whether there has been no failure, and fuel is left. */
bool builder_ok(grammar_builder *b);
void builder_fail(grammar_builder *b, pl_status status, const char *format, ...) PRINTF_LIKE(3);

/* Exactly these bytes, with no control tokens. */
grammar_part part_bytes(grammar_builder *b, pl_string bytes);

/* Makes a text part for `language`, with `least` to `most` symbols. `least` must be 0 unless the language is every
 * string. Returns false if that would take over half of the remaining fuel, and that half is then spent. */
bool part_text(grammar_builder *b, term language, spelling how, uint32_t least, uint32_t most, grammar_part *out);

grammar_part part_repeat(grammar_builder *b, grammar_part item, uint32_t least, uint32_t most);

/* `named` holds each member followed by its rule, and this frees it. `other` may be PART_NOTHING. `least` is 0 or 1. */
grammar_part part_members(grammar_builder *b, words *named, grammar_part other, grammar_part separator, uint32_t least,
                          uint32_t most);

/* Makes a list of distinct items, and frees `ways`. Their parts must be viable, and able to write `least` distinct
 * items if that is above 1. */
grammar_part part_distinct(grammar_builder *b, words *ways, grammar_part separator, uint32_t least, uint32_t most);

/* Makes a choice among the parts, and frees the list. */
grammar_part part_any_of(grammar_builder *b, words *parts);

/* For recursion, a part may be declared first and defined later. After the definitions, part_settle works out which of
 * the parts from `first` on are viable. */
grammar_part part_declare(grammar_builder *b);
void part_define(grammar_builder *b, grammar_part declared, grammar_part definition);
void part_settle(grammar_builder *b, grammar_part first);

/* Matches `text`, where each control token may be that token or be spelled out. The symbols are characters, or bytes
 * for SPELL_BYTES. `*shortest` gets the fewest symbols that a match has. */
term marker_term(grammar_builder *b, const char *text, spelling how, uint32_t *shortest);

/* Matches the texts that end with a match of `ending` and hold no earlier one. */
term marker_first_match(term_pool *p, term ending);

/* One or more characters, none of them a control character or in `banned`, with no space at either end. */
term bare_key_term(term_pool *p, const char *banned);
