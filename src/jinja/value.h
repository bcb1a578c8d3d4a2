/* Values, which behave as Python's do. Only a namespace, a loop and a cursor change once a template can see them. */
#pragma once

#include "jinja/str.h"

typedef object list;

/* Keys and values alternate in head.items, in the order they were added. As a scope, head.link is the outer one. */
typedef struct dict {
    object head;
    size_t capacity;
} dict;

/* A generator or a cycler: a place in the list at head.link. */
typedef struct cursor {
    object head;
    size_t position;
} cursor;

/* It is printed as it was written. An integer cannot be computed with, and a decimal is then its nearest float. */
typedef struct long_number {
    object head;
    span text;
    double nearest;
    bool is_integer;
} long_number;

#define VALUE_NONE ((value){.kind = KIND_NONE})

static inline value value_bool(bool truth) {
    return (value){.kind = KIND_BOOL, .integer = truth};
}

static inline value value_int(int64_t integer) {
    return (value){.kind = KIND_INT, .integer = integer};
}

static inline value value_float(double real) {
    return (value){.kind = KIND_FLOAT, .real = real};
}

static inline value value_of(value_kind kind, void *o) {
    return (value){.kind = kind, .object = o};
}

/* `name` is what was looked for; messages show it if it is a string. */
static inline value value_undefined(value name) {
    return value_of(KIND_UNDEFINED, name.kind == KIND_STRING ? name.string : NULL);
}

static inline bool value_is_integer(value v) {
    return v.kind == KIND_INT || v.kind == KIND_BOOL;
}

static inline bool value_is_number(value v) {
    return value_is_integer(v) || v.kind == KIND_FLOAT || v.kind == KIND_LONG;
}

static inline bool value_has_list(value v) {
    return v.kind >= KIND_LIST && v.kind <= KIND_ITEMS;
}

/* Whether an argument was passed and is not None. */
static inline bool value_is_given(value v) {
    return v.kind > KIND_NONE;
}

static inline double value_real(value v) {
    if (v.kind == KIND_LONG) return v.long_number->nearest;
    return v.kind == KIND_FLOAT ? v.real : (double)v.integer;
}

static inline bool value_is_long_integer(value v) {
    return v.kind == KIND_LONG && v.long_number->is_integer;
}

/* Borrows the text. */
value value_long(vm *m, span text, double nearest);

/* The value to compute with: itself, unless it is a long number. */
value value_computable(vm *m, value v);

/* Python's name for the type. */
const char *value_type(value v);

/* Fails with "expected `wanted`, not <type>", or says what is undefined. */
_Noreturn void value_reject(vm *m, value v, const char *wanted);
void value_require_defined(vm *m, value v);
span value_need_string(vm *m, value v);
int64_t value_need_int(vm *m, value v);

/* An optional argument. */
int64_t value_int_or(vm *m, value v, int64_t fallback);

bool value_truth(value v);
bool value_equal(vm *m, value a, value b);

/* Negative, zero or positive; ORDER_NONE when a NaN is involved. Fails for types that have no order. */
enum { ORDER_NONE = 2 };
int value_order(vm *m, value a, value b);

size_t value_length(vm *m, value v);

/* What a loop over `v` would visit. It uses up a generator, and must not be changed. */
list *value_items(vm *m, value v);

value value_pair(vm *m, value first, value second);
value value_cursor(vm *m, value_kind kind, list *items);

list *list_create(vm *m);
void list_push(vm *m, list *l, value item);
void list_extend(vm *m, list *l, const list *from, size_t start, size_t end);
list *list_reversed(vm *m, const list *l);

/* `items` in the order of `keys`; equal ones keep their order. */
list *list_sorted(vm *m, const list *items, const list *keys, bool reverse);

dict *dict_create(vm *m);
void dict_set(vm *m, dict *d, value key, value item);

/* KIND_ABSENT when it is not there. Fails for a key that Python cannot hash. */
value dict_get(vm *m, const dict *d, value key);
value dict_get_named(vm *m, const dict *d, const char *name);
bool value_is_hashable(value v);

/* `kind` is KIND_KEYS, KIND_VALUES or KIND_ITEMS. */
list *dict_list(vm *m, const dict *d, value_kind kind);

static inline size_t dict_size(const dict *d) {
    return d ? d->head.count / 2 : 0;
}

static inline value dict_key_at(const dict *d, size_t index) {
    return d->head.items[2 * index];
}

static inline value dict_value_at(const dict *d, size_t index) {
    return d->head.items[2 * index + 1];
}
