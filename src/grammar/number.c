#include "grammar/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

enum { MAX_DIGITS = 20, EXPONENT_DIGITS = 2, MAX_FACTOR = 999999999 };

typedef struct {
    bool negative;
    char text[400]; /* of the magnitude; any double fits */
    size_t length, whole_digits;
} decimal;

static void write_real(double magnitude, char *out, size_t size) {
    int digits = 0;
    do snprintf(out, size, "%.*e", digits++, magnitude);
    while (digits < DBL_DECIMAL_DIG && strtod(out, NULL) != magnitude);
    int decimals = digits - 1 - (int)strtol(strchr(out, 'e') + 1, NULL, 10);
    snprintf(out, size, "%.*f", MAX(decimals, 0), magnitude);
}

static decimal decimal_of(const json_t *value) {
    decimal d = {.negative = json_number_value(value) < 0};
    unsigned long long bits = (unsigned long long)json_integer_value(value);
    if (json_is_integer(value))
        snprintf(d.text, sizeof d.text, "%llu", d.negative ? -bits : bits);
    else
        write_real(fabs(json_real_value(value)), d.text, sizeof d.text);
    d.length = strlen(d.text);
    d.whole_digits = strspn(d.text, "0123456789");
    if (d.whole_digits < d.length) d.text[d.whole_digits] = '.'; /* whatever the locale */
    return d;
}

static term digits(term_pool *p, uint32_t least, uint32_t most) {
    return term_repeat(p, term_range(p, '0', '9'), least, most);
}

static term after(term_pool *p, char first, term rest) {
    return term_then(p, term_symbol(p, (uint32_t)first), rest);
}

static term zeros(term_pool *p) {
    return term_repeat(p, term_symbol(p, '0'), 0, UNBOUNDED);
}

/* With up to `whole_digits`, or with a point and up to `mixed_digits`. */
static term plain_texts(term_pool *p, uint32_t whole_digits, uint32_t mixed_digits) {
    term whole =
        term_either(p, term_symbol(p, '0'), term_then(p, term_range(p, '1', '9'), digits(p, 0, whole_digits - 1)));
    term mixed = term_then(p, whole, after(p, '.', digits(p, 1, UNBOUNDED)));
    term magnitude = term_either(p, whole, term_both(p, mixed, term_characters(p, 0, mixed_digits + 1)));
    term zero = after(p, '0', term_optional(p, after(p, '.', zeros(p))));
    return term_either(p, magnitude, after(p, '-', term_without(p, magnitude, zero)));
}

term number_texts(term_pool *p, number_form form) {
    if (form != NUMBERS_ANY) return plain_texts(p, MAX_DIGITS, form == NUMBERS_WHOLE ? 0 : DBL_DIG);
    term sign = term_optional(p, term_either(p, term_symbol(p, '+'), term_symbol(p, '-')));
    term exponent = term_then(p, term_either(p, term_symbol(p, 'e'), term_symbol(p, 'E')),
                              term_then(p, sign, digits(p, 1, EXPONENT_DIGITS)));
    term mantissa = plain_texts(p, MAX_DIGITS - EXPONENT_DIGITS, MAX_DIGITS - EXPONENT_DIGITS);
    return term_either(p, plain_texts(p, MAX_DIGITS, MAX_DIGITS), term_then(p, mantissa, exponent));
}

static term with_sign(term_pool *p, const decimal *d, term magnitude) {
    return d->negative ? after(p, '-', magnitude) : magnitude;
}

bool number_text(term_pool *p, const json_t *value, term *out) {
    decimal d = decimal_of(value);
    *out = with_sign(p, &d, term_text(p, (pl_string){d.text, d.length}));
    return d.length - (d.whole_digits < d.length) <= MAX_DIGITS;
}

static term magnitude_equal(term_pool *p, const decimal *d) {
    term padding = d->whole_digits < d->length ? zeros(p) : term_optional(p, after(p, '.', zeros(p)));
    return term_then(p, term_text(p, (pl_string){d->text, d->length}), padding);
}

/* It has more whole digits, or as many and a higher digit at the first difference. */
static term magnitude_above(term_pool *p, const decimal *d) {
    term rest = term_then(p, zeros(p), term_then(p, term_range(p, '1', '9'), TERM_ALL));
    if (d->whole_digits == d->length) rest = after(p, '.', rest);
    for (size_t at = d->length; at--;) {
        rest = after(p, d->text[at], rest);
        if (at == d->whole_digits) continue;
        uint32_t owed = at < d->whole_digits ? (uint32_t)(d->whole_digits - at - 1) : 0;
        term higher = term_range(p, (uint32_t)d->text[at] + 1, '9');
        rest = term_either(p, rest, term_then(p, higher, term_then(p, digits(p, owed, owed), TERM_ALL)));
    }
    uint32_t longer = (uint32_t)d->whole_digits + 1;
    return term_either(p, rest, term_then(p, digits(p, longer, longer), TERM_ALL));
}

term number_equal(term_pool *p, const json_t *value) {
    decimal d = decimal_of(value);
    return with_sign(p, &d, magnitude_equal(p, &d));
}

term number_above(term_pool *p, const json_t *value, bool or_equal) {
    decimal d = decimal_of(value);
    term beyond = magnitude_above(p, &d);
    if (or_equal != d.negative) beyond = term_either(p, beyond, magnitude_equal(p, &d));
    return d.negative ? term_not(p, after(p, '-', beyond)) : beyond;
}

bool number_multiple(term_pool *p, const json_t *value, term *out) {
    decimal d = decimal_of(value);
    uint64_t factor = 0;
    for (size_t at = 0; at < d.length && factor <= MAX_FACTOR; at++)
        if (at != d.whole_digits) factor = factor * 10 + (unsigned)(d.text[at] - '0');
    if (d.negative || !factor || factor > MAX_FACTOR) return false;
    *out = term_multiple(p, (uint32_t)factor, (uint32_t)(d.length - MIN(d.whole_digits + 1, d.length)));
    return true;
}
