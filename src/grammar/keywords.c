/* Reads single keywords, follows references, and says where in a schema a problem is. */
#include <ctype.h>
#include <stdlib.h>

#include "base/mem.h"
#include "base/text.h"
#include "grammar/schema.h"

/* Appends the way from `value` down to `target`. */
static bool write_path(const json_t *value, const json_t *target, buf *path) {
    if (value == target) return true;
    size_t length = path->length, index;
    const char *key;
    json_t *inside;
    json_object_foreach((json_t *)value, key, inside) {
        buf_printf(path, ".%.64s", key);
        if (write_path(inside, target, path)) return true;
        buf_truncate(path, length);
    }
    json_array_foreach(value, index, inside) {
        buf_printf(path, "[%zu]", index);
        if (write_path(inside, target, path)) return true;
        buf_truncate(path, length);
    }
    return false;
}

void schema_refuse(schema_compiler *c, const json_t *schema, const char *keyword, const char *problem) {
    if (c->source->lenient || !builder_ok(c->builder)) return;
    buf path = {0};
    if (json_is_object(schema) && !write_path(c->source->schema, schema, &path)) write_path(c->root, schema, &path);
    if (keyword) buf_printf(&path, ".%s", keyword);
    builder_fail(c->builder, PL_ERR_INVALID, "%s%.300s: %s", c->source->path, buf_text(&path), problem);
    buf_free(&path);
}

/* ---- Shapes ---- */

static bool is_schema(const json_t *value) {
    return json_is_object(value) || json_is_boolean(value);
}

static bool is_string(const json_t *value) {
    return json_is_string(value);
}

static bool is_list(const json_t *value) {
    return json_is_array(value);
}

static bool is_number(const json_t *value) {
    return json_is_number(value);
}

static bool is_bound(const json_t *value) {
    return json_is_number(value) || json_is_boolean(value);
}

static bool is_count(const json_t *value) {
    double count = json_number_value(value);
    return json_is_number(value) && count >= 0 && (count >= UINT32_MAX || count == (uint32_t)count);
}

static bool is_list_of(const json_t *value, bool (*is_item)(const json_t *)) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_item(json_array_get(value, i))) return false;
    return json_is_array(value);
}

static bool is_schema_list(const json_t *value) {
    return is_list_of(value, is_schema);
}

static bool is_string_list(const json_t *value) {
    return is_list_of(value, is_string);
}

static bool is_items(const json_t *value) {
    return is_schema(value) || is_schema_list(value);
}

/* The members are checked only when they are used, because the map is looked up once for each of them. */
static bool is_map(const json_t *value) {
    return json_is_object(value);
}

static const char *const TYPE_NAMES[] = {"null", "boolean", "number", "string", "array", "object", "integer"};

static bool is_type_name(const json_t *value) {
    for (size_t i = 0; i < COUNT_OF(TYPE_NAMES); i++)
        if (json_read_equals(value, TYPE_NAMES[i])) return true;
    return false;
}

static bool is_types(const json_t *value) {
    return is_type_name(value) || is_list_of(value, is_type_name);
}

static const struct {
    const char *keywords; /* each between spaces */
    bool (*fits)(const json_t *value);
    const char *problem;
} SHAPES[] = {
    {" type ", is_types, "it must be the name of a JSON type, or a list of them"},
    {" properties patternProperties ", is_map, "it must be an object"},
    {" additionalProperties additionalItems propertyNames not if then else ", is_schema, "it must be a schema"},
    {" allOf anyOf oneOf prefixItems ", is_schema_list, "it must be a list of schemas"},
    {" items ", is_items, "it must be a schema, or a list of schemas"},
    {" required ", is_string_list, "it must be a list of strings"},
    {" enum ", is_list, "it must be a list"},
    {" $ref pattern format ", is_string, "it must be a string"},
    {" minimum maximum multipleOf ", is_number, "it must be a number"},
    {" exclusiveMinimum exclusiveMaximum ", is_bound, "it must be a number"},
    {" minLength maxLength minItems maxItems minProperties maxProperties ", is_count,
     "it must be a whole number, 0 or more"},
};

static bool is_listed(const char *keywords, const char *keyword) {
    for (const char *at = keywords; (at = strstr(at, keyword)); at++)
        if (at[-1] == ' ' && at[strlen(keyword)] == ' ') return true;
    return false;
}

const json_t *schema_get(schema_compiler *c, const json_t *schema, const char *keyword) {
    const json_t *value = json_read_member(schema, keyword);
    if (!term_burn(c->terms, 2 + json_array_size(value))) return NULL;
    for (size_t i = 0; value && i < COUNT_OF(SHAPES); i++) {
        if (!is_listed(SHAPES[i].keywords, keyword)) continue;
        if (SHAPES[i].fits(value)) break;
        schema_refuse(c, schema, keyword, SHAPES[i].problem);
        return NULL;
    }
    return value;
}

