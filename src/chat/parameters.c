#include "chat/parameters.h"

#include <math.h>

#include "base/mem.h"
#include "grammar/grammar.h"

enum { MAX_VISITS = 256 }; /* schemas may refer to each other in circles */

typedef struct {
    const json_t *root;
    const json_t *value; /* if not NULL, the only one that counts */
    unsigned visits;
} inquiry;

static unsigned kind_of(const json_t *value) {
    if (json_is_string(value)) return VALUE_TEXT;
    if (json_is_number(value)) return VALUE_NUMBER;
    if (json_is_boolean(value)) return VALUE_BOOLEAN;
    if (json_is_array(value)) return VALUE_ARRAY;
    return json_is_object(value) ? VALUE_OBJECT : VALUE_NULL;
}

static unsigned kind_of_constant(const inquiry *q, const json_t *constant) {
    bool same_number = json_is_number(constant) && json_number_value(constant) == json_number_value(q->value);
    return !q->value || same_number || json_equal(constant, q->value) ? kind_of(constant) : 0;
}

static unsigned kind_named(const inquiry *q, const json_t *type) {
    static const char *const names[] = {"null", "boolean", "number", "string", "array", "object"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_read_equals(type, names[i])) return 1u << i;
    if (!json_read_equals(type, "integer")) return VALUE_ANY;
    return json_number_value(q->value) == floor(json_number_value(q->value)) ? VALUE_NUMBER : 0;
}

static unsigned union_of(const inquiry *q, const json_t *array, unsigned (*kind)(const inquiry *, const json_t *)) {
    unsigned kinds = json_is_array(array) ? 0 : VALUE_ANY;
    for (size_t i = 0; i < json_array_size(array); i++) kinds |= kind(q, json_array_get(array, i));
    return kinds;
}

static const json_t *referent(const json_t *schema, const json_t *root) {
    const char *reference = json_string_value(json_object_get(schema, "$ref"));
    return reference && *reference == '#' ? grammar_follow_pointer(root, reference + 1, &(bool){false}) : NULL;
}

static unsigned kinds_of(inquiry *q, const json_t *schema) {
    if (!json_is_object(schema) || ++q->visits > MAX_VISITS) return VALUE_ANY;
    const json_t *type = json_object_get(schema, "type"), *constant = json_object_get(schema, "const");
    unsigned kinds = json_is_array(type) ? union_of(q, type, kind_named) : kind_named(q, type);
    kinds &= union_of(q, json_object_get(schema, "enum"), kind_of_constant);
    if (constant) kinds &= kind_of_constant(q, constant);
    kinds &= kinds_of(q, referent(schema, q->root));
    static const char *const lists[] = {"allOf", "anyOf", "oneOf"};
    for (size_t k = 0; k < COUNT_OF(lists); k++) {
        const json_t *list = json_object_get(schema, lists[k]);
        unsigned in_all = VALUE_ANY, in_any = 0;
        for (size_t i = 0; i < json_array_size(list); i++) {
            unsigned member = kinds_of(q, json_array_get(list, i));
            in_all &= member;
            in_any |= member;
        }
        kinds &= k && json_array_size(list) ? in_any : in_all;
    }
    return kinds;
}

unsigned parameter_kinds(const json_t *schema, const json_t *root) {
    return kinds_of(&(inquiry){.root = root}, schema);
}

bool parameter_may_be(const json_t *schema, const json_t *root, const json_t *value) {
    return kinds_of(&(inquiry){.root = root, .value = value}, schema) & kind_of(value);
}

const json_t *parameter_list(const json_t *root) {
    const json_t *list = root;
    for (int i = 0; i < MAX_VISITS && !json_object_get(list, "properties") && referent(list, root); i++)
        list = referent(list, root);
    return list;
}

const json_t *parameter_schema(const json_t *root, pl_string name) {
    const json_t *list = parameter_list(root);
    const json_t *schema = json_object_getn(json_object_get(list, "properties"), name.data, name.length);
    return schema ? schema : json_read_member(list, "additionalProperties");
}
