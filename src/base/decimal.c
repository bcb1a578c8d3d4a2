#include "base/decimal.h"

#include <ctype.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"
#include "base/text.h"

/* Far past the range of a double. */
enum { MAX_EXPONENT = 1000000000 };

static int64_t read_exponent(const char *at, const char *end) {
    int64_t magnitude = 0;
    for (const char *digit = at; digit < end; digit++)
        if (isdigit((unsigned char)*digit)) magnitude = MIN(magnitude * 10 + (*digit - '0'), MAX_EXPONENT);
    return memchr(at, '-', (size_t)(end - at)) ? -magnitude : magnitude;
}

decimal decimal_read(pl_string text) {
    decimal d = {.negative = text.length && *text.data == '-'};
    const char *at = text.data + d.negative, *end = text.data + text.length;
    int64_t exponent = -1;
    size_t count = 0;
    for (bool whole = true; at < end && *at != 'e' && *at != 'E'; at++) {
        if (!isdigit((unsigned char)*at)) {
            whole = false; /* the point, whatever the locale makes it */
        } else if (!count && *at == '0') {
            exponent -= !whole;
        } else {
            exponent += whole;
            if (count < DECIMAL_MAX_DIGITS - 1)
                d.digits[count++] = *at;
            else if (*at != '0')
                d.digits[count] = '1';
        }
    }
    for (count = strlen(d.digits); count && d.digits[count - 1] == '0';) d.digits[--count] = 0;
    if (!count) return (decimal){0};
    exponent += read_exponent(at, end);
    d.exponent = (int)MAX(MIN(exponent, MAX_EXPONENT), -MAX_EXPONENT);
    return d;
}

decimal decimal_round(double value, int count) {
    char text[40];
    snprintf(text, sizeof text, "%.*e", MIN(count, DBL_DECIMAL_DIG) - 1, value);
    return decimal_read(text_from(text));
}

decimal decimal_shortest(double value) {
    for (int count = 1;; count++) {
        decimal d = decimal_round(value, count);
        if (count == DBL_DECIMAL_DIG || decimal_to_double(&d) == value) return d;
    }
}

/* The text has no point, so the locale has no say. */
double decimal_to_double(const decimal *d) {
    char text[DECIMAL_MAX_DIGITS + 24];
    snprintf(text, sizeof text, "%s0%se%d", d->negative ? "-" : "", d->digits,
             d->exponent + 1 - (int)strlen(d->digits));
    return strtod(text, NULL);
}
