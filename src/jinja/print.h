/* Prints values as Python does. Output that stands for a user's byte, such as its escape, counts as the user's too. */
#pragma once

#include "jinja/value.h"

void print_str(vm *m, str *out, value v);
void print_repr(vm *m, str *out, value v);

/* str(v); a string comes back as it is. */
value value_to_string(vm *m, value v);

/* Appends str(v), with HTML's special characters escaped unless it is marked safe. */
void print_escaped(vm *m, str *out, value v);

/* The arguments of json.dumps. */
typedef struct {
    bool ensure_ascii, sort_keys, indented;
    span indent, item_separator, key_separator;
} json_style;

void print_json(vm *m, str *out, value v, const json_style *style);

/* `format % arguments` and `format.format(*positional, **named)`. */
value format_percent(vm *m, span format, value arguments);
value format_braces(vm *m, span format, const list *positional, const dict *named);
