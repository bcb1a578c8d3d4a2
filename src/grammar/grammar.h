/* Describes what a reply may be, and compiles that against a vocabulary. The caller's thread does both.
 *
 * Parts are combined bottom up, and one part may be used many times. The first failure stays in the builder: later
 * calls do nothing, and grammar_compile reports it, so check only there. Texts and schemas are not kept.
 *
 * Control tokens: where a literal, a trigger or a terminator spells one, the token itself is meant. A trigger or a
 * terminator also fires when ordinary tokens spell it. Other control tokens may come only in free text and thoughts. */
#pragma once

#include "base/json.h"
#include "tokenizer/tokenizer.h"

typedef struct grammar_vocab grammar_vocab;
typedef struct grammar_builder grammar_builder;
typedef struct grammar grammar;
typedef uint32_t grammar_part;

/* Once for a model; any thread may then use it. `size` is the number of logits, and `ends` are the tokens that end a
 * reply. The tokenizer must outlive it. */
pl_status grammar_vocab_create(const tokenizer *t, uint32_t size, const pl_token *ends, size_t end_count,
                               grammar_vocab **out, pl_error *error);
void grammar_vocab_destroy(grammar_vocab *vocab);

/* NULL when out of memory. */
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
    /* Never fails: a keyword that cannot be enforced is left out, and a schema that nothing satisfies is any value.
     * The keys of an object may then come in any order, and not only the optional ones. */
    bool lenient;
    bool object_only; /* as if the schema also said "type": "object" */

    /* Beside JSON's spellings, at every depth: True, False, None, and strings and keys in single quotes, with the
     * escapes \' \" \\ \n \r \t and \uXXXX, and with raw line breaks and tabs. */
    bool python;
    /* Unless NULL, a string is written with no escapes between two copies of this marker, which it never holds, and
     * null may be None. A key is written like a string, or bare: one that the schema names if it has none of :,{}[] and
     * no space at either end, and any other if it also has none of <". */
    const char *raw_quote;
} grammar_schema;

/* A JSON value, with grammar_space between its tokens but not around it (docs/schemas.md). What cannot be enforced is
 * PL_ERR_INVALID and names its path. */
grammar_part grammar_json(grammar_builder *b, const grammar_schema *schema);

/* A value and then `terminator`. A string is written raw, with no quotes or escapes, and never holds the terminator;
 * any other value is JSON. Where the schema allows several types, a text may be readable as more than one. */
grammar_part grammar_bare_value(grammar_builder *b, const grammar_schema *schema, const char *terminator);

/* The texts that a regular expression matches whole. What cannot be enforced is PL_ERR_INVALID. */
grammar_part grammar_regex(grammar_builder *b, pl_string source);

/* What a "$ref" points to, or NULL. `at` is the part after its #. */
const json_t *grammar_follow_pointer(const json_t *root, const char *at, bool *out_of_memory);

grammar_part grammar_sequence(grammar_builder *b, const grammar_part *parts, size_t count);
grammar_part grammar_choice(grammar_builder *b, const grammar_part *parts, size_t count);
grammar_part grammar_optional(grammar_builder *b, grammar_part inside);
grammar_part grammar_repeat(grammar_builder *b, grammar_part item); /* zero or more times */

typedef struct {
    grammar_part part;
    bool required;
} grammar_member;

/* Each member at most once and every required one, with `separator` between two. `*other`, unless NULL, may come any
 * number of times at any place. Without `any_order` the required members come in the order given, and the optional ones
 * at any place. Only the separator may match the empty text. */
grammar_part grammar_members(grammar_builder *b, const grammar_member *members, size_t count, const grammar_part *other,
                             grammar_part separator, bool any_order);

#define GRAMMAR_PARTS(...)                                                                                             \
    (const grammar_part[]){__VA_ARGS__}, sizeof((grammar_part[]){__VA_ARGS__}) / sizeof(grammar_part)
#define GRAMMAR_SEQUENCE(b, ...) grammar_sequence(b, GRAMMAR_PARTS(__VA_ARGS__))
#define GRAMMAR_CHOICE(b, ...) grammar_choice(b, GRAMMAR_PARTS(__VA_ARGS__))

/* Whitespace around a whole value or call: at most four characters, two of them line breaks. A model that wants words
 * there can write nothing but whitespace, and would use up all that grammar_space allows. */
grammar_part grammar_margin(grammar_builder *b);

/* What a marker (markup/marker.h) matches, with grammar_space for each gap. NULL is the empty text. */
grammar_part grammar_marker(grammar_builder *b, const char *marker);

/* The name of a parameter, written as it is: 1 to 64 characters, none of them a control character or in `banned`, with
 * no space at either end. It is not one of the keys of `taken`. */
grammar_part grammar_bare_key(grammar_builder *b, const char *banned, json_t *taken);

typedef struct {
    const char *text;  /* a marker */
    grammar_part then; /* what must follow the trigger's text; the free text is over after it */
    bool banned;       /* instead, the text never appears */
    bool at_start;     /* it counts only where nothing but whitespace and control tokens comes before it */

    /* Unless NULL, it counts only once one of this object's keys and the marker `named` have followed its text. `then`
     * still starts right after the text. */
    json_t *names;
    const char *named;

    const char *unseen; /* with `at_start`: a marker that may come first, since the reader drops it. May be NULL */
} grammar_trigger;

/* Any tokens, up to the first trigger and through its `then`. With `may_end` the reply may also end before one. */
grammar_part grammar_free_text(grammar_builder *b, const grammar_trigger *triggers, size_t count, bool may_end);

/* Any tokens that do not complete the marker. */
grammar_part grammar_text_without(grammar_builder *b, const char *marker);

/* Any tokens through the first match of the marker `terminator`; the reply cannot end in it. Once the reply has
 * `budget` tokens (or never, with PL_NO_LIMIT), the text `closing` is forced in place of the rest. A grammar has one
 * budget: the least that was given. */
grammar_part grammar_thought(grammar_builder *b, const char *terminator, uint32_t budget, const char *closing);

/* The reply is `root` and then an end token. Destroy the builder afterwards. The grammar is counted: any thread may
 * retain and release it, and the vocabulary must outlive it. */
pl_status grammar_compile(grammar_builder *b, grammar_part root, grammar **out, pl_error *error);
grammar *grammar_retain(grammar *g);
void grammar_release(grammar *g);        /* NULL is allowed */
size_t grammar_memory(const grammar *g); /* in bytes */

/* Makes the grammar that of the rest of a reply that starts with `text`. No other thread may have it yet. */
pl_status grammar_continue(grammar *g, pl_string text, pl_error *error);

/* Whether `text`, encoded with its control tokens, is a whole reply. */
bool grammar_accepts(grammar *g, const char *text, size_t length);

/* A reply may be valid in more than one way, and its reader must know which. A check is a part, outside the reply's own
 * rule, that a piece of the reply can be held to afterwards. `key` is any address that names it. */
void grammar_add_check(grammar_builder *b, const void *key, grammar_part checked);

/* False only if the grammar has that check and the text fails it. `g` may be NULL. */
bool grammar_passes_check(const grammar *g, const void *key, pl_string text);
