/* The arithmetic and comparison operators, with Python's rules. */
#include <math.h>

#include "jinja/operators.h"
#include "jinja/print.h"

static _Noreturn void overflow(vm *m) {
    vm_fail(m, "an integer does not fit in 64 bits");
}

static int64_t multiply(vm *m, int64_t a, int64_t b) {
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product)) overflow(m);
    return product;
}

static int64_t integer_power(vm *m, int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent; exponent /= 2) {
        if (exponent % 2) result = multiply(m, result, base);
        if (exponent > 1) base = multiply(m, base, base);
    }
    return result;
}

static int64_t operate_on_integers(vm *m, operation op, int64_t a, int64_t b) {
    int64_t result;
    if (op == OP_ADD || op == OP_SUBTRACT) {
        if (op == OP_ADD ? __builtin_add_overflow(a, b, &result) : __builtin_sub_overflow(a, b, &result)) overflow(m);
        return result;
    }
    if (op == OP_MULTIPLY) return multiply(m, a, b);
    if (op == OP_POWER) return integer_power(m, a, b);
    if (b == 0) vm_fail(m, "division by zero");
    if (b == -1) return op == OP_MODULO ? 0 : multiply(m, a, -1);
    bool rounds_down = a % b != 0 && (a < 0) != (b < 0);
    return op == OP_MODULO ? a % b + (rounds_down ? b : 0) : a / b - rounds_down;
}

static double operate_on_reals(vm *m, operation op, double a, double b) {
    if (op == OP_ADD) return a + b;
    if (op == OP_SUBTRACT) return a - b;
    if (op == OP_MULTIPLY) return a * b;
    if (op == OP_POWER) {
        double power = pow(a, b);
        if (!isfinite(power) && isfinite(a) && isfinite(b)) vm_fail(m, "a power is out of range");
        return power;
    }
    if (b == 0) vm_fail(m, "division by zero");
    if (op == OP_DIVIDE) return a / b;
    vm_spend(m, 16);
    double remainder = fmod(a, b);
    bool rounds_down = remainder != 0 && (remainder < 0) != (b < 0);
    if (op == OP_MODULO) return remainder == 0 ? copysign(0, b) : remainder + (rounds_down ? b : 0);
    return copysign(round((a - remainder) / b - rounds_down), a / b);
}

static value join(vm *m, value a, value b, bool as_markup) {
    str *joined = str_create(m);
    (as_markup ? print_escaped : print_str)(m, joined, a);
    (as_markup ? print_escaped : print_str)(m, joined, b);
    return (value){.kind = KIND_STRING, .flavor = as_markup ? FLAVOR_MARKUP : FLAVOR_PLAIN, .string = joined};
}

static bool is_sequence(value v) {
    return v.kind == KIND_STRING || v.kind == KIND_LIST || v.kind == KIND_TUPLE;
}

static value concatenate(vm *m, value a, value b) {
    if (a.kind == KIND_STRING) return join(m, a, b, a.flavor == FLAVOR_MARKUP || b.flavor == FLAVOR_MARKUP);
    list *both = list_create(m);
    list_extend(m, both, a.list, 0, a.list->count);
    list_extend(m, both, b.list, 0, b.list->count);
    return value_of(a.kind, both);
}

static value repeat(vm *m, value v, int64_t times) {
    if (v.kind == KIND_STRING) {
        str *repeated = str_create(m);
        str_append_repeated(m, repeated, v.string->text, times);
        v.string = repeated;
        return v;
    }
    list *repeated = list_create(m);
    for (int64_t i = 0; v.list->count && i < times; i++) list_extend(m, repeated, v.list, 0, v.list->count);
    return value_of(v.kind, repeated);
}

value value_operate(vm *m, operation op, value a, value b) {
    if (op == OP_JOIN) return join(m, a, b, false);
    if (value_is_integer(a) && value_is_integer(b) && op != OP_DIVIDE && (op != OP_POWER || b.integer >= 0))
        return value_int(operate_on_integers(m, op, a.integer, b.integer));
    if (value_is_number(a) && value_is_number(b))
        return value_float(
            operate_on_reals(m, op, value_real(value_computable(m, a)), value_real(value_computable(m, b))));
    if (op == OP_ADD && is_sequence(a) && a.kind == b.kind) return concatenate(m, a, b);
    if (op == OP_MULTIPLY && is_sequence(a) && value_is_integer(b)) return repeat(m, a, b.integer);
    if (op == OP_MULTIPLY && is_sequence(b) && value_is_integer(a)) return repeat(m, b, a.integer);
    if (op == OP_MODULO && a.kind == KIND_STRING) return format_percent(m, a.string->text, b);
    value_require_defined(m, a);
    value_require_defined(m, b);
    static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
    vm_fail(m, "cannot compute %s %s %s", value_type(a), symbols[op], value_type(b));
}

static bool contains(vm *m, value container, value item) {
    if (container.kind == KIND_STRING)
        return span_find(m, container.string->text, value_need_string(m, item), 0) != NOT_FOUND;
    if (container.kind == KIND_DICT) return dict_get(m, container.dict, item).kind != KIND_ABSENT;
    const list *items = value_items(m, container);
    for (size_t i = 0; i < items->count; i++) {
        if (!value_equal(m, items->items[i], item)) continue;
        if (container.kind == KIND_GENERATOR) container.cursor->position -= items->count - i - 1;
        return true;
    }
    return false;
}

bool value_compare(vm *m, operation op, value a, value b) {
    if (op == OP_EQUAL || op == OP_NOT_EQUAL) return value_equal(m, a, b) == (op == OP_EQUAL);
    if (op == OP_IN || op == OP_NOT_IN) return contains(m, b, a) == (op == OP_IN);
    int order = value_order(m, a, b);
    if (order == 0) return op == OP_LESS_EQUAL || op == OP_GREATER_EQUAL;
    return order == (op == OP_LESS || op == OP_LESS_EQUAL ? -1 : 1);
}

value value_negate(vm *m, value v) {
    if (!value_is_number(v)) value_reject(m, v, "a number");
    v = value_computable(m, v);
    return v.kind == KIND_FLOAT ? value_float(-v.real) : value_int(multiply(m, v.integer, -1));
}

value value_truncate(vm *m, double real) {
    if (!(real >= -0x1p63 && real < 0x1p63)) overflow(m);
    return value_int((int64_t)real);
}
