#include "jinja/value.h"

const char *value_type(value v) {
    static const char *const names[] = {
        [KIND_ABSENT] = "nothing",      [KIND_NONE] = "NoneType",
        [KIND_BOOL] = "bool",           [KIND_INT] = "int",
        [KIND_FLOAT] = "float",         [KIND_UNDEFINED] = "Undefined",
        [KIND_STRING] = "str",          [KIND_LIST] = "list",
        [KIND_TUPLE] = "tuple",         [KIND_RANGE] = "range",
        [KIND_KEYS] = "dict_keys",      [KIND_VALUES] = "dict_values",
        [KIND_ITEMS] = "dict_items",    [KIND_DICT] = "dict",
        [KIND_NAMESPACE] = "Namespace", [KIND_GENERATOR] = "generator",
        [KIND_CYCLER] = "Cycler",       [KIND_LOOP] = "LoopContext",
        [KIND_MACRO] = "Macro",         [KIND_FUNCTION] = "function",
    };
    return names[v.kind != KIND_LONG ? v.kind : v.long_number->is_integer ? KIND_INT : KIND_FLOAT];
}

value value_long(vm *m, span text, double nearest) {
    long_number *number = vm_allocate(m, sizeof *number);
    number->text = text;
    number->nearest = nearest;
    number->is_integer = true;
    for (size_t i = 1; i < text.length; i++) number->is_integer &= text.data[i] >= '0' && text.data[i] <= '9';
    return value_of(KIND_LONG, number);
}

value value_computable(vm *m, value v) {
    if (value_is_long_integer(v)) vm_fail(m, "cannot compute with an integer past 64 bits");
    return v.kind == KIND_LONG ? value_float(v.long_number->nearest) : v;
}

void value_require_defined(vm *m, value v) {
    if (v.kind != KIND_UNDEFINED) return;
    if (!v.string) vm_fail(m, "a value is undefined");
    if (v.flavor == FLAVOR_FORBIDDEN)
        vm_fail(m, "'%.*s' would change its object, which a chat template may not do", SPAN_ARGS(v.string->text));
    vm_fail(m, "'%.*s' is undefined", SPAN_ARGS(v.string->text));
}

void value_reject(vm *m, value v, const char *wanted) {
    value_require_defined(m, v);
    vm_fail(m, "expected %s, not %s", wanted, value_type(v));
}

span value_need_string(vm *m, value v) {
    if (v.kind != KIND_STRING) value_reject(m, v, "a string");
    return v.string->text;
}

int64_t value_need_int(vm *m, value v) {
    if (!value_is_integer(v)) value_reject(m, value_computable(m, v), "an integer");
    return v.integer;
}

int64_t value_int_or(vm *m, value v, int64_t fallback) {
    return value_is_given(v) ? value_need_int(m, v) : fallback;
}

bool value_truth(value v) {
    if (value_is_number(v)) return value_real(v) != 0;
    if (value_has_list(v) || v.kind == KIND_DICT) return v.object->count > 0;
    if (v.kind == KIND_STRING) return v.string->text.length > 0;
    return v.kind > KIND_UNDEFINED;
}

static int order_sizes(size_t a, size_t b) {
    return (a > b) - (a < b);
}

/* One of the integers is long, and so lies beyond every other kind of integer. */
static int order_long_integers(vm *m, value a, value b) {
    int a_side = a.kind != KIND_LONG ? 0 : value_real(a) < 0 ? -1 : 1;
    int b_side = b.kind != KIND_LONG ? 0 : value_real(b) < 0 ? -1 : 1;
    if (a.kind != b.kind || a_side != b_side) return a_side > b_side ? 1 : -1;
    span x = a.long_number->text, y = b.long_number->text;
    vm_spend_copy(m, MIN(x.length, y.length));
    int order = x.length == y.length ? memcmp(x.data, y.data, x.length) : order_sizes(x.length, y.length);
    return a_side * ((order > 0) - (order < 0));
}

static int order_numbers(vm *m, value a, value b) {
    if (value_is_integer(a) && value_is_integer(b)) return (a.integer > b.integer) - (a.integer < b.integer);
    if ((value_is_integer(a) || value_is_long_integer(a)) && (value_is_integer(b) || value_is_long_integer(b)))
        return order_long_integers(m, a, b);
    double x = value_real(a), y = value_real(b);
    return x < y ? -1 : x > y ? 1 : x == y ? 0 : ORDER_NONE;
}

static size_t common_items(vm *m, const list *a, const list *b) {
    size_t same = 0;
    vm_enter(m);
    while (same < a->count && same < b->count && value_equal(m, a->items[same], b->items[same])) same++;
    vm_leave(m);
    return same;
}

static bool dicts_equal(vm *m, const dict *a, const dict *b) {
    bool equal = dict_size(a) == dict_size(b);
    vm_enter(m);
    for (size_t i = 0; equal && i < dict_size(a); i++)
        equal = value_equal(m, dict_value_at(a, i), dict_get(m, b, dict_key_at(a, i)));
    vm_leave(m);
    return equal;
}

