/* Python's methods of strings. */
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"

static span text_of(const call *c) {
    return c->self.string->text;
}

/* A safe string's methods give safe strings. */
static value like_self(const call *c, value result) {
    result.flavor = c->self.flavor;
    return result;
}

static value part_of(vm *m, const call *c, size_t from, size_t to) {
    return like_self(c, str_view(m, c->self.string, span_cut(text_of(c), from, to)));
}

static value change_case(vm *m, const call *c) {
    return like_self(c, str_change_case(m, text_of(c), (letter_case)c->variant));
}

static value is_class(vm *m, const call *c) {
    return value_bool(span_is_class(m, text_of(c), (char_class)c->variant));
}

static value is_ascii(vm *m, const call *c) {
    return value_bool(span_count_chars(m, text_of(c)) == text_of(c).length);
}

static value strip(vm *m, const call *c) {
    bool has_set = value_is_given(c->arg[0]);
    span set = has_set ? value_need_string(m, c->arg[0]) : span_of("");
    return like_self(c, str_view(m, c->self.string, span_strip(m, text_of(c), c->variant, has_set ? &set : NULL)));
}

/* The text between the optional `start` and `end` arguments, and how many characters come before it. */
static span window(vm *m, const call *c, int64_t *skipped) {
    *skipped = value_int_or(m, c->arg[1], 0);
    if (!*skipped && !value_is_given(c->arg[2])) return text_of(c);
    if (*skipped < 0) *skipped += (int64_t)span_count_chars(m, text_of(c));
    *skipped = MAX(*skipped, 0);
    return value_slice(m, c->self, c->arg[1], c->arg[2], VALUE_NONE).string->text;
}

static bool has_affix(vm *m, span s, span affix, int side) {
    vm_spend_copy(m, affix.length);
    return affix.length <= s.length && span_has_at(s, side == SIDE_LEFT ? 0 : s.length - affix.length, affix);
}

static value starts_or_ends(vm *m, const call *c) {
    int64_t skipped;
    span s = window(m, c, &skipped);
    bool several = c->arg[0].kind == KIND_TUPLE;
    for (size_t i = 0; i < (several ? c->arg[0].list->count : 1); i++)
        if (has_affix(m, s, value_need_string(m, several ? c->arg[0].list->items[i] : c->arg[0]), c->variant))
            return value_bool(true);
    return value_bool(false);
}

static value remove_affix(vm *m, const call *c) {
    span s = text_of(c), affix = value_need_string(m, c->arg[0]);
    if (!has_affix(m, s, affix, c->variant)) return c->self;
    return c->variant == SIDE_LEFT ? part_of(m, c, affix.length, s.length) : part_of(m, c, 0, s.length - affix.length);
}

static size_t find_from_side(vm *m, span s, span part, int side) {
    return side & SIDE_LEFT ? span_find(m, s, part, 0) : span_find_last(m, s, part);
}

enum { MUST_FIND = 4 };

static value find(vm *m, const call *c) {
    int64_t skipped;
    span s = window(m, c, &skipped);
    size_t at = find_from_side(m, s, value_need_string(m, c->arg[0]), c->variant);
    if (at == NOT_FOUND && (c->variant & MUST_FIND)) vm_fail(m, "the substring is not there");
    return value_int(at == NOT_FOUND ? -1 : skipped + (int64_t)span_count_chars(m, span_cut(s, 0, at)));
}

static value count(vm *m, const call *c) {
    int64_t skipped, found = 0;
    span s = window(m, c, &skipped), part = value_need_string(m, c->arg[0]);
    if (!part.length) return value_int((int64_t)span_count_chars(m, s) + 1);
    for (size_t at = 0; (at = span_find(m, s, part, at)) != NOT_FOUND; at += part.length) found++;
    return value_int(found);
}

