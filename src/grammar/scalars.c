/* Compiles the keywords for strings, numbers, booleans and null. Each condition is a regular language, so any
 * combination of them is exact. */
#include "base/mem.h"
#include "grammar/number.h"
#include "grammar/pattern.h"
#include "grammar/schema.h"

/* ---- Constants ---- */

term word_language(schema_compiler *c, const json_t *value) {
    bool is_null = json_is_null(value), is_true = json_is_true(value);
    term word = term_text(c->terms, text_from(is_null ? "null" : is_true ? "true" : "false"));
    if (!c->source->python && !(is_null && c->source->raw_quote)) return word;
    return term_either(c->terms, word, term_text(c->terms, text_from(is_null ? "None" : is_true ? "True" : "False")));
}

static term constant_language(schema_compiler *c, const json_t *value) {
    if (json_is_string(value)) return term_text(c->terms, json_read_string(value));
    return json_is_number(value) ? number_equal(c->terms, value) : word_language(c, value);
}

/* TERM_ALL if the alternative has no "const" or "enum". */
static term constants(schema_compiler *c, demand alternative, value_type type) {
    term all = TERM_ALL;
    EACH_SCHEMA(c, alternative, schema) {
        const json_t *only = json_object_get(schema, "const"), *list = schema_get(c, schema, "enum");
        if (only) all = term_both(c->terms, all, constant_language(c, only));
        if (!list) continue;
        words options = {0};
        for (size_t i = 0; i < json_array_size(list) && builder_ok(c->builder); i++)
            if (schema_type_of(json_array_get(list, i)) == type)
                words_push(&options, constant_language(c, json_array_get(list, i)));
        all = term_both(c->terms, all, term_any_of(c->terms, &options));
        words_free(&options);
    }
    return all;
}

/* ---- Keywords ---- */

term scalar_pattern(schema_compiler *c, const json_t *schema, const char *keyword, pl_string source) {
    uint32_t id = schema_address_id(c, source.data);
    if (words_get(&c->pattern_of, id)) return words_get(&c->pattern_of, id) - 1;
    term language = TERM_ALL;
    const char *problem = pattern_parse(c->terms, source, &language);
    if (problem) schema_refuse(c, schema, keyword, problem);
    words_set(&c->pattern_of, id, language + 1);
    return language;
}

static term string_keywords(schema_compiler *c, const json_t *schema) {
    const json_t *pattern = schema_get(c, schema, "pattern"), *format = schema_get(c, schema, "format");
    term formatted = TERM_ALL;
    if (format && format_parse(c->terms, json_read_string(format), &formatted) == FORMAT_UNENFORCEABLE)
        schema_refuse(c, schema, "format", "this format cannot be enforced");
    return pattern ? term_both(c->terms, formatted, scalar_pattern(c, schema, "pattern", json_read_string(pattern)))
                   : formatted;
}

/* Older drafts make a bound exclusive with a boolean beside it. */
static term number_keywords(schema_compiler *c, const json_t *schema) {
    term_pool *p = c->terms;
    const json_t *least = schema_get(c, schema, "minimum"), *above = schema_get(c, schema, "exclusiveMinimum");
    const json_t *most = schema_get(c, schema, "maximum"), *below = schema_get(c, schema, "exclusiveMaximum");
    const json_t *step = schema_get(c, schema, "multipleOf");
    term all = TERM_ALL;
    if (step && !number_multiple(p, step, &all))
        schema_refuse(c, schema, "multipleOf", "it must be above 0, with at most nine digits");
    if (least) all = term_both(p, all, number_above(p, least, !json_is_true(above)));
    if (most) all = term_without(p, all, number_above(p, most, json_is_true(below)));
    if (json_is_number(above)) all = term_both(p, all, number_above(p, above, false));
    if (json_is_number(below)) all = term_without(p, all, number_above(p, below, true));
    return all;
}

static bool wants_integer(schema_compiler *c, demand alternative) {
    bool whole = false;
    EACH_SCHEMA(c, alternative, schema) {
        if (!whole) schema_allows_type(c, schema, TYPE_NUMBER, &whole);
    }
    return whole;
}

/* The values that meet a demand which the alternative must fail. */
static term excluded(schema_compiler *c, demand alternative, value_type type) {
    words each = {0};
    demand failure;
    for (uint32_t at = 0; demand_next_failure(c, alternative, &at, &failure);)
        words_push(&each, scalar_language(c, failure, type));
    term all = term_any_of(c->terms, &each);
    words_free(&each);
    return all;
}

/* Every condition except constants, lengths, and that a number is an integer. */
static term conditions(schema_compiler *c, demand alternative, value_type type) {
    term all = TERM_ALL;
    EACH_SCHEMA(c, alternative, schema) {
        if (type == TYPE_STRING) all = term_both(c->terms, all, string_keywords(c, schema));
        if (type == TYPE_NUMBER) all = term_both(c->terms, all, number_keywords(c, schema));
    }
    return term_without(c->terms, all, excluded(c, alternative, type));
}

static term alternative_language(schema_compiler *c, demand alternative, value_type type) {
    term_pool *p = c->terms;
    term all = term_both(p, conditions(c, alternative, type), constants(c, alternative, type));
    if (type == TYPE_NUMBER && wants_integer(c, alternative)) return term_both(p, all, term_multiple(p, 1, 0));
    if (type != TYPE_STRING) return all;
    uint32_t least, most;
    demand_bounds(c, alternative, "minLength", "maxLength", &least, &most);
    return least || most != UNBOUNDED ? term_both(p, all, term_characters(p, least, most)) : all;
}

