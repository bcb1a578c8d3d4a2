/* Jinja's tests, which are the names that follow `is`, such as `defined`. */
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"

#define ONLY(kind) (1 << (kind))

enum {
    NUMBERS = ONLY(KIND_BOOL) | ONLY(KIND_INT) | ONLY(KIND_FLOAT),
    SEQUENCES = ONLY(KIND_UNDEFINED) | ONLY(KIND_STRING) | ONLY(KIND_LIST) | ONLY(KIND_TUPLE) | ONLY(KIND_RANGE) |
                ONLY(KIND_DICT),
    ITERABLES =
        SEQUENCES | ONLY(KIND_KEYS) | ONLY(KIND_VALUES) | ONLY(KIND_ITEMS) | ONLY(KIND_GENERATOR) | ONLY(KIND_LOOP),
    CALLABLES = ONLY(KIND_UNDEFINED) | ONLY(KIND_LOOP) | ONLY(KIND_MACRO) | ONLY(KIND_FUNCTION),
};

static value is_kind(vm *m, const call *c) {
    (void)m;
    value_kind long_kind = value_is_long_integer(c->self) ? KIND_INT : KIND_FLOAT;
    return value_bool(c->variant & ONLY(c->self.kind == KIND_LONG ? long_kind : c->self.kind));
}

static value is_boolean(vm *m, const call *c) {
    (void)m;
    return value_bool(c->self.kind == KIND_BOOL && c->self.integer == c->variant);
}

static value is_escaped(vm *m, const call *c) {
    (void)m;
    return value_bool(c->self.flavor == FLAVOR_MARKUP);
}

static value has_remainder(vm *m, const call *c) {
    value divisor = c->arg[0].kind == KIND_ABSENT ? value_int(2) : c->arg[0];
    return value_bool(value_equal(m, value_operate(m, OP_MODULO, c->self, divisor), value_int(c->variant)));
}

static value has_case(vm *m, const call *c) {
    return value_bool(span_is_class(m, value_to_string(m, c->self).string->text, (char_class)c->variant));
}

static value compares(vm *m, const call *c) {
    return value_bool(value_compare(m, (operation)c->variant, c->self, c->arg[0]));
}

static value is_same(vm *m, const call *c) {
    value a = c->self, b = c->arg[0];
    if (a.kind != b.kind || a.kind == KIND_UNDEFINED) return value_bool(false);
    return value_bool(a.kind < KIND_UNDEFINED ? value_equal(m, a, b) : a.object == b.object);
}

static value names_builtin(vm *m, const call *c) {
    (void)m;
    return value_bool(c->self.kind == KIND_STRING &&
                      (c->variant ? builtin_filter : builtin_test)(c->self.string->text));
}

const builtin jinja_tests[] = {
    {"defined", is_kind, "", ~ONLY(KIND_UNDEFINED)},
    {"undefined", is_kind, "", ONLY(KIND_UNDEFINED)},
    {"none", is_kind, "", ONLY(KIND_NONE)},
    {"boolean", is_kind, "", ONLY(KIND_BOOL)},
    {"integer", is_kind, "", ONLY(KIND_INT)},
    {"float", is_kind, "", ONLY(KIND_FLOAT)},
    {"number", is_kind, "", NUMBERS},
    {"string", is_kind, "", ONLY(KIND_STRING)},
    {"mapping", is_kind, "", ONLY(KIND_DICT)},
    {"sequence", is_kind, "", SEQUENCES},
    {"iterable", is_kind, "", ITERABLES},
    {"callable", is_kind, "", CALLABLES},
    {"true", is_boolean, "", true},
    {"false", is_boolean, "", false},
    {"escaped", is_escaped, "", 0},
    {"odd", has_remainder, "", 1},
    {"even", has_remainder, "", 0},
    {"divisibleby", has_remainder, "num", 0},
    {"lower", has_case, "", CLASS_LOWER},
    {"upper", has_case, "", CLASS_UPPER},
    {"sameas", is_same, "other", 0},
    {"filter", names_builtin, "", true},
    {"test", names_builtin, "", false},
    {"in", compares, "seq", OP_IN},
    {"==", compares, "other", OP_EQUAL},
    {"eq", compares, "other", OP_EQUAL},
    {"equalto", compares, "other", OP_EQUAL},
    {"!=", compares, "other", OP_NOT_EQUAL},
    {"ne", compares, "other", OP_NOT_EQUAL},
    {"<", compares, "other", OP_LESS},
    {"lt", compares, "other", OP_LESS},
    {"lessthan", compares, "other", OP_LESS},
    {"<=", compares, "other", OP_LESS_EQUAL},
    {"le", compares, "other", OP_LESS_EQUAL},
    {">", compares, "other", OP_GREATER},
    {"gt", compares, "other", OP_GREATER},
    {"greaterthan", compares, "other", OP_GREATER},
    {">=", compares, "other", OP_GREATER_EQUAL},
    {"ge", compares, "other", OP_GREATER_EQUAL},
    {0},
};