static value replace(vm *m, const call *c) {
    span s = text_of(c), old = value_need_string(m, c->arg[0]), replacement = value_need_string(m, c->arg[1]);
    str *out = str_create(m);
    size_t copied = 0, from = 0;
    for (int64_t left = value_int_or(m, c->arg[2], -1); left; left -= left > 0) {
        size_t at = span_find(m, s, old, from);
        if (at == NOT_FOUND) break;
        str_append(m, out, span_cut(s, copied, at));
        str_append(m, out, replacement);
        from = copied = at + old.length;
        if (!old.length && from == s.length) break;
        if (!old.length) span_next(s, &from);
    }
    str_append(m, out, span_from(s, copied));
    return like_self(c, str_value(out));
}

static span need_separator(vm *m, value v) {
    span separator = value_need_string(m, v);
    if (!separator.length) vm_fail(m, "the separator is empty");
    return separator;
}

/* Where the first whitespace from that side starts, and its width. */
static size_t find_space(vm *m, span s, int side, size_t *width) {
    for (size_t at = side == SIDE_LEFT ? 0 : s.length; side == SIDE_LEFT ? at < s.length : at > 0;) {
        size_t before = at;
        vm_spend(m, 1);
        if (!char_is_space(side == SIDE_LEFT ? span_next(s, &at) : span_previous(s, &at))) continue;
        *width = MAX(at, before) - MIN(at, before);
        return MIN(at, before);
    }
    return NOT_FOUND;
}

static value split(vm *m, const call *c) {
    bool at_spaces = !value_is_given(c->arg[0]), forwards = c->variant == SIDE_LEFT;
    span rest = text_of(c), separator = at_spaces ? span_of("") : need_separator(m, c->arg[0]);
    list *parts = list_create(m);
    for (int64_t left = value_int_or(m, c->arg[1], -1);; left -= left > 0) {
        if (at_spaces) rest = span_strip(m, rest, c->variant, NULL);
        if (!left) break;
        size_t width = separator.length;
        size_t at =
            at_spaces ? find_space(m, rest, c->variant, &width) : find_from_side(m, rest, separator, c->variant);
        if (at == NOT_FOUND) break;
        span before = span_cut(rest, 0, at), after = span_from(rest, at + width);
        list_push(m, parts, like_self(c, str_view(m, c->self.string, forwards ? before : after)));
        rest = forwards ? after : before;
    }
    if (rest.length || !at_spaces) list_push(m, parts, like_self(c, str_view(m, c->self.string, rest)));
    return value_of(KIND_LIST, forwards ? parts : list_reversed(m, parts));
}

