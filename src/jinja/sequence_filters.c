/* The filters that take a sequence. Where Jinja's give a generator so do these, though they do the work at once. */
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"

static value generator(vm *m, list *items) {
    return value_cursor(m, KIND_GENERATOR, items);
}

static value length(vm *m, const call *c) {
    return value_int((int64_t)value_length(m, c->self));
}

static value to_list(vm *m, const call *c) {
    return value_of(KIND_LIST, value_items(m, c->self));
}

static value first(vm *m, const call *c) {
    if (c->self.kind == KIND_STRING) return value_subscript(m, c->self, value_int(0));
    const list *items = value_items(m, c->self);
    if (!items->count) return value_undefined(VALUE_NONE);
    if (c->self.kind == KIND_GENERATOR) c->self.cursor->position -= items->count - 1;
    return items->items[0];
}

static value last(vm *m, const call *c) {
    if (c->self.kind == KIND_GENERATOR) value_reject(m, c->self, "a sequence");
    value items = c->self.kind == KIND_STRING ? c->self : to_list(m, c);
    return value_subscript(m, items, value_int(-1));
}

static value reverse(vm *m, const call *c) {
    if (c->self.kind == KIND_STRING) return value_slice(m, c->self, VALUE_NONE, VALUE_NONE, value_int(-1));
    list *reversed = list_reversed(m, value_items(m, c->self));
    return c->self.kind == KIND_GENERATOR ? value_of(KIND_LIST, reversed) : generator(m, reversed);
}

static list *pairs_of(vm *m, value v) {
    if (v.kind != KIND_DICT) value_reject(m, v, "a dict");
    return dict_list(m, v.dict, KIND_ITEMS);
}

static value items_of(vm *m, const call *c) {
    return generator(m, c->self.kind == KIND_UNDEFINED ? list_create(m) : pairs_of(m, c->self));
}

static value join(vm *m, const call *c) {
    const list *items = value_items(m, c->self);
    str *out = str_create(m);
    for (size_t i = 0; i < items->count; i++) {
        if (i && c->arg[0].kind != KIND_ABSENT) print_str(m, out, c->arg[0]);
        print_str(m, out, value_follow(m, items->items[i], c->arg[1]));
    }
    return str_value(out);
}

static value sum(vm *m, const call *c) {
    const list *items = value_items(m, c->self);
    value total = c->arg[1].kind == KIND_ABSENT ? value_int(0) : c->arg[1];
    for (size_t i = 0; i < items->count; i++)
        total = value_operate(m, OP_ADD, total, value_follow(m, items->items[i], c->arg[0]));
    return total;
}

static value follow_or(vm *m, value item, value path, value fallback) {
    value found = value_follow(m, item, path);
    return found.kind == KIND_UNDEFINED && value_is_given(fallback) ? fallback : found;
}

static value comparable(vm *m, value key, value case_sensitive) {
    bool folded = key.kind == KIND_STRING && !value_truth(case_sensitive);
    return folded ? str_change_case(m, key.string->text, CASE_LOWER) : key;
}

static list *keys_of(vm *m, const list *items, value path, value case_sensitive) {
    list *keys = list_create(m);
    for (size_t i = 0; i < items->count; i++)
        list_push(m, keys, comparable(m, value_follow(m, items->items[i], path), case_sensitive));
    return keys;
}

/* The attribute may be several paths with commas between them. */
static value sort(vm *m, const call *c) {
    const list *items = value_items(m, c->self);
    list *keys = list_create(m), *paths = list_create(m);
    if (c->arg[2].kind == KIND_STRING)
        paths =
            builtin_as_string_method(m, "split", &(call){.self = c->arg[2], .arg = {str_view(m, NULL, span_of(","))}})
                .list;
    else
        list_push(m, paths, c->arg[2]);
    for (size_t i = 0; i < items->count; i++) {
        list *key = list_create(m);
        for (size_t j = 0; j < paths->count; j++)
            list_push(m, key, comparable(m, value_follow(m, items->items[i], paths->items[j]), c->arg[1]));
        list_push(m, keys, value_of(KIND_LIST, key));
    }
    return value_of(KIND_LIST, list_sorted(m, items, keys, value_truth(c->arg[0])));
}

