#include "grammar/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"
#include "base/text.h"

enum { MAX_FACTOR = 999999999 };

/* ---- Values ---- */

static const decimal LARGEST = {false, "17976931348623157", 308}, SMALLEST = {false, "4", -324};

static decimal from_integer(long long value) {
    char text[24];
    snprintf(text, sizeof text, "%lld", value);
    return decimal_read(text_from(text));
}

/* A long number may lie outside the range that a reply can write. It then does not matter how far outside it is. */
static decimal decimal_of(const json_t *value) {
    if (json_is_integer(value)) return from_integer(json_integer_value(value));
    if (json_is_real(value)) return decimal_shortest(json_real_value(value));
    decimal d = decimal_read(json_long_text(value));
    d.exponent = MAX(MIN(d.exponent, LARGEST.exponent + 1), SMALLEST.exponent - 1);
    return d;
}

/* A magnitude written out. Any result of decimal_of fits. */
typedef struct {
    char text[400];
    size_t length, whole_digits;
} plain;

static plain write_out(const char *digits, int exponent) {
    plain out = {.whole_digits = (size_t)MAX(exponent, 0) + 1};
    int count = (int)strlen(digits);
    for (int power = MAX(exponent, 0); power >= MIN(exponent - count + 1, 0); power--) {
        int at = exponent - power;
        if (power == -1) out.text[out.length++] = '.';
        out.text[out.length++] = at >= 0 && at < count ? digits[at] : '0';
    }
    return out;
}

/* ---- Pieces ---- */

static term digits(term_pool *p, uint32_t least, uint32_t most) {
    return term_repeat(p, term_range(p, '0', '9'), least, most);
}

static term after(term_pool *p, char first, term rest) {
    return term_then(p, term_symbol(p, (uint32_t)first), rest);
}

static term perhaps_after(term_pool *p, char first, term rest) {
    return term_either(p, rest, after(p, first, rest));
}

static term after_nonzero(term_pool *p, term rest) {
    return term_then(p, term_range(p, '1', '9'), rest);
}

static term zeros(term_pool *p, uint32_t least) {
    return term_repeat(p, term_symbol(p, '0'), least, UNBOUNDED);
}

static term with_fraction(term_pool *p, term whole, term fraction) {
    return term_then(p, whole, term_optional(p, after(p, '.', fraction)));
}

static term with_exponent(term_pool *p, term mantissa, term exponent) {
    static const uint32_t letter[] = {'E', 'E' + 1, 'e', 'e' + 1};
    return term_then(p, mantissa, term_then(p, term_set(p, letter, COUNT_OF(letter)), exponent));
}

static term with_any_sign(term_pool *p, term magnitude) {
    return term_either(p, after(p, '+', magnitude), perhaps_after(p, '-', magnitude));
}

static term naturals(term_pool *p) {
    return term_either(p, term_symbol(p, '0'), after_nonzero(p, digits(p, 0, UNBOUNDED)));
}

static term mantissas(term_pool *p) {
    return with_fraction(p, term_range(p, '1', '9'), digits(p, 1, UNBOUNDED));
}

static term plain_zero(term_pool *p) {
    return with_fraction(p, term_symbol(p, '0'), zeros(p, 1));
}

static term any_zero(term_pool *p) {
    return term_either(p, plain_zero(p), with_exponent(p, plain_zero(p), with_any_sign(p, digits(p, 1, 3))));
}

/* ---- Magnitudes ---- */

static term plain_equal(term_pool *p, plain d) {
    term text = term_text(p, (pl_string){d.text, d.length});
    return d.whole_digits < d.length ? term_then(p, text, zeros(p, 0)) : with_fraction(p, text, zeros(p, 1));
}

/* It has more whole digits, or as many and a higher digit at the first difference. */
static term plain_above(term_pool *p, plain d) {
    static const uint32_t digit_or_point[] = {'.', '.' + 1, '0', '9' + 1};
    term anything = term_repeat(p, term_set(p, digit_or_point, COUNT_OF(digit_or_point)), 0, UNBOUNDED);
    term rest = term_then(p, zeros(p, 0), after_nonzero(p, anything));
    if (d.whole_digits == d.length) rest = after(p, '.', rest);
    for (size_t at = d.length; at--;) {
        rest = after(p, d.text[at], rest);
        if (at == d.whole_digits) continue;
        uint32_t owed = at < d.whole_digits ? (uint32_t)(d.whole_digits - at - 1) : 0;
        term higher = term_range(p, (uint32_t)d.text[at] + 1, '9');
        rest = term_either(p, rest, term_then(p, higher, term_then(p, digits(p, owed, owed), anything)));
    }
    uint32_t longer = (uint32_t)d.whole_digits + 1;
    return term_either(p, rest, term_then(p, digits(p, longer, longer), anything));
}

/* An exponent's digits may start with zeros. */
static term padded_above(term_pool *p, int value) {
    decimal d = from_integer(value);
    term unpadded = after_nonzero(p, digits(p, 0, UNBOUNDED));
    return term_then(p, zeros(p, 0), term_both(p, unpadded, plain_above(p, write_out(d.digits, d.exponent))));
}

