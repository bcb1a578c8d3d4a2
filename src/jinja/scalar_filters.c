/* The filters that take text, a number or any one value. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"

static span text_of(vm *m, value v) {
    return value_to_string(m, v).string->text;
}

static value or_else(value given, value fallback) {
    return given.kind == KIND_ABSENT ? fallback : given;
}

static value with_default(vm *m, const call *c) {
    bool missing = c->self.kind == KIND_UNDEFINED || (value_truth(c->arg[1]) && !value_truth(c->self));
    return missing ? or_else(c->arg[0], str_value(str_create(m))) : c->self;
}

static value attribute(vm *m, const call *c) {
    value_need_string(m, c->arg[0]);
    return or_else(value_own_attribute(m, c->self, c->arg[0]), value_undefined(c->arg[0]));
}

static value to_string(vm *m, const call *c) {
    value text = value_to_string(m, c->self);
    if (c->variant == FLAVOR_MARKUP) text.flavor = FLAVOR_MARKUP;
    return text;
}

/* The variant says whether to escape even what is marked safe. */
static value escape(vm *m, const call *c) {
    value input = c->self;
    if (c->variant) input.flavor = FLAVOR_PLAIN;
    str *out = str_create(m);
    print_escaped(m, out, input);
    return (value){.kind = KIND_STRING, .flavor = FLAVOR_MARKUP, .string = out};
}

static value change_case(vm *m, const call *c) {
    value text = value_to_string(m, c->self);
    text.string = str_change_case(m, text.string->text, (letter_case)c->variant).string;
    if (c->variant == CASE_TITLE_WORDS) text.flavor = FLAVOR_PLAIN;
    return text;
}

static value trim(vm *m, const call *c) {
    return builtin_as_string_method(m, "strip", c);
}

static value center(vm *m, const call *c) {
    return builtin_as_string_method(m, "center", &(call){.self = c->self, .arg = {or_else(c->arg[0], value_int(80))}});
}

static value replace(vm *m, const call *c) {
    call strings = {.self = c->self, .arg = {value_to_string(m, c->arg[0]), value_to_string(m, c->arg[1]), c->arg[2]}};
    strings.self.flavor = FLAVOR_PLAIN;
    return builtin_as_string_method(m, "replace", &strings);
}

static value format(vm *m, const call *c) {
    if (c->rest->count && c->named) vm_fail(m, "format takes positional or named arguments, not both");
    return format_percent(m, text_of(m, c->self),
                          c->named ? value_of(KIND_DICT, c->named) : value_of(KIND_TUPLE, c->rest));
}

/* A string as it is, or that many spaces. */
static span indentation(vm *m, value width) {
    if (width.kind == KIND_STRING) return width.string->text;
    str *spaces = str_create(m);
    str_append_repeated(m, spaces, span_of(" "), value_need_int(m, width));
    return spaces->text;
}

static value indent(vm *m, const call *c) {
    span margin = indentation(m, or_else(c->arg[0], value_int(4)));
    call ended = {.self = value_operate(m, OP_ADD, c->self, str_view(m, NULL, span_of("\n")))};
    const list *lines = builtin_as_string_method(m, "splitlines", &ended).list;
    str *out = str_create(m);
    for (size_t i = 0; i < lines->count; i++) {
        span line = lines->items[i].string->text;
        if (i) str_puts(m, out, "\n");
        if (i ? line.length || value_truth(c->arg[2]) : value_truth(c->arg[1])) str_append(m, out, margin);
        str_append(m, out, line);
    }
    return (value){.kind = KIND_STRING, .flavor = c->self.flavor, .string = out};
}

static value truncate_text(vm *m, const call *c) {
    value ending = or_else(c->arg[2], str_view(m, NULL, span_of("...")));
    int64_t length = value_int_or(m, c->arg[0], 255), leeway = value_int_or(m, c->arg[3], 5);
    int64_t ending_length = (int64_t)span_count_chars(m, value_need_string(m, ending));
    if (length < ending_length || leeway < 0) vm_fail(m, "truncate's length or leeway is too small");
    if ((int64_t)value_length(m, c->self) - leeway <= length) return c->self;
    span kept = value_need_string(m, c->self);
    kept.length = span_char_offset(m, kept, (size_t)(length - ending_length));
    size_t space = value_truth(c->arg[1]) ? NOT_FOUND : span_find_last(m, kept, span_of(" "));
    if (space != NOT_FOUND) kept.length = space;
    return value_operate(m, OP_ADD, str_view(m, c->self.string, kept), ending);
}

static value count_words(vm *m, const call *c) {
    span s = text_of(m, c->self);
    vm_spend(m, s.length);
    int64_t words = 0;
    bool in_word = false;
    for (size_t at = 0; at < s.length;) {
        uint32_t code = span_next(s, &at);
        bool letter = code == '_' || char_is(code, CLASS_ALNUM);
        words += letter && !in_word;
        in_word = letter;
    }
    return value_int(words);
}

/* transformers' own, which is json.dumps. */
static value to_json(vm *m, const call *c) {
    json_style style = {.ensure_ascii = value_truth(c->arg[0]), .sort_keys = value_truth(c->arg[3])};
    style.indented = value_is_given(c->arg[1]);
    if (style.indented) style.indent = indentation(m, c->arg[1]);
    style.item_separator = span_of(style.indented ? "," : ", ");
    style.key_separator = span_of(": ");
    if (value_is_given(c->arg[2])) {
        const list *separators = value_items(m, c->arg[2]);
        if (separators->count != 2) vm_fail(m, "tojson takes two separators");
        style.item_separator = value_need_string(m, separators->items[0]);
        style.key_separator = value_need_string(m, separators->items[1]);
    }
    str *out = str_create(m);
    print_json(m, out, c->self, &style);
    return str_value(out);
}

