/* Looks up attributes and subscripts of values, as Jinja's immutable sandbox does. */
#include "jinja/builtins.h"
#include "jinja/interpreter.h"
#include "jinja/operators.h"

/* The methods that the immutable sandbox hides. They come before a dict's keys, as all methods do. */
static bool is_forbidden(value v, span name) {
    static const char *const of_dict[] = {"clear", "pop", "popitem", "setdefault", "update", NULL};
    static const char *const of_list[] = {"append", "clear",   "extend", "insert", "pop",
                                          "remove", "reverse", "sort",   NULL};
    if (v.kind != KIND_DICT && v.kind != KIND_LIST) return false;
    for (const char *const *word = v.kind == KIND_DICT ? of_dict : of_list; *word; word++)
        if (span_is(name, *word)) return true;
    return false;
}

value value_own_attribute(vm *m, value v, value name) {
    value_require_defined(m, v);
    span word = name.string->text;
    if (v.kind == KIND_NAMESPACE) return vm_keep(m, dict_get(m, v.dict, name));
    const builtin *method = builtin_method(v, word);
    if (method) return builtin_bind(m, method, v);
    if (is_forbidden(v, word))
        return (value){.kind = KIND_UNDEFINED, .flavor = FLAVOR_FORBIDDEN, .string = name.string};
    if (v.kind == KIND_LOOP) return loop_attribute(m, v.loop, name);
    if (v.kind == KIND_CYCLER && span_is(word, "current")) return v.cursor->head.link->items[v.cursor->position];
    if (v.flavor == FLAVOR_GROUP && span_is(word, "grouper")) return v.list->items[0];
    if (v.flavor == FLAVOR_GROUP && span_is(word, "list")) return v.list->items[1];
    return (value){0};
}

static bool is_indexable(value v) {
    return v.kind >= KIND_STRING && v.kind <= KIND_RANGE;
}

static value character_at(vm *m, value v, int64_t index) {
    span s = v.string->text;
    if (index < 0) index += (int64_t)span_count_chars(m, s);
    size_t start = index < 0 ? s.length : span_char_offset(m, s, (size_t)index), end = start;
    if (start == s.length) return (value){0};
    span_next(s, &end);
    return str_view(m, v.string, span_cut(s, start, end));
}

static value own_item(vm *m, value v, value key) {
    if (v.kind == KIND_DICT && value_is_hashable(key)) return dict_get(m, v.dict, key);
    if (!is_indexable(v) || !value_is_integer(key)) return (value){0};
    if (v.kind == KIND_STRING) return character_at(m, v, key.integer);
    int64_t count = (int64_t)v.list->count, index = key.integer < 0 ? key.integer + count : key.integer;
    return index >= 0 && index < count ? v.list->items[index] : (value){0};
}

value value_attribute(vm *m, value v, value name) {
    value found = value_own_attribute(m, v, name);
    if (found.kind == KIND_ABSENT) found = own_item(m, v, name);
    return found.kind == KIND_ABSENT ? value_undefined(name) : found;
}

value value_subscript(vm *m, value v, value key) {
    value_require_defined(m, v);
    value found = own_item(m, v, key);
    if (found.kind == KIND_ABSENT && key.kind == KIND_STRING) found = value_own_attribute(m, v, key);
    return found.kind == KIND_ABSENT ? value_undefined(key) : found;
}

static value path_key(vm *m, str *path, span part) {
    int64_t index = 0;
    size_t digits = 0;
    for (; digits < MIN(part.length, 18) && part.data[digits] >= '0' && part.data[digits] <= '9'; digits++)
        index = index * 10 + (part.data[digits] - '0');
    if (digits && digits == part.length) return value_int(index);
    return part.length == path->text.length ? str_value(path) : str_view(m, path, part);
}

value value_follow(vm *m, value v, value path) {
    if (!value_is_given(path)) return v;
    if (path.kind != KIND_STRING) return value_subscript(m, v, path);
    span text = path.string->text;
    for (size_t start = 0, end = 0; end < text.length || !start; start = end + 1) {
        size_t dot = span_find(m, text, span_of("."), start);
        end = MIN(dot, text.length);
        v = value_subscript(m, v, path_key(m, path.string, span_cut(text, start, end)));
    }
    return v;
}

static int64_t slice_bound(vm *m, value given, int64_t fallback, int64_t count, bool backwards) {
    if (!value_is_given(given)) return fallback;
    int64_t index = value_need_int(m, given);
    return index < 0 ? MAX(index + count, backwards ? -1 : 0) : MIN(index, count - backwards);
}

static value slice_string(vm *m, value v, int64_t from, int64_t to, int64_t stride) {
    span s = v.string->text;
    size_t at = span_char_offset(m, s, (size_t)MAX(from + (stride < 0), 0));
    if (stride == 1) {
        span rest = span_from(s, at);
        return str_view(m, v.string, span_cut(rest, 0, span_char_offset(m, rest, (size_t)MAX(to - from, 0))));
    }
    str *out = str_create(m);
    vm_spend(m, s.length);
    for (int64_t i = 0; i < (stride < 0 ? from - to : to - from); i++) {
        size_t before = at;
        (stride < 0 ? span_previous : span_next)(s, &at);
        if (i % stride == 0) str_append(m, out, span_cut(s, MIN(before, at), MAX(before, at)));
    }
    return str_value(out);
}

value value_slice(vm *m, value v, value start, value stop, value step) {
    if (!is_indexable(v)) value_reject(m, v, "something to slice");
    int64_t count = (int64_t)value_length(m, v), stride = value_int_or(m, step, 1);
    if (!stride) vm_fail(m, "a slice's step cannot be zero");
    bool backwards = stride < 0;
    stride = backwards ? MAX(stride, -count - 1) : MIN(stride, count + 1);
    int64_t from = slice_bound(m, start, backwards ? count - 1 : 0, count, backwards);
    int64_t to = slice_bound(m, stop, backwards ? -1 : count, count, backwards);
    if (v.kind == KIND_STRING) return slice_string(m, v, from, to, stride);
    list *part = list_create(m);
    for (int64_t i = from; backwards ? i > to : i < to; i += stride) list_push(m, part, v.list->items[i]);
    return value_of(v.kind, part);
}