static term exponent_above(term_pool *p, int value) {
    if (value >= 0) return perhaps_after(p, '+', padded_above(p, value));
    term any = digits(p, 1, UNBOUNDED), smaller = term_without(p, any, padded_above(p, -value - 1));
    return term_either(p, perhaps_after(p, '+', any), after(p, '-', smaller));
}

static term exponent_equal(term_pool *p, int value) {
    char text[16];
    snprintf(text, sizeof text, "%d", abs(value));
    term padded = term_then(p, zeros(p, 0), term_text(p, text_from(text)));
    return value > 0 ? perhaps_after(p, '+', padded) : value ? after(p, '-', padded) : with_any_sign(p, padded);
}

static term scientific_above(term_pool *p, const decimal *d) {
    if (!*d->digits) return with_exponent(p, mantissas(p), TERM_ALL);
    term higher = term_both(p, mantissas(p), plain_above(p, write_out(d->digits, 0)));
    return term_either(p, with_exponent(p, mantissas(p), exponent_above(p, d->exponent)),
                       with_exponent(p, higher, exponent_equal(p, d->exponent)));
}

static term magnitude_equal(term_pool *p, const decimal *d) {
    if (!*d->digits) return any_zero(p);
    return term_either(p, plain_equal(p, write_out(d->digits, d->exponent)),
                       with_exponent(p, plain_equal(p, write_out(d->digits, 0)), exponent_equal(p, d->exponent)));
}

/* ---- Conditions ---- */

static term equal(term_pool *p, const decimal *d) {
    term magnitude = magnitude_equal(p, d);
    return d->negative ? after(p, '-', magnitude) : *d->digits ? magnitude : perhaps_after(p, '-', magnitude);
}

static term above(term_pool *p, decimal d, bool or_equal) {
    term beyond = term_either(p, plain_above(p, write_out(d.digits, d.exponent)), scientific_above(p, &d));
    if (d.negative) beyond = after(p, '-', beyond);
    if (or_equal != d.negative) beyond = term_either(p, beyond, equal(p, &d));
    return d.negative ? term_not(p, beyond) : beyond;
}

term number_equal(term_pool *p, const json_t *value) {
    decimal d = decimal_of(value);
    return equal(p, &d);
}

term number_above(term_pool *p, const json_t *value, bool or_equal) {
    return above(p, decimal_of(value), or_equal);
}

term number_clear_of(term_pool *p, const json_t *value, bool is_above) {
    double bound = json_number_value(value), next = nextafter(bound, is_above ? INFINITY : -INFINITY);
    if (bound == 0 || isinf(next)) return TERM_ALL; /* no text that may be written lies between the two */
    term clear = above(p, decimal_shortest(next), is_above);
    return term_either(p, perhaps_after(p, '-', naturals(p)), is_above ? clear : term_not(p, clear));
}

bool number_multiple(term_pool *p, const json_t *value, term *out) {
    decimal d = decimal_of(value);
    plain written = write_out(d.digits, d.exponent);
    uint64_t factor = 0;
    for (size_t at = 0; at < written.length && factor <= MAX_FACTOR; at++)
        if (at != written.whole_digits) factor = factor * 10 + (unsigned)(written.text[at] - '0');
    if (d.negative || !factor || factor > MAX_FACTOR) return false;
    size_t decimals = written.length - MIN(written.whole_digits + 1, written.length);
    *out = term_multiple(p, (uint32_t)factor, (uint32_t)decimals);
    return true;
}

/* ---- Forms ---- */

/* An exponent from 0 to 99. */
static term positive_ending(term_pool *p) {
    term value = digits(p, 1, 2);
    return with_exponent(p, TERM_EMPTY, perhaps_after(p, '+', term_then(p, zeros(p, 0), value)));
}

/* 1.5e3 is an integer too, but it is not allowed. A model that wants 4.5 would be led on to 4.5e1, and 4.0 is nearer to
 * what it meant than 45. */
static term scientific_whole(term_pool *p) {
    return term_then(p, with_fraction(p, term_range(p, '1', '9'), zeros(p, 1)), positive_ending(p));
}

static term plain_magnitudes(term_pool *p, number_form form) {
    term fraction = form == NUMBERS_WHOLE      ? zeros(p, 1)
                    : form == NUMBERS_SHORTEST ? term_then(p, digits(p, 0, UNBOUNDED), term_range(p, '1', '9'))
                                               : digits(p, 1, UNBOUNDED);
    term all = with_fraction(p, naturals(p), fraction);
    if (form != NUMBERS_SHORT) return all;
    return term_either(p, naturals(p), term_both(p, all, term_characters(p, 0, DBL_DIG + 1)));
}

term number_texts(term_pool *p, number_form form) {
    term all = plain_magnitudes(p, form);
    if (form >= NUMBERS_PLAIN) return term_either(p, all, after(p, '-', term_without(p, all, plain_zero(p))));
    if (form == NUMBERS_ANY)
        all = term_either(p, all, with_exponent(p, all, with_any_sign(p, perhaps_after(p, '0', digits(p, 1, 2)))));
    term scientific = form == NUMBERS_WHOLE
                          ? scientific_whole(p)
                          : term_without(p, scientific_above(p, &SMALLEST), scientific_above(p, &LARGEST));
    return perhaps_after(p, '-', term_either(p, term_either(p, all, any_zero(p)), scientific));
}
