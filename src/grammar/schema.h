/* The compiler from a JSON schema to grammar parts, which several files share.
 *
 * What a value must satisfy is a *demand*. That is a list of conditions, each of which is a schema that the value must
 * meet or another demand that it must fail. For one JSON type, a demand expands to *alternatives*. Those are demands
 * too, but their references and combinators such as anyOf have been resolved, so only each schema's own keywords count.
 * Equal demands get the same id and the same part, so compiling a recursive schema comes to an end. */
#pragma once

#include "base/text.h"
#include "grammar/parts.h"

typedef uint32_t demand;
enum { NO_DEMAND = 0 };

typedef enum { TYPE_NULL, TYPE_BOOLEAN, TYPE_NUMBER, TYPE_STRING, TYPE_ARRAY, TYPE_OBJECT, TYPE_COUNT } value_type;

typedef struct {
    grammar_builder *builder;
    term_pool *terms;
    const grammar_schema *source;
    const json_t *root;
    bool has_inner_id; /* a subschema has an $id, so a reference would depend on where it stands */
    unsigned depth;
    json_t *invented; /* schemas made from constants */

    interner addresses, lists;
    words part_of, pending; /* by demand: its part plus 1; the demands whose parts are only declared */
    words scalar_of;        /* by demand and type: its language plus 1 */
    words pattern_of;       /* by address: the language of a pattern plus 1 */
} schema_compiler;

/* ---- keywords.c ---- */

/* Fails the builder, naming the keyword's path, unless the compiler is lenient. `keyword` may be NULL. */
void schema_refuse(schema_compiler *c, const json_t *schema, const char *keyword, const char *problem);

/* Returns a keyword's value, or NULL if it is absent. A value of the wrong type is refused, and then counts as
 * absent. */
const json_t *schema_get(schema_compiler *c, const json_t *schema, const char *keyword);

/* Refuses the keywords that would restrict values of `type` and cannot be enforced. */
void schema_check_supported(schema_compiler *c, const json_t *schema, value_type type);

value_type schema_type_of(const json_t *value);

/* Whether the schema's "type" allows this type. For numbers, `*whole` is set if it allows only integers. */
bool schema_allows_type(schema_compiler *c, const json_t *schema, value_type type, bool *whole);

/* The target of "$ref", or NULL. */
const json_t *schema_follow_reference(schema_compiler *c, const json_t *schema);
bool schema_has_inner_id(const json_t *value, bool is_root, bool under_id);

/* ---- demands.c ---- */

uint32_t schema_address_id(schema_compiler *c, const void *address);

/* For NULL or the schema `true`, this demands nothing. */
demand demand_to_meet(schema_compiler *c, const json_t *schema);
demand demand_to_fail(schema_compiler *c, demand other);
demand demand_both(schema_compiler *c, demand a, demand b);

/* These step through a demand's schemas and the demands that it must fail. Start `*at` at 0. */
const json_t *demand_next_schema(schema_compiler *c, demand d, uint32_t *at);
bool demand_next_failure(schema_compiler *c, demand d, uint32_t *at, demand *out);

#define EACH_SCHEMA(c, d, schema)                                                                                      \
    for (uint32_t schema##_at = 0; !schema##_at; schema##_at = 1)                                                      \
        for (const json_t *schema; (schema = demand_next_schema(c, d, &schema##_at));) /* NOLINT(*-parentheses) */

/* Appends the demand's alternatives for one type to `out`. */
void demand_expand(schema_compiler *c, demand d, value_type type, words *out);

/* Appends the alternatives of every demand that `alternative` must fail. */
void demand_expand_failures(schema_compiler *c, demand alternative, value_type type, words *out);

/* Finds the tightest bounds that a pair of keywords, such as minItems and maxItems, set in any of the schemas. */
void demand_bounds(schema_compiler *c, demand alternative, const char *least_keyword, const char *most_keyword,
                   uint32_t *least, uint32_t *most);

/* Guards a recursion that a schema could make endless. If it returns true, decrement c->depth when the work is done. */
bool schema_descend(schema_compiler *c, const json_t *schema);

/* ---- schema.c ---- */

grammar_part demand_part(schema_compiler *c, demand d);

/* Whether an array or an object might meet the demand. */
bool demand_may_nest(schema_compiler *c, demand d);

/* Returns true only if it is certain that no value meets the demand. */
bool demand_is_impossible(schema_compiler *c, demand d);

/* ---- quoting.c ---- */

/* One way to write a string. */
typedef struct {
    grammar_part opening, closing;
    spelling how;
    const char *terminator; /* of a raw string, which is read as the end of its text; otherwise NULL */
    bool has_one_ending;    /* a terminator that is a control token may not be spelled out */
} quoting;

enum { MAX_QUOTINGS = 2 };

/* Lists the ways to write a string, and returns how many there are. `is_listed` says that the schema names the
 * string. */
size_t quotings(schema_compiler *c, bool is_listed, quoting out[MAX_QUOTINGS]);

/* Makes the part between a string's opening and its closing. Returns false when part_text would. */
bool quoted_text(schema_compiler *c, const quoting *q, term language, uint32_t least, uint32_t most, grammar_part *out);

/* These make a key with its quotes. other_key returns false when part_text would. */
grammar_part named_key(schema_compiler *c, pl_string key);
bool other_key(schema_compiler *c, term language, grammar_part *out);

/* ---- scalars.c, arrays.c, unique.c, objects.c ---- */

/* Matches the values of a scalar type that meet a demand. For a string that is its characters, and for another type its
 * JSON text. */
term scalar_language(schema_compiler *c, demand d, value_type type);

/* Compiles the pattern `source`, which must live as long as the schema. A pattern that is refused matches every
 * string. */
term scalar_pattern(schema_compiler *c, const json_t *schema, const char *keyword, pl_string source);

/* Every spelling of null, true or false. */
term word_language(schema_compiler *c, const json_t *value);

/* The numbers that may be written. `is_compared` says that they will be compared with each other. */
term number_language(schema_compiler *c, demand alternative, bool is_compared);

bool string_is_listed(schema_compiler *c, demand alternative);

/* What stands between a string's opening and its closing. */
grammar_part string_part(schema_compiler *c, demand alternative, const quoting *q);

grammar_part scalar_part(schema_compiler *c, demand alternative, value_type type);
grammar_part array_part(schema_compiler *c, demand alternative);

/* What stands between the brackets of an array of scalars that may not repeat. */
grammar_part unique_items(schema_compiler *c, demand item, uint32_t least, uint32_t most);

grammar_part object_part(schema_compiler *c, demand alternative);

static inline grammar_part punctuation(schema_compiler *c, const char *text) {
    return part_bytes(c->builder, text_from(text));
}

/* A bracket, comma or colon. Each JSON token includes the whitespace after it, so that two runs of whitespace never
 * meet. */
static inline grammar_part spaced(schema_compiler *c, const char *text) {
    return GRAMMAR_SEQUENCE(c->builder, punctuation(c, text), PART_SPACE);
}
