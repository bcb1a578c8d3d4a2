#include "chat/parameters.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

enum { MAX_VISITS = 256 }; /* schemas may refer to each other in circles */

unsigned parameter_kind_of(const json_t *value) {
    if (json_is_string(value)) return KIND_TEXT;
    if (json_is_number(value)) return KIND_NUMBER;
    if (json_is_boolean(value)) return KIND_BOOLEAN;
    if (json_is_array(value)) return KIND_ARRAY;
    return json_is_object(value) ? KIND_OBJECT : KIND_NULL;
}

static unsigned kind_named(const json_t *type) {
    static const char *const names[] = {"null", "boolean", "number", "string", "array", "object"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_read_equals(type, names[i])) return 1u << i;
    return json_read_equals(type, "integer") ? KIND_NUMBER : KIND_ANY;
}

static unsigned union_of(const json_t *array, unsigned (*kind)(const json_t *)) {
    unsigned kinds = json_is_array(array) ? 0 : KIND_ANY;
    for (size_t i = 0; i < json_array_size(array); i++) kinds |= kind(json_array_get(array, i));
    return kinds;
}

/* NULL unless the schema has a "$ref" that is a plain path from the root. */
static const json_t *referent(const json_t *schema, const json_t *root) {
    const char *path = json_string_value(json_object_get(schema, "$ref"));
    if (!path || *path++ != '#') return NULL;
    for (size_t length; *path == '/'; path += length) {
        length = strcspn(++path, "/");
        root =
            json_is_array(root) ? json_array_get(root, strtoul(path, NULL, 10)) : json_object_getn(root, path, length);
    }
    return *path ? NULL : root;
}

static unsigned kinds_of(const json_t *schema, const json_t *root, unsigned *visits) {
    if (!json_is_object(schema) || ++*visits > MAX_VISITS) return KIND_ANY;
    const json_t *type = json_object_get(schema, "type"), *constant = json_object_get(schema, "const");
    unsigned kinds = json_is_array(type) ? union_of(type, kind_named) : kind_named(type);
    kinds &= union_of(json_object_get(schema, "enum"), parameter_kind_of);
    if (constant) kinds &= parameter_kind_of(constant);
    kinds &= kinds_of(referent(schema, root), root, visits);
    static const char *const lists[] = {"allOf", "anyOf", "oneOf"};
    for (size_t k = 0; k < COUNT_OF(lists); k++) {
        const json_t *list = json_object_get(schema, lists[k]);
        unsigned in_all = KIND_ANY, in_any = 0;
        for (size_t i = 0; i < json_array_size(list); i++) {
            unsigned member = kinds_of(json_array_get(list, i), root, visits);
            in_all &= member;
            in_any |= member;
        }
        kinds &= k && json_array_size(list) ? in_any : in_all;
    }
    return kinds;
}

unsigned parameter_kinds(const json_t *schema, const json_t *root) {
    return kinds_of(schema, root, &(unsigned){0});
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