enum { NUMERAL_BYTES = 400 };

/* The text without its outer whitespace and the underscores between digits. False if it cannot be a number. */
static bool copy_numeral(vm *m, span s, char out[NUMERAL_BYTES]) {
    s = span_strip(m, s, SIDE_BOTH, NULL);
    if (!s.length || s.length >= NUMERAL_BYTES || memchr(s.data, 0, s.length)) return false;
    vm_spend(m, s.length);
    for (size_t i = 0; i < s.length; i++) {
        bool inner =
            i && i + 1 < s.length && isxdigit((unsigned char)s.data[i - 1]) && isxdigit((unsigned char)s.data[i + 1]);
        if (s.data[i] != '_' || !inner) *out++ = s.data[i];
    }
    *out = 0;
    return true;
}

static bool read_real(vm *m, value v, double *real) {
    value_require_defined(m, v);
    if (value_is_number(v)) {
        *real = value_real(v);
        return true;
    }
    char text[NUMERAL_BYTES], *end;
    if (v.kind != KIND_STRING || !copy_numeral(m, v.string->text, text) || strpbrk(text, "xX(")) return false;
    *real = strtod(text, &end);
    return !*end;
}

static bool read_integer(vm *m, span s, int64_t base, int64_t *integer) {
    char text[NUMERAL_BYTES], *end;
    if (base < 2 || base > 36 || !copy_numeral(m, s, text)) return false;
    char *digits = text + (text[0] == '-' || text[0] == '+');
    if (digits[0] == '0' && tolower((unsigned char)digits[1]) == (base == 2 ? 'b' : base == 8 ? 'o' : '0'))
        digits[1] = '0';
    errno = 0;
    *integer = strtoll(text, &end, (int)base);
    return !*end && !errno;
}

static value to_float(vm *m, const call *c) {
    double real;
    return read_real(m, c->self, &real) ? value_float(real) : or_else(c->arg[0], value_float(0));
}

static value to_int(vm *m, const call *c) {
    int64_t integer;
    double real;
    if (value_is_integer(c->self)) return value_int(c->self.integer);
    if (value_is_long_integer(c->self)) return c->self;
    if (c->self.kind == KIND_STRING && read_integer(m, c->self.string->text, value_int_or(m, c->arg[1], 10), &integer))
        return value_int(integer);
    bool readable = read_real(m, c->self, &real) && (c->self.kind == KIND_STRING ? isfinite(real) : !isnan(real));
    return readable ? value_truncate(m, real) : or_else(c->arg[0], value_int(0));
}

static value absolute(vm *m, const call *c) {
    value v = value_computable(m, c->self);
    if (v.kind == KIND_FLOAT) return value_float(fabs(v.real));
    return value_need_int(m, v) < 0 ? value_negate(m, v) : value_int(v.integer);
}

/* Python rounds the exact binary value, half to even, as printf does. */
static value round_to_nearest(vm *m, value number, int decimals) {
    if (decimals < 0) {
        double unit = pow(10, -decimals), rounded = nearbyint(value_real(number) / unit) * unit;
        return number.kind == KIND_FLOAT ? value_float(rounded) : value_truncate(m, rounded);
    }
    if (number.kind != KIND_FLOAT) return value_int(number.integer);
    str *digits = str_create(m);
    str_printf(m, digits, "%.*f", decimals, number.real);
    read_real(m, str_value(digits), &number.real);
    return number;
}

static value round_number(vm *m, const call *c) {
    if (!value_is_number(c->self)) value_reject(m, c->self, "a number");
    int64_t precision = value_int_or(m, c->arg[0], 0);
    int decimals = (int)MAX(MIN(precision, 80), -300);
    span method = c->arg[1].kind == KIND_ABSENT ? span_of("common") : value_need_string(m, c->arg[1]);
    if (span_is(method, "common")) return round_to_nearest(m, value_computable(m, c->self), decimals);
    if (!span_is(method, "ceil") && !span_is(method, "floor")) vm_fail(m, "round's method is common, ceil or floor");
    double scale = pow(10, decimals), scaled = value_real(c->self) * scale;
    return value_float((span_is(method, "ceil") ? ceil(scaled) : floor(scaled)) / scale + 0.0);
}

const builtin jinja_scalar_filters[] = {
    {"default", with_default, "default_value? boolean?", 0},
    {"d", with_default, "default_value? boolean?", 0},
    {"attr", attribute, "name", 0},
    {"string", to_string, "", FLAVOR_PLAIN},
    {"safe", to_string, "", FLAVOR_MARKUP},
    {"escape", escape, "", false},
    {"e", escape, "", false},
    {"forceescape", escape, "", true},
    {"lower", change_case, "", CASE_LOWER},
    {"upper", change_case, "", CASE_UPPER},
    {"capitalize", change_case, "", CASE_CAPITALIZE},
    {"title", change_case, "", CASE_TITLE_WORDS},
    {"trim", trim, "chars?", 0},
    {"center", center, "width?", 0},
    {"replace", replace, "old new count?", 0},
    {"format", format, "*", 0},
    {"indent", indent, "width? first? blank?", 0},
    {"truncate", truncate_text, "length? killwords? end? leeway?", 0},
    {"wordcount", count_words, "", 0},
    {"tojson", to_json, "ensure_ascii? indent? separators? sort_keys?", 0},
    {"float", to_float, "default?", 0},
    {"int", to_int, "default? base?", 0},
    {"abs", absolute, "", 0},
    {"round", round_number, "precision? method?", 0},
    {0},
};