static value sort_dict(vm *m, const call *c) {
    span by = c->arg[1].kind == KIND_ABSENT ? span_of("key") : value_need_string(m, c->arg[1]);
    if (!span_is(by, "key") && !span_is(by, "value")) vm_fail(m, "dictsort goes by key or by value");
    const list *pairs = pairs_of(m, c->self), *keys = keys_of(m, pairs, value_int(span_is(by, "value")), c->arg[0]);
    return value_of(KIND_LIST, list_sorted(m, pairs, keys, value_truth(c->arg[2])));
}

static value unique(vm *m, const call *c) {
    const list *items = value_items(m, c->self), *keys = keys_of(m, items, c->arg[1], c->arg[0]);
    dict *seen = dict_create(m);
    for (size_t i = 0; i < items->count; i++)
        if (dict_get(m, seen, keys->items[i]).kind == KIND_ABSENT) dict_set(m, seen, keys->items[i], items->items[i]);
    return generator(m, dict_list(m, seen, KIND_VALUES));
}

static value extreme(vm *m, const call *c) {
    const list *items = value_items(m, c->self), *keys = keys_of(m, items, c->arg[1], c->arg[0]);
    size_t best = 0;
    for (size_t i = 1; i < items->count; i++)
        if (value_compare(m, (operation)c->variant, keys->items[i], keys->items[best])) best = i;
    return items->count ? items->items[best] : value_undefined(VALUE_NONE);
}

static value group_by(vm *m, const call *c) {
    const list *items = value_items(m, c->self);
    list *keys = list_create(m), *groups = list_create(m), *members = NULL;
    for (size_t i = 0; i < items->count; i++)
        list_push(m, keys, comparable(m, follow_or(m, items->items[i], c->arg[0], c->arg[1]), c->arg[2]));
    items = list_sorted(m, items, keys, false);
    keys = list_sorted(m, keys, keys, false);
    for (size_t i = 0; i < items->count; i++) {
        if (!members || !value_equal(m, keys->items[i], keys->items[i - 1])) {
            members = list_create(m);
            value group =
                value_pair(m, follow_or(m, items->items[i], c->arg[0], c->arg[1]), value_of(KIND_LIST, members));
            group.flavor = FLAVOR_GROUP;
            list_push(m, groups, group);
        }
        list_push(m, members, items->items[i]);
    }
    return value_of(KIND_LIST, groups);
}

static size_t need_positive(vm *m, value v) {
    if (value_need_int(m, v) < 1) vm_fail(m, "expected a positive number");
    return (size_t)v.integer;
}

/* Adds items[start:end] to `rows`, filled up to `size` if there is a filler. */
static void add_row(vm *m, list *rows, const list *items, size_t start, size_t end, size_t size, value filler) {
    list *row = list_create(m);
    list_extend(m, row, items, start, end);
    while (value_is_given(filler) && row->count < size) list_push(m, row, filler);
    list_push(m, rows, value_of(KIND_LIST, row));
}

static value batch(vm *m, const call *c) {
    const list *items = value_items(m, c->self);
    size_t size = need_positive(m, c->arg[0]);
    list *rows = list_create(m);
    for (size_t at = 0; at < items->count; at += size)
        add_row(m, rows, items, at, MIN(at + size, items->count), size, c->arg[1]);
    return generator(m, rows);
}

