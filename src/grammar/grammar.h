/* Constrained decoding: a grammar describes what a reply may be, and is compiled against a vocabulary. Both happen on
 * the thread that submits the request. matcher.h then turns the grammar into token masks.
 *
 * A grammar is built from *parts*, bottom up, and one part may be used many times. The builder remembers its first
 * failure and later calls do nothing, so check only the result of grammar_compile. It keeps no pointer to the texts and
 * schemas that it is given.
 *
 * Where a literal, a trigger or a terminator spells a control token, it means that token. A trigger or a terminator
 * also fires when ordinary tokens spell the same text. Other control tokens may come only in free text and in
 * thoughts. */
#pragma once

#include "base/json.h"
#include "tokenizer/tokenizer.h"

typedef struct grammar_vocab grammar_vocab;
typedef struct grammar_builder grammar_builder;
typedef struct grammar grammar;
typedef uint32_t grammar_part;

/* Create this once for a model. Any thread may then use it. `size` is the number of logits, and `ends` are the tokens
 * that end a reply. The tokenizer must outlive it. */
pl_status grammar_vocab_create(const tokenizer *t, uint32_t size, const pl_token *ends, size_t end_count,
                               grammar_vocab **out, pl_error *error);
void grammar_vocab_destroy(grammar_vocab *vocab);

/* Returns NULL when out of memory. */
grammar_builder *grammar_builder_create(grammar_vocab *vocab);
void grammar_builder_destroy(grammar_builder *b);

/* Exactly this text, which may be empty. */
grammar_part grammar_literal(grammar_builder *b, const char *text);

/* Whitespace, possibly none: at most two line breaks and 64 spaces or tabs. Two of these in a row allow twice that. */
grammar_part grammar_space(grammar_builder *b);

typedef struct {
    const json_t *schema; /* NULL is any value */
    const json_t *root;   /* what "$ref" is relative to; NULL means `schema` */
    const char *path;     /* starts the path in an error, as in "tools[2].function.parameters" */
    /* With this, compiling never fails: a keyword that cannot be enforced is left out, and a schema that nothing
     * satisfies allows any value. An object's required keys may then also come in any order, as its optional ones
     * always may. */
    bool lenient;
    bool object_only; /* as if the schema also said "type": "object" */

    /* Also allows Python's spellings, at every depth: True, False, None, and strings and keys in single quotes. Those
     * may hold raw line breaks and tabs, and the escapes \' \" \\ \n \r \t and \uXXXX. */
    bool python;
    /* If this marker is set, a string is written without escapes between two copies of it, and may not contain it. Null
     * may then also be written None. A key may be written like a string, or without quotes. To go without quotes it
     * must have no space at either end and none of :,{}[] and, unless the schema names it, none of <" either. */
    const char *raw_quote;
} grammar_schema;

/* A JSON value, with grammar_space between its tokens but not around it (docs/schemas.md). What cannot be enforced is
 * PL_ERR_INVALID and names its path. */
grammar_part grammar_json(grammar_builder *b, const grammar_schema *schema);

/* A value followed by `terminator`. A string is written without quotes or escapes, and may not contain the terminator.
 * Any other value is JSON. If the schema allows several types, the same text may be valid as more than one of them. */
grammar_part grammar_bare_value(grammar_builder *b, const grammar_schema *schema, const char *terminator);

/* The texts that a regular expression matches whole. What cannot be enforced is PL_ERR_INVALID. */
grammar_part grammar_regex(grammar_builder *b, pl_string source);

/* Returns what a "$ref" points to, or NULL. `at` is the text after its #. */
const json_t *grammar_follow_pointer(const json_t *root, const char *at, bool *out_of_memory);

grammar_part grammar_sequence(grammar_builder *b, const grammar_part *parts, size_t count);
grammar_part grammar_choice(grammar_builder *b, const grammar_part *parts, size_t count);
grammar_part grammar_optional(grammar_builder *b, grammar_part inside);
grammar_part grammar_repeat(grammar_builder *b, grammar_part item); /* zero or more times */

typedef struct {
    grammar_part part;
    bool required;
} grammar_member;