bool value_equal(vm *m, value a, value b) {
    vm_spend(m, 1);
    if (value_is_number(a) && value_is_number(b)) return order_numbers(m, a, b) == 0;
    if (a.kind != b.kind) return false;
    if (a.kind <= KIND_UNDEFINED || a.object == b.object) return true;
    if (a.kind == KIND_STRING) {
        if (a.string->text.length != b.string->text.length) return false;
        vm_spend(m, a.string->text.length / 64);
        return span_equal(a.string->text, b.string->text);
    }
    if (value_has_list(a)) return a.list->count == b.list->count && common_items(m, a.list, b.list) == a.list->count;
    return a.kind == KIND_DICT && dicts_equal(m, a.dict, b.dict);
}

int value_order(vm *m, value a, value b) {
    if (value_is_number(a) && value_is_number(b)) return order_numbers(m, a, b);
    if (a.kind == KIND_STRING && b.kind == KIND_STRING) {
        span x = a.string->text, y = b.string->text;
        vm_spend_copy(m, MIN(x.length, y.length));
        int order = memcmp(x.data, y.data, MIN(x.length, y.length));
        return order ? (order > 0) - (order < 0) : order_sizes(x.length, y.length);
    }
    if (a.kind == b.kind && (a.kind == KIND_LIST || a.kind == KIND_TUPLE)) {
        size_t same = common_items(m, a.list, b.list);
        if (same == a.list->count || same == b.list->count) return order_sizes(a.list->count, b.list->count);
        vm_enter(m);
        int order = value_order(m, a.list->items[same], b.list->items[same]);
        vm_leave(m);
        return order;
    }
    value_require_defined(m, a);
    value_require_defined(m, b);
    vm_fail(m, "cannot compare %s with %s", value_type(a), value_type(b));
}

size_t value_length(vm *m, value v) {
    if (v.kind == KIND_STRING) return span_count_chars(m, v.string->text);
    if (v.kind == KIND_DICT) return dict_size(v.dict);
    if (value_has_list(v)) return v.list->count;
    if (v.kind != KIND_UNDEFINED) value_reject(m, v, "something with a length");
    return 0;
}

static bool is_iterable(value v) {
    return (v.kind >= KIND_UNDEFINED && v.kind <= KIND_DICT) || v.kind == KIND_GENERATOR;
}

list *value_items(vm *m, value v) {
    if (!is_iterable(v)) value_reject(m, v, "something to loop over");
    if (value_has_list(v)) return v.list;
    if (v.kind == KIND_DICT) return dict_list(m, v.dict, KIND_KEYS);
    list *items = list_create(m);
    if (v.kind == KIND_GENERATOR) {
        const list *all = v.cursor->head.link;
        list_extend(m, items, all, v.cursor->position, all->count);
        v.cursor->position = all->count;
    }
    for (size_t at = 0; v.kind == KIND_STRING && at < v.string->text.length;) {
        size_t start = at;
        span_next(v.string->text, &at);
        list_push(m, items, str_view(m, v.string, span_cut(v.string->text, start, at)));
    }
    return items;
}

value value_pair(vm *m, value first, value second) {
    list *pair = list_create(m);
    list_push(m, pair, first);
    list_push(m, pair, second);
    return value_of(KIND_TUPLE, pair);
}

value value_cursor(vm *m, value_kind kind, list *items) {
    cursor *c = vm_allocate(m, sizeof *c);
    c->head.link = items;
    return value_of(kind, c);
}

list *list_create(vm *m) {
    return vm_allocate(m, sizeof(list));
}

static void reserve_items(vm *m, list *l, size_t extra) {
    size_t capacity = l->storage_bytes / sizeof(value);
    if (l->count + extra > capacity) vm_resize_storage(m, l, MAX(l->count + extra, 2 * capacity + 2), sizeof(value));
}

void list_push(vm *m, list *l, value item) {
    vm_spend(m, 1);
    reserve_items(m, l, 1);
    l->items[l->count++] = item;
}

void list_extend(vm *m, list *l, const list *from, size_t start, size_t end) {
    vm_spend_copy(m, (end - start) * sizeof(value));
    reserve_items(m, l, end - start);
    for (size_t i = start; i < end; i++) l->items[l->count++] = from->items[i];
}

list *list_reversed(vm *m, const list *l) {
    list *reversed = list_create(m);
    for (size_t i = l->count; i--;) list_push(m, reversed, l->items[i]);
    return reversed;
}

/* Merges two runs of positions in `keys`. */
static void merge(vm *m, const list *keys, bool reverse, const value *from, value *to, size_t middle, size_t end) {
    for (size_t left = 0, right = middle, out = 0; out < end; out++) {
        vm_spend(m, 1);
        bool take_right = left == middle;
        if (!take_right && right < end)
            take_right =
                value_order(m, keys->items[from[right].integer], keys->items[from[left].integer]) == (reverse ? 1 : -1);
        to[out] = from[take_right ? right++ : left++];
    }
}

list *list_sorted(vm *m, const list *items, const list *keys, bool reverse) {
    size_t count = items->count;
    list *order = list_create(m), *spare = list_create(m);
    for (size_t i = 0; i < count; i++) list_push(m, order, value_int((int64_t)i));
    list_extend(m, spare, order, 0, count);
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t at = 0; at < count; at += 2 * run)
            merge(m, keys, reverse, order->items + at, spare->items + at, MIN(run, count - at),
                  MIN(2 * run, count - at));
        list *merged = spare;
        spare = order;
        order = merged;
    }
    for (size_t i = 0; i < count; i++) order->items[i] = items->items[order->items[i].integer];
    return order;
}
