/* Operators, attributes and subscripts, as in Jinja's immutable sandbox. */
#pragma once

#include "jinja/value.h"

typedef enum {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_JOIN,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_IN,
    OP_NOT_IN,
} operation;

/* OP_ADD to OP_JOIN. A string that OP_ADD or OP_JOIN gives is always a new one. */
value value_operate(vm *m, operation op, value a, value b);

/* OP_EQUAL to OP_NOT_IN. */
bool value_compare(vm *m, operation op, value a, value b);

value value_negate(vm *m, value v);

/* Python's int() of a float. */
value value_truncate(vm *m, double real);

/* `v.name` tries attributes and then items; `v[key]` goes the other way round. What is missing is undefined. */
value value_attribute(vm *m, value v, value name);
value value_subscript(vm *m, value v, value key);

/* The attribute alone, or KIND_ABSENT. */
value value_own_attribute(vm *m, value v, value name);

/* Subscripts by each part of a path such as "function.arguments.0". No path gives `v`. */
value value_follow(vm *m, value v, value path);

value value_slice(vm *m, value v, value start, value stop, value step);