/* A set of members, with `separator` between neighbours. Each comes at most once, and every required one must come.
 * `*other`, unless it is NULL, may come any number of times at any place. Without `any_order`, the required members
 * come in the order given, and only the optional ones may come at any place. No member may match the empty text, though
 * the separator may. */
grammar_part grammar_members(grammar_builder *b, const grammar_member *members, size_t count, const grammar_part *other,
                             grammar_part separator, bool any_order);

#define GRAMMAR_PARTS(...)                                                                                             \
    (const grammar_part[]){__VA_ARGS__}, sizeof((grammar_part[]){__VA_ARGS__}) / sizeof(grammar_part)
#define GRAMMAR_SEQUENCE(b, ...) grammar_sequence(b, GRAMMAR_PARTS(__VA_ARGS__))
#define GRAMMAR_CHOICE(b, ...) grammar_choice(b, GRAMMAR_PARTS(__VA_ARGS__))

/* The whitespace around a whole value or tool call: at most four characters, of which two may be line breaks. It is
 * shorter than grammar_space because a model that wants to write words there can write only whitespace, and uses up all
 * that is allowed. */
grammar_part grammar_margin(grammar_builder *b);

/* What a marker (markup/marker.h) matches, with grammar_space for each gap. NULL is the empty text. */
grammar_part grammar_marker(grammar_builder *b, const char *marker);

/* The name of a parameter, written as it is: 1 to 64 characters, none of them a control character or in `banned`, with
 * no space at either end. It is not one of the keys of `taken`. */
grammar_part grammar_bare_key(grammar_builder *b, const char *banned, json_t *taken);

typedef struct {
    const char *text;  /* a marker */
    grammar_part then; /* what must follow the trigger's text; the free text ends there */
    bool banned;       /* the text may not appear at all */
    bool at_start;     /* it fires only if just whitespace and control tokens precede it */

    /* If this is set, the trigger fires only once its text has been followed by one of this object's keys and the
     * marker `named`. `then` still starts right after the trigger's text. */
    json_t *names;
    const char *named;

    const char *unseen; /* with `at_start`: a marker that may come first, since the reader drops it. May be NULL */
} grammar_trigger;

/* Any tokens up to the first trigger, followed by that trigger's `then`. With `may_end`, the reply may also end before
 * any trigger has fired. */
grammar_part grammar_free_text(grammar_builder *b, const grammar_trigger *triggers, size_t count, bool may_end);

/* Any tokens that do not complete the marker. */
grammar_part grammar_text_without(grammar_builder *b, const char *marker);

/* A block of reasoning: any tokens up to and including the first match of the marker `terminator`. The reply cannot end
 * inside it. Once the reply has `budget` tokens, which may be PL_NO_LIMIT, the text `closing` is forced instead. A
 * grammar has only one budget, the smallest that was given. */
grammar_part grammar_thought(grammar_builder *b, const char *terminator, uint32_t budget, const char *closing);

/* Makes the grammar of a reply that is `root` followed by an end token. Destroy the builder afterwards. The grammar is
 * reference counted, and any thread may retain and release it. The vocabulary must outlive it. */
pl_status grammar_compile(grammar_builder *b, grammar_part root, grammar **out, pl_error *error);
grammar *grammar_retain(grammar *g);
void grammar_release(grammar *g);        /* NULL is allowed */
size_t grammar_memory(const grammar *g); /* in bytes */

/* Makes the grammar describe only the rest of a reply that starts with `text`. No other thread may have it yet. */
pl_status grammar_continue(grammar *g, pl_string text, pl_error *error);

/* Whether `text`, encoded with its control tokens, is a whole reply. */
bool grammar_accepts(grammar *g, const char *text, size_t length);

/* A reply may match the grammar in more than one way, and the code that parses it must then know which. For that, a
 * *check* is an extra part, outside the root, against which a piece of the reply can be tested afterwards. `key` is any
 * address, and serves as its name. */
void grammar_add_check(grammar_builder *b, const void *key, grammar_part checked);

/* Returns false only if the grammar has that check and the text fails it. `g` may be NULL. */
bool grammar_passes_check(const grammar *g, const void *key, pl_string text);
