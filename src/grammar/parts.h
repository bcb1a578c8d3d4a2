/* What a grammar is made of, and the builder's own operations. */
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

/* Every grammar starts with these: no text, the empty text, the end of the reply, and bounded whitespace. */
enum { PART_NOTHING, PART_EMPTY, PART_END, PART_SPACE };
enum { MAX_LINE_BREAKS = 2, MAX_BLANKS = 64 };

/* The links of a set of members: the separator, the other member, and then each named one followed by its rule. */
enum { MEMBERS_SEPARATOR, MEMBERS_OTHER, MEMBERS_FIRST };
typedef enum { MEMBER_OPTIONAL, MEMBER_REQUIRED, MEMBER_IN_ORDER } member_rule;

/* The links of a list of distinct items: the separator, and then four for each way to write an item. Two items are the
 * same if they have the same tag and their texts have the same symbols, zeros at the end of a fraction aside. */
enum { DISTINCT_SEPARATOR, DISTINCT_FIRST };
enum { WAY_TAG, WAY_OPENING, WAY_TEXT, WAY_CLOSING, WAY_LINKS };
typedef enum { ITEM_NULL, ITEM_FALSE, ITEM_TRUE, ITEM_NUMBER, ITEM_STRING } item_tag;

typedef struct {
    part_kind kind;
    bool viable;           /* some text matches it; the others are never entered */
    bool nullable;         /* the empty text does */
    uint32_t first, count; /* in the grammar's links: a literal's symbols, or the parts inside */
    uint32_t least, most;  /* a text's symbols, or the items or members inside */

    /* A text's. */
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
    term_pool terms; /* its fuel is the whole builder's */
    words dfa_of;    /* by term and way of counting: its automaton plus 1, or 0 */
    pl_error error;  /* the first failure */
};

/* Whether there has been no failure, and there is fuel. */
bool builder_ok(grammar_builder *b);
void builder_fail(grammar_builder *b, pl_status status, const char *format, ...) PRINTF_LIKE(3);

/* Exactly these bytes, with no control tokens. */
grammar_part part_bytes(grammar_builder *b, pl_string bytes);

/* A text of `language` with `least` to `most` symbols; `least` must be 0 unless the language is every string. False if
 * it would take over half of the fuel that is left, which is then spent. */
bool part_text(grammar_builder *b, term language, spelling how, uint32_t least, uint32_t most, grammar_part *out);

grammar_part part_repeat(grammar_builder *b, grammar_part item, uint32_t least, uint32_t most);

/* `named` holds each member and then its rule, and is freed. `other` may be PART_NOTHING. `least` is 0 or 1. */
grammar_part part_members(grammar_builder *b, words *named, grammar_part other, grammar_part separator, uint32_t least,
                          uint32_t most);

/* Frees `ways`, whose parts must be viable and, if `least` is above 1, able to write that many distinct items. */
grammar_part part_distinct(grammar_builder *b, words *ways, grammar_part separator, uint32_t least, uint32_t most);

/* Frees the list. */
grammar_part part_any_of(grammar_builder *b, words *parts);

/* A part that is defined later, for recursion. part_settle then works out which parts from `first` on are viable. */
grammar_part part_declare(grammar_builder *b);
void part_define(grammar_builder *b, grammar_part declared, grammar_part definition);
void part_settle(grammar_builder *b, grammar_part first);

/* `text` with each control token as itself or spelled out. Its symbols are characters, or bytes for SPELL_BYTES.
 * `*shortest` is the fewest of them. */
term marker_term(grammar_builder *b, const char *text, spelling how, uint32_t *shortest);

/* The texts that reach a match of `ending` only at their end. */
term marker_first_match(term_pool *p, term ending);

/* One or more characters, none of them a control character or in `banned`, with no space at either end. */
term bare_key_term(term_pool *p, const char *banned);