void schema_check_supported(schema_compiler *c, const json_t *schema, value_type type) {
    static const struct {
        const char *keyword;
        value_type type; /* TYPE_COUNT for all */
    } unsupported[] = {
        {"$dynamicRef", TYPE_COUNT},       {"$recursiveRef", TYPE_COUNT},          {"contains", TYPE_ARRAY},
        {"unevaluatedItems", TYPE_ARRAY},  {"unevaluatedProperties", TYPE_OBJECT}, {"dependencies", TYPE_OBJECT},
        {"dependentSchemas", TYPE_OBJECT}, {"dependentRequired", TYPE_OBJECT},
    };
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if ((unsupported[i].type == type || unsupported[i].type == TYPE_COUNT) &&
            schema_get(c, schema, unsupported[i].keyword))
            schema_refuse(c, schema, unsupported[i].keyword, "this keyword cannot be enforced");
}

value_type schema_type_of(const json_t *value) {
    if (json_is_object(value)) return TYPE_OBJECT;
    if (json_is_array(value)) return TYPE_ARRAY;
    if (json_is_string(value)) return TYPE_STRING;
    return json_is_number(value) ? TYPE_NUMBER : json_is_boolean(value) ? TYPE_BOOLEAN : TYPE_NULL;
}

static bool names_type(const json_t *types, const char *name) {
    for (size_t i = 0; i < json_array_size(types); i++)
        if (json_read_equals(json_array_get(types, i), name)) return true;
    return json_read_equals(types, name);
}

bool schema_allows_type(schema_compiler *c, const json_t *schema, value_type type, bool *whole) {
    const json_t *types = schema_get(c, schema, "type");
    bool named = !types || names_type(types, TYPE_NAMES[type]);
    *whole = !named && type == TYPE_NUMBER && names_type(types, "integer");
    return named || *whole;
}

/* ---- References ---- */

bool schema_has_inner_id(const json_t *value, bool is_root, bool under_id) {
    const char *id = json_string_value(json_object_get(value, "$id")), *key;
    under_id |= !is_root && id && *id != '#';
    if (under_id && json_is_string(json_object_get(value, "$ref"))) return true;
    size_t index;
    json_t *inside;
    json_object_foreach((json_t *)value, key, inside) {
        if (schema_has_inner_id(inside, false, under_id)) return true;
    }
    json_array_foreach(value, index, inside) {
        if (schema_has_inner_id(inside, false, under_id)) return true;
    }
    return false;
}

static char take_url_character(const char **at) {
    const char *text = (*at)++;
    if (*text != '%' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2])) return *text;
    *at += 2;
    return (char)strtol((char[]){text[1], text[2], 0}, NULL, 16);
}

static const json_t *descend_pointer(const json_t *value, const buf *name) {
    if (!json_is_array(value)) return json_object_getn(value, buf_text(name), name->length);
    bool is_index = name->length && strspn(name->data, "0123456789") == name->length;
    return is_index ? json_array_get(value, strtoul(name->data, NULL, 10)) : NULL;
}

const json_t *grammar_follow_pointer(const json_t *root, const char *at, bool *out_of_memory) {
    const json_t *value = root;
    buf name = {0};
    while (value && *at == '/') {
        buf_truncate(&name, 0);
        for (at++; *at && *at != '/';) {
            char character = take_url_character(&at);
            if (character == '~' && (*at == '0' || *at == '1')) character = *at++ == '0' ? '~' : '/';
            buf_putc(&name, character);
        }
        value = descend_pointer(value, &name);
    }
    *out_of_memory |= name.failed;
    buf_free(&name);
    return *at ? NULL : value;
}

const json_t *schema_follow_reference(schema_compiler *c, const json_t *schema) {
    const json_t *reference = schema_get(c, schema, "$ref");
    if (!reference || !term_burn(c->terms, json_string_length(reference))) return NULL;
    const char *text = json_string_value(reference);
    if (c->has_inner_id || text[0] != '#' || (text[1] && text[1] != '/')) {
        schema_refuse(c, schema, "$ref", "only pointers from the root, such as #/$defs/name, can be followed");
        return NULL;
    }
    const json_t *target = grammar_follow_pointer(c->root, text + 1, &c->terms->out_of_memory);
    if (is_schema(target)) return target;
    schema_refuse(c, schema, "$ref", "it points to no schema");
    return NULL;
}