term scalar_language(schema_compiler *c, demand d, value_type type) {
    size_t key = (size_t)d * TYPE_ARRAY + type;
    if (words_get(&c->scalar_of, key)) return words_get(&c->scalar_of, key) - 1;
    if (!schema_descend(c, NULL)) return TERM_NONE;
    words options = {0};
    demand_expand(c, d, type, &options);
    for (size_t i = 0; i < options.count; i++) options.at[i] = alternative_language(c, options.at[i], type);
    term language = term_any_of(c->terms, &options);
    words_free(&options);
    words_set(&c->scalar_of, key, language + 1);
    c->depth--;
    return language;
}

/* ---- Numbers ---- */

/* Clients read a number as a double, which must not round onto an exclusive bound. */
static term clear_of_bounds(schema_compiler *c, demand alternative) {
    static const char *const keywords[][2] = {{"exclusiveMaximum", "maximum"}, {"exclusiveMinimum", "minimum"}};
    term all = TERM_ALL;
    EACH_SCHEMA(c, alternative, schema) {
        for (size_t is_lower = 0; is_lower < COUNT_OF(keywords); is_lower++) {
            const json_t *bound = schema_get(c, schema, keywords[is_lower][0]);
            if (json_is_true(bound)) bound = schema_get(c, schema, keywords[is_lower][1]);
            if (json_is_number(bound)) all = term_both(c->terms, all, number_clear_of(c->terms, bound, is_lower));
        }
    }
    return all;
}

term number_language(schema_compiler *c, demand alternative, bool is_compared) {
    term_pool *p = c->terms;
    term listed = constants(c, alternative, TYPE_NUMBER), wanted = conditions(c, alternative, TYPE_NUMBER);
    term all = term_both(p, listed, wanted);
    /* Rounding to a double could change the answer to these, and a multiple is known only for plain texts. */
    bool is_delicate = is_compared || excluded(c, alternative, TYPE_NUMBER) != TERM_NONE;
    EACH_SCHEMA(c, alternative, schema) is_delicate |= schema_get(c, schema, "multipleOf") != NULL;
    if (is_delicate)
        return term_both(p, alternative_language(c, alternative, TYPE_NUMBER),
                         number_texts(p, listed == TERM_ALL ? NUMBERS_SHORT : NUMBERS_PLAIN));
    if (wants_integer(c, alternative)) return term_both(p, all, number_texts(p, NUMBERS_WHOLE));
    if (listed != TERM_ALL) return all;
    if (wanted == TERM_ALL) return number_texts(p, NUMBERS_ANY);
    return term_both(p, term_both(p, all, clear_of_bounds(c, alternative)), number_texts(p, NUMBERS_COMPARABLE));
}

/* ---- Parts ---- */

bool string_is_listed(schema_compiler *c, demand alternative) {
    return constants(c, alternative, TYPE_STRING) != TERM_ALL;
}

static void refuse_as_too_large(schema_compiler *c, demand alternative) {
    static const char *const suspects[] = {"pattern", "multipleOf", "enum", "oneOf", "not", "minLength"};
    static const char problem[] = "enforcing it would take too many states";
    for (size_t i = 0; i < COUNT_OF(suspects); i++) {
        EACH_SCHEMA(c, alternative, schema) {
            if (json_object_get(schema, suspects[i])) schema_refuse(c, schema, suspects[i], problem);
        }
    }
    schema_refuse(c, demand_next_schema(c, alternative, &(uint32_t){0}), NULL, problem);
}

grammar_part string_part(schema_compiler *c, demand alternative, const quoting *q) {
    uint32_t least, most;
    demand_bounds(c, alternative, "minLength", "maxLength", &least, &most);
    term listed = constants(c, alternative, TYPE_STRING);
    term language = term_both(c->terms, listed, conditions(c, alternative, TYPE_STRING));
    grammar_part made;
    if (quoted_text(c, q, language, least, most, &made)) return made;
    refuse_as_too_large(c, alternative);
    quoted_text(c, q, TERM_ALL, 0, most, &made);
    return made;
}

static grammar_part quoted_string(schema_compiler *c, demand alternative) {
    quoting each[MAX_QUOTINGS];
    grammar_part ways[MAX_QUOTINGS];
    size_t count = quotings(c, string_is_listed(c, alternative), each);
    for (size_t i = 0; i < count; i++)
        ways[i] = GRAMMAR_SEQUENCE(c->builder, each[i].opening, string_part(c, alternative, &each[i]), each[i].closing);
    return grammar_choice(c->builder, ways, count);
}

static grammar_part number_part(schema_compiler *c, demand alternative) {
    grammar_part made;
    if (part_text(c->builder, number_language(c, alternative, false), SPELL_NUMBER, 0, MAX_NUMBER_DIGITS, &made))
        return made;
    refuse_as_too_large(c, alternative);
    term any = number_texts(c->terms, wants_integer(c, alternative) ? NUMBERS_WHOLE : NUMBERS_ANY);
    part_text(c->builder, any, SPELL_NUMBER, 0, MAX_NUMBER_DIGITS, &made);
    return made;
}

grammar_part scalar_part(schema_compiler *c, demand alternative, value_type type) {
    if (type == TYPE_STRING) return quoted_string(c, alternative);
    if (type == TYPE_NUMBER) return number_part(c, alternative);
    term spelled = type == TYPE_NULL
                       ? word_language(c, json_null())
                       : term_either(c->terms, word_language(c, json_true()), word_language(c, json_false()));
    grammar_part made;
    if (!part_text(c->builder, term_both(c->terms, spelled, alternative_language(c, alternative, type)), SPELL_BYTES, 0,
                   UNBOUNDED, &made))
        refuse_as_too_large(c, alternative);
    return made;
}
