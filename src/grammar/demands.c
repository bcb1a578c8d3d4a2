/* Builds demands (schema.h), and expands them into alternatives. */
#include <string.h>

#include "base/mem.h"
#include "grammar/schema.h"

enum { MAX_DEPTH = 128, MAX_ALTERNATIVES = 4096 };

/* A condition is one word. For a schema to meet it is twice the schema's address id, and for a demand to fail it is
 * twice that demand plus 1. */
enum { FAILS = 1, ADDRESS_WORDS = sizeof(void *) / sizeof(uint32_t) };

static uint32_t checked_intern(schema_compiler *c, interner *table, const uint32_t *list, size_t count) {
    if (!term_burn(c->terms, 4 + count)) return 0;
    uint32_t id = intern(table, list, count);
    c->terms->out_of_memory |= table->failed;
    return id;
}

uint32_t schema_address_id(schema_compiler *c, const void *address) {
    uint32_t key[ADDRESS_WORDS];
    memcpy(key, &address, sizeof address);
    return checked_intern(c, &c->addresses, key, ADDRESS_WORDS);
}

/* Makes a demand of the conditions, and frees the list. */
static demand demand_of(schema_compiler *c, words *conditions) {
    c->terms->out_of_memory |= conditions->failed;
    demand d = checked_intern(c, &c->lists, conditions->at, conditions->count);
    words_free(conditions);
    return d;
}

demand demand_to_meet(schema_compiler *c, const json_t *schema) {
    if (!schema || json_is_true(schema)) return NO_DEMAND;
    return checked_intern(c, &c->lists, &(uint32_t){2 * schema_address_id(c, schema)}, 1);
}

demand demand_to_fail(schema_compiler *c, demand other) {
    return checked_intern(c, &c->lists, &(uint32_t){2 * other + FAILS}, 1);
}

demand demand_both(schema_compiler *c, demand a, demand b) {
    if (a == NO_DEMAND || b == NO_DEMAND || a == b) return MAX(a, b);
    size_t known = interned_length(&c->lists, a), added = interned_length(&c->lists, b);
    if (!term_burn(c->terms, known * added / 4)) return NO_DEMAND;
    words all = {0};
    const uint32_t *first = interned(&c->lists, a), *second = interned(&c->lists, b);
    words_append(&all, first, known);
    for (size_t i = 0; i < added; i++) {
        size_t at = 0;
        while (at < known && first[at] != second[i]) at++;
        if (at == known) words_push(&all, second[i]);
    }
    return demand_of(c, &all);
}

static bool next_condition(schema_compiler *c, demand d, uint32_t *at, uint32_t fails, uint32_t *out) {
    while (*at < interned_length(&c->lists, d) && builder_ok(c->builder)) {
        uint32_t condition = interned(&c->lists, d)[(*at)++];
        *out = condition / 2;
        if (condition % 2 == fails) return term_burn(c->terms, 1);
    }
    return false;
}

const json_t *demand_next_schema(schema_compiler *c, demand d, uint32_t *at) {
    uint32_t id;
    const json_t *schema = NULL;
    if (next_condition(c, d, at, !FAILS, &id)) memcpy(&schema, interned(&c->addresses, id), sizeof schema);
    return schema;
}

bool demand_next_failure(schema_compiler *c, demand d, uint32_t *at, demand *out) {
    return next_condition(c, d, at, FAILS, out);
}

static uint32_t count_of(const json_t *value) {
    return (uint32_t)MIN(json_number_value(value), UNBOUNDED);
}

void demand_bounds(schema_compiler *c, demand alternative, const char *least_keyword, const char *most_keyword,
                   uint32_t *least, uint32_t *most) {
    *least = 0;
    *most = UNBOUNDED;
    EACH_SCHEMA(c, alternative, schema) {
        const json_t *low = schema_get(c, schema, least_keyword), *high = schema_get(c, schema, most_keyword);
        if (low) *least = MAX(*least, count_of(low));
        if (high) *most = MIN(*most, count_of(high));
    }
}

bool schema_descend(schema_compiler *c, const json_t *schema) {
    if (c->depth == MAX_DEPTH)
        builder_fail(c->builder, PL_ERR_INVALID, "%s: %s refers to itself, or nests more than %d deep", c->source->path,
                     json_object_get(schema, "$ref") ? "a $ref" : "it", MAX_DEPTH);
    if (!builder_ok(c->builder)) return false;
    c->depth++;
    return true;
}

/* ---- Expansion ---- */

/* Replaces `list` by each of its alternatives joined with each of `options`, which it frees. */
static void multiply(schema_compiler *c, words *list, words *options) {
    words product = {0};
    if (list->count * options->count > MAX_ALTERNATIVES)
        builder_fail(c->builder, PL_ERR_INVALID, "%s: its anyOf, oneOf and allOf make more than %d alternatives",
                     c->source->path, MAX_ALTERNATIVES);
    for (size_t i = 0; i < list->count && builder_ok(c->builder); i++)
        for (size_t j = 0; j < options->count; j++) words_push(&product, demand_both(c, list->at[i], options->at[j]));
    c->terms->out_of_memory |= list->failed || options->failed || product.failed;
    words_free(list);
    words_free(options);
    *list = product;
}

static void narrow(schema_compiler *c, words *list, demand d, value_type type) {
    words options = {0};
    if (!list->count || d == NO_DEMAND) return;
    demand_expand(c, d, type, &options);
    multiply(c, list, &options);
}

static json_t *wrap_constant(const json_t *value) {
    return json_pack("{sO}", "const", value);
}

