/* What a tool's schema says of its parameters. A format that writes each by itself, and a string without quotes, needs
 * that. */
#pragma once

#include "base/json.h"

enum {
    VALUE_NULL = 1,
    VALUE_BOOLEAN = 2,
    VALUE_NUMBER = 4,
    VALUE_TEXT = 8,
    VALUE_ARRAY = 16,
    VALUE_OBJECT = 32,
    VALUE_ANY = 63
};

/* The kinds of value that `schema` may allow. Its "$ref" points into `root`. NULL allows any. */
unsigned parameter_kinds(const json_t *schema, const json_t *root);

/* False only if the schema's types or constants rule the value out. */
bool parameter_may_be(const json_t *schema, const json_t *root, const json_t *value);

/* The schema that lists the parameters: `root`, or what that only refers to. */
const json_t *parameter_list(const json_t *root);

/* The schema of one parameter, or NULL if any value will do. */
const json_t *parameter_schema(const json_t *root, pl_string name);
