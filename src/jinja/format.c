/* Python's two ways to format a string: the % operator and str.format. */
#include <ctype.h>
#include <math.h>

#include "jinja/operators.h"
#include "jinja/print.h"

typedef struct {
    span fill;
    char align, sign, grouping, type; /* 0 when not given */
    bool alternate;
    int64_t width, precision; /* precision is -1 when not given */
} field_spec;

typedef struct {
    vm *m;
    span text;
    size_t at;
} reader;

/* Takes the next byte if it is in `choices`; 0 otherwise. */
static char take_one_of(reader *r, const char *choices) {
    if (r->at == r->text.length || !r->text.data[r->at] || !strchr(choices, r->text.data[r->at])) return 0;
    return r->text.data[r->at++];
}

static int64_t take_number(reader *r) {
    int64_t number = 0;
    for (char digit; (digit = take_one_of(r, "0123456789"));) {
        number = number * 10 + (digit - '0');
        if (number > INT32_MAX) vm_fail(r->m, "a number in a format is too large");
    }
    return number;
}

/* Up to the first byte in `stops`, or the end. */
static span take_until(reader *r, const char *stops) {
    size_t start = r->at;
    while (r->at < r->text.length && !(r->text.data[r->at] && strchr(stops, r->text.data[r->at]))) r->at++;
    vm_spend_scan(r->m, r->at - start);
    return span_cut(r->text, start, r->at);
}

static void print_padded(vm *m, str *out, span prefix, span body, const field_spec *spec, char default_align) {
    int64_t missing = spec->width ? spec->width - (int64_t)(prefix.length + span_count_chars(m, body)) : 0;
    int align = spec->align ? spec->align : default_align;
    int64_t before = align == '<' ? 0 : align == '^' ? missing / 2 : missing;
    if (align == '=') str_append(m, out, prefix);
    str_append_repeated(m, out, spec->fill, before);
    if (align != '=') str_append(m, out, prefix);
    str_append(m, out, body);
    str_append_repeated(m, out, spec->fill, missing - before);
}

static void print_text_field(vm *m, str *out, span text, const field_spec *spec, char default_align) {
    if (spec->precision >= 0) text = span_cut(text, 0, span_char_offset(m, text, (size_t)spec->precision));
    print_padded(m, out, span_of(""), text, spec, default_align);
}

static span with_grouping(vm *m, span digits, char separator) {
    size_t whole = 0;
    while (whole < digits.length && isdigit((unsigned char)digits.data[whole])) whole++;
    str *grouped = str_create(m);
    for (size_t i = 0; i < whole; i++) {
        if (i && (whole - i) % 3 == 0) str_put_char(m, grouped, (uint32_t)separator, false);
        str_append(m, grouped, span_cut(digits, i, i + 1));
    }
    str_append(m, grouped, span_from(digits, whole));
    return grouped->text;
}