/* A schema that only this array or object meets. */
static const json_t *schema_of_constant(schema_compiler *c, const json_t *value) {
    size_t index, length;
    const char *key;
    json_t *inside, *schema, *list = json_array(), *members = json_object();
    bool failed = !list || !members;
    if (json_is_array(value)) {
        json_array_foreach(value, index, inside) failed |= json_array_append_new(list, wrap_constant(inside)) != 0;
        schema = json_pack("{sOsbsI}", "prefixItems", list, "items", false, "minItems", (json_int_t)index);
    } else {
        json_object_keylen_foreach((json_t *)value, key, length, inside) {
            failed |= json_array_append_new(list, json_stringn(key, length)) != 0;
            failed |= json_object_setn_new(members, key, length, wrap_constant(inside)) != 0;
        }
        schema = json_pack("{sOsOsb}", "properties", members, "required", list, "additionalProperties", false);
    }
    term_burn(c->terms, 128 * (1 + json_array_size(list)));
    json_decref(list);
    json_decref(members);
    if (json_array_append_new(c->invented, schema) != 0 || failed) c->terms->out_of_memory = true;
    return c->terms->out_of_memory ? NULL : schema;
}

/* Scalar constants stay with their schema, as a keyword. */
static void narrow_to_constants(schema_compiler *c, words *list, const json_t *values, bool is_list, value_type type) {
    words options = {0};
    for (size_t i = 0; i < (is_list ? json_array_size(values) : 1) && builder_ok(c->builder); i++) {
        const json_t *value = is_list ? json_array_get(values, i) : values;
        if (schema_type_of(value) != type) continue;
        words_push(&options, type < TYPE_ARRAY ? NO_DEMAND : demand_to_meet(c, schema_of_constant(c, value)));
        if (type < TYPE_ARRAY) break;
    }
    multiply(c, list, &options);
}

static void narrow_to_branches(schema_compiler *c, words *list, const json_t *branches, bool only_one,
                               value_type type) {
    words options = {0}, possible = {0};
    for (size_t i = 0; i < json_array_size(branches); i++) {
        demand branch = demand_to_meet(c, json_array_get(branches, i));
        size_t before = options.count;
        demand_expand(c, branch, type, &options);
        if (options.count > before) words_append(&possible, (uint32_t[]){branch, (uint32_t)options.count}, 2);
    }
    for (size_t i = 0, at = 0; only_one && i < possible.count && builder_ok(c->builder); i += 2) {
        words rivals = {0};
        for (size_t j = 0; j < possible.count; j += 2)
            if (j != i) words_push(&rivals, 2 * possible.at[j] + FAILS);
        demand failures = demand_of(c, &rivals);
        for (; at < possible.at[i + 1]; at++) options.at[at] = demand_both(c, options.at[at], failures);
    }
    options.failed |= possible.failed;
    words_free(&possible);
    multiply(c, list, &options);
}

static void narrow_by_condition(schema_compiler *c, words *list, const json_t *schema, value_type type) {
    const json_t *condition = schema_get(c, schema, "if");
    if (!condition) return;
    words options = {0};
    demand met = demand_to_meet(c, condition), failed = demand_to_fail(c, met);
    demand_expand(c, demand_both(c, met, demand_to_meet(c, schema_get(c, schema, "then"))), type, &options);
    demand_expand(c, demand_both(c, failed, demand_to_meet(c, schema_get(c, schema, "else"))), type, &options);
    multiply(c, list, &options);
}

static void expand_schema(schema_compiler *c, const json_t *schema, value_type type, words *list) {
    if (!json_is_object(schema)) {
        if (json_is_false(schema)) return;
        schema_refuse(c, NULL, NULL, "a schema must be an object, true or false");
        words_push(list, NO_DEMAND);
        return;
    }
    if (!schema_allows_type(c, schema, type, &(bool){0}) || !schema_descend(c, schema)) return;
    const json_t *value;
    demand own = demand_to_meet(c, schema);
    if ((value = schema_get(c, schema, "not"))) own = demand_both(c, own, demand_to_fail(c, demand_to_meet(c, value)));
    words_push(list, own);
    if ((value = json_object_get(schema, "const"))) narrow_to_constants(c, list, value, false, type);
    if ((value = schema_get(c, schema, "enum"))) narrow_to_constants(c, list, value, true, type);
    narrow(c, list, demand_to_meet(c, schema_follow_reference(c, schema)), type);
    value = schema_get(c, schema, "allOf");
    for (size_t i = 0; i < json_array_size(value); i++)
        narrow(c, list, demand_to_meet(c, json_array_get(value, i)), type);
    if ((value = schema_get(c, schema, "anyOf"))) narrow_to_branches(c, list, value, false, type);
    if ((value = schema_get(c, schema, "oneOf"))) narrow_to_branches(c, list, value, true, type);
    narrow_by_condition(c, list, schema, type);
    if (list->count) schema_check_supported(c, schema, type);
    c->depth--;
}

void demand_expand(schema_compiler *c, demand d, value_type type, words *out) {
    words list = {0}, failures = {0};
    demand failure;
    for (uint32_t at = 0; demand_next_failure(c, d, &at, &failure);) words_push(&failures, 2 * failure + FAILS);
    words_push(&list, demand_of(c, &failures));
    EACH_SCHEMA(c, d, schema) {
        words options = {0};
        if (list.count) expand_schema(c, schema, type, &options);
        multiply(c, &list, &options);
    }
    if (builder_ok(c->builder)) words_append(out, list.at, list.count);
    c->terms->out_of_memory |= list.failed || out->failed;
    words_free(&list);
}

void demand_expand_failures(schema_compiler *c, demand alternative, value_type type, words *out) {
    demand failure;
    for (uint32_t at = 0; demand_next_failure(c, alternative, &at, &failure);) demand_expand(c, failure, type, out);
}