static bool ends_line(uint32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

static value split_lines(vm *m, const call *c) {
    span s = text_of(c);
    list *lines = list_create(m);
    size_t start = 0;
    vm_spend_scan(m, s.length);
    for (size_t at = 0; at < s.length;) {
        size_t end = at;
        if (!ends_line(span_next(s, &at))) continue;
        if (span_has_at(s, end, span_of("\r\n"))) at++;
        list_push(m, lines, part_of(m, c, start, value_truth(c->arg[0]) ? at : end));
        start = at;
    }
    if (start < s.length) list_push(m, lines, part_of(m, c, start, s.length));
    return value_of(KIND_LIST, lines);
}

static value partition(vm *m, const call *c) {
    span s = text_of(c), separator = need_separator(m, c->arg[0]);
    size_t start = find_from_side(m, s, separator, c->variant), end = start + separator.length;
    if (start == NOT_FOUND) start = end = c->variant == SIDE_LEFT ? s.length : 0;
    value parts = value_pair(m, part_of(m, c, 0, start), part_of(m, c, start, end));
    list_push(m, parts.list, part_of(m, c, end, s.length));
    return parts;
}

static value join(vm *m, const call *c) {
    const list *items = value_items(m, c->arg[0]);
    str *out = str_create(m);
    for (size_t i = 0; i < items->count; i++) {
        if (i) str_append(m, out, text_of(c));
        if (c->self.flavor == FLAVOR_MARKUP)
            print_escaped(m, out, items->items[i]);
        else
            str_append(m, out, value_need_string(m, items->items[i]));
    }
    return like_self(c, str_value(out));
}

/* The variant is the side that is filled; zfill has none, and fills after the sign. */
static value pad(vm *m, const call *c) {
    span s = text_of(c), fill = span_of(c->variant ? " " : "0");
    if (c->arg[1].kind != KIND_ABSENT) fill = value_need_string(m, c->arg[1]);
    if (span_count_chars(m, fill) != 1) vm_fail(m, "the fill must be one character");
    int64_t width = value_need_int(m, c->arg[0]), length = (int64_t)span_count_chars(m, s);
    if (width <= length) return c->self;
    int64_t missing = width - length;
    int64_t before = c->variant == SIDE_RIGHT  ? 0
                     : c->variant == SIDE_BOTH ? missing / 2 + (missing & width & 1)
                                               : missing;
    size_t sign = !c->variant && s.length && (s.data[0] == '+' || s.data[0] == '-');
    str *out = str_create(m);
    str_append(m, out, span_cut(s, 0, sign));
    str_append_repeated(m, out, fill, before);
    str_append(m, out, span_from(s, sign));
    str_append_repeated(m, out, fill, missing - before);
    return like_self(c, str_value(out));
}

static value format(vm *m, const call *c) {
    return format_braces(m, text_of(c), c->rest, c->named);
}

const builtin jinja_string_methods[] = {
    {"split", split, "sep? maxsplit?", SIDE_LEFT},
    {"rsplit", split, "sep? maxsplit?", SIDE_RIGHT},
    {"splitlines", split_lines, "keepends?", 0},
    {"partition", partition, "sep", SIDE_LEFT},
    {"rpartition", partition, "sep", SIDE_RIGHT},
    {"strip", strip, "chars?", SIDE_BOTH},
    {"lstrip", strip, "chars?", SIDE_LEFT},
    {"rstrip", strip, "chars?", SIDE_RIGHT},
    {"startswith", starts_or_ends, "prefix start? end?", SIDE_LEFT},
    {"endswith", starts_or_ends, "suffix start? end?", SIDE_RIGHT},
    {"removeprefix", remove_affix, "prefix", SIDE_LEFT},
    {"removesuffix", remove_affix, "suffix", SIDE_RIGHT},
    {"find", find, "sub start? end?", SIDE_LEFT},
    {"rfind", find, "sub start? end?", SIDE_RIGHT},
    {"index", find, "sub start? end?", SIDE_LEFT | MUST_FIND},
    {"rindex", find, "sub start? end?", SIDE_RIGHT | MUST_FIND},
    {"count", count, "sub start? end?", 0},
    {"replace", replace, "old new count?", 0},
    {"join", join, "iterable", 0},
    {"format", format, "*", 0},
    {"center", pad, "width fillchar?", SIDE_BOTH},
    {"ljust", pad, "width fillchar?", SIDE_RIGHT},
    {"rjust", pad, "width fillchar?", SIDE_LEFT},
    {"zfill", pad, "width", 0},
    {"lower", change_case, "", CASE_LOWER},
    {"upper", change_case, "", CASE_UPPER},
    {"capitalize", change_case, "", CASE_CAPITALIZE},
    {"title", change_case, "", CASE_TITLE},
    {"swapcase", change_case, "", CASE_SWAP},
    {"casefold", change_case, "", CASE_FOLD},
    {"isspace", is_class, "", CLASS_SPACE},
    {"isdigit", is_class, "", CLASS_DIGIT},
    {"isdecimal", is_class, "", CLASS_DIGIT},
    {"isnumeric", is_class, "", CLASS_NUMERIC},
    {"isalpha", is_class, "", CLASS_ALPHA},
    {"isalnum", is_class, "", CLASS_ALNUM},
    {"islower", is_class, "", CLASS_LOWER},
    {"isupper", is_class, "", CLASS_UPPER},
    {"isascii", is_ascii, "", 0},
    {0},
};
