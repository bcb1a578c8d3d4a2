/* Reads what a tool's schema says about its parameters. This is needed for reply formats that write each parameter by
 * itself, and write strings without quotes. */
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

/* Returns the schema that lists the parameters. That is `root`, or its target if `root` is only a reference. */
const json_t *parameter_list(const json_t *root);

/* The schema of one parameter, or NULL if any value will do. */
const json_t *parameter_schema(const json_t *root, pl_string name);