static void print_magnitude(vm *m, str *out, uint64_t magnitude, char type, int64_t least_digits) {
    unsigned base = type == 'b' ? 2 : type == 'o' ? 8 : type == 'x' || type == 'X' ? 16 : 10;
    char digits[65] = {0}, *first = digits + 64;
    do *--first = (type == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[magnitude % base];
    while (magnitude /= base);
    str_append_repeated(m, out, span_of("0"), least_digits - (digits + 64 - first));
    str_puts(m, out, first);
}

static void print_real(vm *m, str *out, double magnitude, const field_spec *spec) {
    int precision = spec->precision < 0 ? 6 : (int)MIN(spec->precision, 512);
    if (!spec->type && spec->precision < 0) {
        print_repr(m, out, value_float(magnitude));
    } else if (spec->type == '%') {
        str_printf(m, out, "%.*f%%", precision, magnitude * 100);
    } else {
        char format[] = {'%', '.', '*', spec->type ? spec->type : 'g', 0};
        str_printf(m, out, format, precision, magnitude);
        if (!spec->type && span_is_class(m, out->text, CLASS_DIGIT)) str_puts(m, out, ".0");
    }
}

static void print_number_field(vm *m, str *out, value v, const field_spec *spec) {
    v = value_computable(m, v);
    bool whole = spec->type ? strchr("dboxX", spec->type) != NULL : value_is_integer(v);
    if (!whole && spec->type && !strchr("eEfFgG%", spec->type)) vm_fail(m, "unknown format '%c'", spec->type);
    if (whole ? !value_is_integer(v) : !value_is_number(v)) value_reject(m, v, whole ? "an integer" : "a number");
    str *prefix = str_create(m), *digits = str_create(m);
    if (signbit(value_real(v)) && !isnan(value_real(v)))
        str_puts(m, prefix, "-");
    else if (spec->sign && spec->sign != '-')
        str_put_char(m, prefix, (uint32_t)spec->sign, false);
    if (whole && spec->alternate && spec->type && spec->type != 'd') str_printf(m, prefix, "0%c", spec->type);
    if (whole)
        print_magnitude(m, digits, v.integer < 0 ? -(uint64_t)v.integer : (uint64_t)v.integer, spec->type,
                        spec->precision);
    else
        print_real(m, digits, fabs(value_real(v)), spec);
    span body = spec->grouping ? with_grouping(m, digits->text, spec->grouping) : digits->text;
    print_padded(m, out, prefix->text, body, spec, '>');
}

static value converted(vm *m, value v, char conversion) {
    if (conversion != 'r') return value_to_string(m, v);
    str *text = str_create(m);
    print_repr(m, text, v);
    return str_value(text);
}

static field_spec read_percent_spec(reader *r) {
    field_spec spec = {.fill = span_of(" ")};
    bool zeros = false;
    for (char flag; (flag = take_one_of(r, "-+ #0"));) {
        if (flag == '-') spec.align = '<';
        if (flag == '+' || (flag == ' ' && !spec.sign)) spec.sign = flag;
        spec.alternate |= flag == '#';
        zeros |= flag == '0';
    }
    spec.width = take_number(r);
    spec.precision = take_one_of(r, ".") ? take_number(r) : -1;
    spec.type = take_one_of(r, "srdiuoxXeEfFgG");
    if (!spec.type) vm_fail(r->m, "unsupported %% format");
    if (spec.type == 'i' || spec.type == 'u') spec.type = 'd';
    if (zeros && !spec.align && spec.type != 's' && spec.type != 'r') {
        spec.fill = span_of("0");
        spec.align = '=';
    }
    return spec;
}

static value named_argument(vm *m, const dict *named, span name) {
    value found = dict_get(m, named, str_value(&(str){.text = name}));
    if (found.kind == KIND_ABSENT) vm_fail(m, "the format has no argument '%.*s'", SPAN_ARGS(name));
    return found;
}

static value positional_argument(vm *m, const value *items, size_t count, size_t index) {
    if (index >= count) vm_fail(m, "the format has too few arguments");
    return items[index];
}

value format_percent(vm *m, span format, value arguments) {
    const value *items = arguments.kind == KIND_TUPLE ? arguments.list->items : &arguments;
    size_t count = arguments.kind == KIND_TUPLE ? arguments.list->count : 1, used = 0;
    reader r = {m, format, 0};
    str *out = str_create(m);
    vm_spend_scan(m, format.length);
    for (str_append(m, out, take_until(&r, "%")); take_one_of(&r, "%"); str_append(m, out, take_until(&r, "%"))) {
        if (take_one_of(&r, "%")) {
            str_append(m, out, span_cut(format, r.at - 1, r.at));
            continue;
        }
        value v;
        if (take_one_of(&r, "(")) {
            if (arguments.kind != KIND_DICT) value_reject(m, arguments, "a dict");
            v = named_argument(m, arguments.dict, take_until(&r, ")"));
            take_one_of(&r, ")");
        } else {
            v = positional_argument(m, items, count, used++);
        }
        field_spec spec = read_percent_spec(&r);
        if (spec.type == 's' || spec.type == 'r')
            print_text_field(m, out, converted(m, v, spec.type).string->text, &spec, '>');
        else
            print_number_field(m, out, spec.type == 'd' && v.kind == KIND_FLOAT ? value_truncate(m, v.real) : v, &spec);
    }
    bool may_go_unused = arguments.kind == KIND_DICT || arguments.kind == KIND_LIST || arguments.kind == KIND_UNDEFINED;
    if (used < count && !may_go_unused) vm_fail(m, "the format has too many arguments");
    return str_value(out);
}

static field_spec read_brace_spec(vm *m, span text, bool numeric) {
    field_spec spec = {.fill = span_of(" ")};
    reader r = {m, text, span_char_offset(m, text, 1)};
    bool has_fill = (spec.align = take_one_of(&r, "<>^=")) != 0;
    if (has_fill) {
        spec.fill = span_cut(text, 0, r.at - 1);
    } else {
        r.at = 0;
        spec.align = take_one_of(&r, "<>^=");
    }
    spec.sign = take_one_of(&r, "+- ");
    spec.alternate = take_one_of(&r, "#");
    if (!has_fill && take_one_of(&r, "0")) {
        spec.fill = span_of("0");
        if (!spec.align && numeric) spec.align = '=';
    }
    spec.width = take_number(&r);
    spec.grouping = take_one_of(&r, ",_");
    spec.precision = take_one_of(&r, ".") ? take_number(&r) : -1;
    spec.type = take_one_of(&r, numeric ? "dboxXeEfFgG%" : "s");
    if (r.at < text.length) vm_fail(m, "unsupported format '%.*s'", SPAN_ARGS(text));
    return spec;
}

/* Follows the `.name` and `[key]` parts of a field. */
static value follow_accessors(reader *r, value v) {
    for (char kind; (kind = take_one_of(r, ".["));) {
        span part = take_until(r, kind == '.' ? ".[!:}" : "]");
        str *name = str_create(r->m);
        str_append(r->m, name, part);
        v = kind == '.' ? value_attribute(r->m, v, str_value(name)) : value_follow(r->m, v, str_value(name));
        take_one_of(r, "]");
    }
    return v;
}

static void print_brace_field(reader *r, str *out, value v) {
    vm *m = r->m;
    v = follow_accessors(r, v);
    if (take_one_of(r, "!")) {
        char conversion = take_one_of(r, "sr");
        if (!conversion) vm_fail(m, "unsupported conversion in a format");
        v = converted(m, v, conversion);
    }
    span text = take_one_of(r, ":") ? take_until(r, "}") : span_of("");
    if (!take_one_of(r, "}")) vm_fail(m, "a '{' in a format is not closed");
    field_spec spec = read_brace_spec(m, text, value_is_number(v));
    if (!text.length)
        print_str(m, out, v);
    else if (value_is_number(v))
        print_number_field(m, out, v, &spec);
    else
        print_text_field(m, out, value_need_string(m, v), &spec, '<');
}

value format_braces(vm *m, span format, const list *positional, const dict *named) {
    reader r = {m, format, 0};
    str *out = str_create(m);
    vm_spend_scan(m, format.length);
    for (size_t automatic = 0;;) {
        str_append(m, out, take_until(&r, "{}"));
        char brace = take_one_of(&r, "{}");
        if (!brace) return str_value(out);
        if (take_one_of(&r, brace == '{' ? "{" : "}")) {
            str_append(m, out, span_cut(format, r.at - 1, r.at));
            continue;
        }
        if (brace == '}') vm_fail(m, "a format has a single '}'");
        reader name = {m, take_until(&r, ".[!:}"), 0};
        size_t index = name.text.length ? (size_t)take_number(&name) : automatic++;
        print_brace_field(&r, out,
                          name.at < name.text.length
                              ? named_argument(m, named, name.text)
                              : positional_argument(m, positional->items, positional->count, index));
    }
}
