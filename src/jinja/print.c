#include "jinja/print.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Doubles are sparser above a power of two, so there the second nearest decimal may read back when the nearest does
 * not. */
static bool reads_back_rounded_up(char *text, double real) {
    int exponent;
    char *last = strchr(text, 'e') - 1;
    if (fabs(frexp(real, &exponent)) != 0.5 || *last == '9') return false;
    ++*last;
    return strtod(text, NULL) == real;
}

/* The fewest digits that read back the same, with an exponent outside 1e-4 to 1e16. */
static void print_float(vm *m, str *out, double real) {
    if (!isfinite(real)) {
        str_puts(m, out, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    char text[32];
    int decimals = 0;
    for (;; decimals++) {
        vm_spend(m, 16);
        snprintf(text, sizeof text, "%.*e", decimals, real);
        if (decimals == 16 || strtod(text, NULL) == real || reads_back_rounded_up(text, real)) break;
    }
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        str_puts(m, out, text);
    else
        str_printf(m, out, "%.*f", MAX(decimals - exponent, 1), real);
}

enum { ESCAPE_BYTES = 16 };

/* Writes what stands for a character, or returns false if it stands for itself. */
typedef bool escaper(uint32_t code, int option, char out[ESCAPE_BYTES]);

static void print_with_escapes(vm *m, str *out, span s, escaper *escape, int option) {
    vm_spend_scan(m, s.length);
    size_t plain = 0;
    for (size_t at = 0; at < s.length;) {
        size_t start = at;
        char replacement[ESCAPE_BYTES];
        if (!escape(span_next(s, &at), option, replacement)) continue;
        vm_spend(m, 2);
        str_append(m, out, span_cut(s, plain, start));
        str_put_as(m, out, replacement, span_is_user(s, start));
        plain = at;
    }
    str_append(m, out, span_from(s, plain));
}

static bool escape_with_letter(uint32_t code, const char *special, const char *letters, char out[ESCAPE_BYTES]) {
    const char *found = code && code < 0x80 ? strchr(special, (int)code) : NULL;
    if (found) snprintf(out, ESCAPE_BYTES, "\\%c", letters[found - special]);
    return found;
}

static bool escape_python(uint32_t code, int quote, char out[ESCAPE_BYTES]) {
    if (code != '\\' && code != (uint32_t)quote && char_is_printable(code)) return false;
    if (!escape_with_letter(code, "\\'\"\n\r\t", "\\'\"nrt", out))
        snprintf(out, ESCAPE_BYTES, code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x", code);
    return true;
}

static bool escape_json(uint32_t code, int ensure_ascii, char out[ESCAPE_BYTES]) {
    if (code >= ' ' && code != '"' && code != '\\' && (code < 0x7F || !ensure_ascii)) return false;
    if (code >= 0x10000)
        snprintf(out, ESCAPE_BYTES, "\\u%04x\\u%04x", 0xD800 + ((code - 0x10000) >> 10 & 0x3FF),
                 0xDC00 + (code & 0x3FF));
    else if (!escape_with_letter(code, "\\\"\b\f\n\r\t", "\\\"bfnrt", out))
        snprintf(out, ESCAPE_BYTES, "\\u%04x", code);
    return true;
}

static bool escape_html(uint32_t code, int unused, char out[ESCAPE_BYTES]) {
    (void)unused;
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    const char *found = code && code <= '>' ? strchr(special, (int)code) : NULL;
    if (found) snprintf(out, ESCAPE_BYTES, "%s", entities[found - special]);
    return found;
}

static void print_quoted(vm *m, str *out, span s, char quote, escaper *escape, int option) {
    str_put_char(m, out, (uint32_t)quote, false);
    print_with_escapes(m, out, s, escape, option);
    str_put_char(m, out, (uint32_t)quote, false);
}

void print_escaped(vm *m, str *out, value v) {
    if (v.flavor == FLAVOR_MARKUP)
        str_append(m, out, v.string->text);
    else
        print_with_escapes(m, out, value_to_string(m, v).string->text, escape_html, 0);
}

static void print_string_repr(vm *m, str *out, value v) {
    span s = v.string->text;
    char quote = memchr(s.data, '\'', s.length) && !memchr(s.data, '"', s.length) ? '"' : '\'';
    if (v.flavor == FLAVOR_MARKUP) str_puts(m, out, "Markup(");
    print_quoted(m, out, s, quote, escape_python, quote);
    if (v.flavor == FLAVOR_MARKUP) str_puts(m, out, ")");
}

static void print_container(vm *m, str *out, const char *open, value v, const char *close) {
    bool keyed = !value_has_list(v);
    str_puts(m, out, open);
    for (size_t i = 0; i < v.object->count; i++) {
        if (i) str_puts(m, out, keyed && i % 2 ? ": " : ", ");
        print_repr(m, out, v.object->items[i]);
    }
    str_puts(m, out, close);
}

void print_repr(vm *m, str *out, value v) {
    vm_enter(m);
    switch (v.kind) {
    case KIND_NONE:
        str_puts(m, out, "None");
        break;
    case KIND_BOOL:
        str_puts(m, out, v.integer ? "True" : "False");
        break;
    case KIND_INT:
        str_printf(m, out, "%lld", (long long)v.integer);
        break;
    case KIND_FLOAT:
        print_float(m, out, v.real);
        break;
    case KIND_LONG:
        str_append(m, out, v.long_number->text);
        break;
    case KIND_UNDEFINED:
        str_puts(m, out, "Undefined");
        break;
    case KIND_STRING:
        print_string_repr(m, out, v);
        break;
    case KIND_LIST:
        print_container(m, out, "[", v, "]");
        break;
    case KIND_TUPLE:
        print_container(m, out, "(", v, v.list->count == 1 ? ",)" : ")");
        break;
    case KIND_RANGE:
    case KIND_KEYS:
    case KIND_VALUES:
    case KIND_ITEMS:
        str_puts(m, out, value_type(v));
        print_container(m, out, "([", v, "])");
        break;
    case KIND_DICT:
        print_container(m, out, "{", v, "}");
        break;
    case KIND_NAMESPACE:
        print_container(m, out, "<Namespace {", v, "}>");
        break;
    default: /* Python would show an address */
        str_printf(m, out, "<%s>", value_type(v));
    }
    vm_leave(m);
}

void print_str(vm *m, str *out, value v) {
    if (v.kind == KIND_STRING)
        str_append(m, out, v.string->text);
    else if (v.kind != KIND_UNDEFINED)
        print_repr(m, out, v);
}

value value_to_string(vm *m, value v) {
    if (v.kind == KIND_STRING) return v;
    str *text = str_create(m);
    print_str(m, text, v);
    return str_value(text);
}

typedef struct {
    vm *m;
    str *out;
    const json_style *style;
    int64_t level;
} json_printer;

static void write_json(json_printer *p, value v);

static void write_json_scalar(json_printer *p, value v) {
    if (v.kind == KIND_NONE)
        str_puts(p->m, p->out, "null");
    else if (v.kind == KIND_BOOL)
        str_puts(p->m, p->out, v.integer ? "true" : "false");
    else if (v.kind == KIND_FLOAT && !isfinite(v.real))
        str_puts(p->m, p->out, isnan(v.real) ? "NaN" : v.real < 0 ? "-Infinity" : "Infinity");
    else if (value_is_number(v))
        print_repr(p->m, p->out, v);
    else if (v.kind == KIND_STRING)
        print_quoted(p->m, p->out, v.string->text, '"', escape_json, p->style->ensure_ascii);
    else
        value_reject(p->m, v, "something that JSON can hold");
}

static void write_json_member(json_printer *p, value key, value item) {
    const char *quote = key.kind == KIND_STRING ? "" : "\"";
    str_puts(p->m, p->out, quote);
    write_json_scalar(p, key);
    str_puts(p->m, p->out, quote);
    str_append(p->m, p->out, p->style->key_separator);
    write_json(p, item);
}

static void start_json_line(json_printer *p) {
    if (!p->style->indented) return;
    str_puts(p->m, p->out, "\n");
    str_append_repeated(p->m, p->out, p->style->indent, p->level);
}

static void write_json_container(json_printer *p, value v) {
    bool keyed = v.kind == KIND_DICT;
    size_t count = keyed ? dict_size(v.dict) : v.list->count;
    const list *keys = keyed && p->style->sort_keys ? dict_list(p->m, v.dict, KIND_KEYS) : NULL;
    if (keys) keys = list_sorted(p->m, keys, keys, false);
    str_puts(p->m, p->out, keyed ? "{" : "[");
    p->level++;
    for (size_t i = 0; i < count; i++) {
        if (i) str_append(p->m, p->out, p->style->item_separator);
        start_json_line(p);
        if (keys)
            write_json_member(p, keys->items[i], dict_get(p->m, v.dict, keys->items[i]));
        else if (keyed)
            write_json_member(p, dict_key_at(v.dict, i), dict_value_at(v.dict, i));
        else
            write_json(p, v.list->items[i]);
    }
    p->level--;
    if (count) start_json_line(p);
    str_puts(p->m, p->out, keyed ? "}" : "]");
}

static void write_json(json_printer *p, value v) {
    vm_enter(p->m);
    if (v.kind == KIND_DICT || v.kind == KIND_LIST || v.kind == KIND_TUPLE)
        write_json_container(p, v);
    else
        write_json_scalar(p, v);
    vm_leave(p->m);
}

void print_json(vm *m, str *out, value v, const json_style *style) {
    write_json(&(json_printer){m, out, style, 0}, v);
}