static value slice(vm *m, const call *c) {
    const list *items = value_items(m, c->self);
    size_t count = need_positive(m, c->arg[0]), size = items->count / count;
    list *rows = list_create(m);
    for (size_t i = 0, at = 0; i < count; i++) {
        size_t end = at + size + (i < items->count % count);
        add_row(m, rows, items, at, end, size + 1, c->arg[1]);
        at = end;
    }
    return generator(m, rows);
}

/* The filter or test that c->rest names at `index`, and the arguments that follow its name. */
static const builtin *named_builtin(vm *m, const call *c, size_t index, bool filter, arguments *args) {
    span name = value_need_string(m, c->rest->items[index]);
    const builtin *found = filter ? builtin_filter(name) : builtin_test(name);
    if (!found) vm_fail(m, "unsupported %s '%.*s'", filter ? "filter" : "test", SPAN_ARGS(name));
    *args = (arguments){list_create(m), c->named};
    list_extend(m, args->positional, c->rest, index + 1, c->rest->count);
    return found;
}

static value map(vm *m, const call *c) {
    list *results = list_create(m);
    if (!value_truth(c->self)) return generator(m, results);
    arguments args = {0};
    const builtin *filter = c->rest->count ? named_builtin(m, c, 0, true, &args) : NULL;
    value path = dict_get_named(m, c->named, "attribute"), fallback = dict_get_named(m, c->named, "default");
    if (!filter && path.kind == KIND_ABSENT) vm_fail(m, "map needs a filter or an attribute");
    const list *items = value_items(m, c->self);
    for (size_t i = 0; i < items->count; i++)
        list_push(m, results,
                  filter ? builtin_call(m, filter, items->items[i], args)
                         : follow_or(m, items->items[i], path, fallback));
    return generator(m, results);
}

enum { KEEP_PASSING = 1, BY_ATTRIBUTE = 2 };

static value select_items(vm *m, const call *c) {
    list *kept = list_create(m);
    if (!value_truth(c->self)) return generator(m, kept);
    size_t test_at = c->variant & BY_ATTRIBUTE ? 1 : 0;
    if (c->rest->count < test_at) vm_fail(m, "the attribute's name is missing");
    arguments args = {0};
    const builtin *test = c->rest->count > test_at ? named_builtin(m, c, test_at, false, &args) : NULL;
    const list *items = value_items(m, c->self);
    vm_spend(m, items->count);
    for (size_t i = 0; i < items->count; i++) {
        value subject = test_at ? value_follow(m, items->items[i], c->rest->items[0]) : items->items[i];
        bool passes = value_truth(test ? builtin_call(m, test, subject, args) : subject);
        if (passes == (c->variant & KEEP_PASSING)) list_push(m, kept, items->items[i]);
    }
    return generator(m, kept);
}

const builtin jinja_sequence_filters[] = {
    {"length", length, "", 0},
    {"count", length, "", 0},
    {"list", to_list, "", 0},
    {"first", first, "", 0},
    {"last", last, "", 0},
    {"reverse", reverse, "", 0},
    {"items", items_of, "", 0},
    {"join", join, "d? attribute?", 0},
    {"sum", sum, "attribute? start?", 0},
    {"sort", sort, "reverse? case_sensitive? attribute?", 0},
    {"dictsort", sort_dict, "case_sensitive? by? reverse?", 0},
    {"unique", unique, "case_sensitive? attribute?", 0},
    {"min", extreme, "case_sensitive? attribute?", OP_LESS},
    {"max", extreme, "case_sensitive? attribute?", OP_GREATER},
    {"groupby", group_by, "attribute default? case_sensitive?", 0},
    {"batch", batch, "linecount fill_with?", 0},
    {"slice", slice, "slices fill_with?", 0},
    {"map", map, "*", 0},
    {"select", select_items, "*", KEEP_PASSING},
    {"reject", select_items, "*", 0},
    {"selectattr", select_items, "*", KEEP_PASSING | BY_ATTRIBUTE},
    {"rejectattr", select_items, "*", BY_ATTRIBUTE},
    {0},
};
