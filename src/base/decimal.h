/* A number as its decimal digits, for values that a double would round. */
#pragma once

#include "paceline/paceline.h"

enum { DECIMAL_MAX_DIGITS = 60 };

/* d.ddd times a power of ten, with no zero at the end. Zero has no digits. */
typedef struct {
    bool negative;
    char digits[DECIMAL_MAX_DIGITS + 1];
    int exponent;
} decimal;

/* Reads a number as JSON or printf writes it. One with too many digits keeps the first ones and ends in a 1, so it
 * still compares rightly with every shorter number. */
decimal decimal_read(pl_string text);

/* The decimal of `count` digits that is nearest to `value`, which must be finite. `count` is from 1 to 17. */
decimal decimal_round(double value, int count);

/* The fewest digits that read back as `value`, which must be finite. */
decimal decimal_shortest(double value);

/* The nearest double, or an infinity. */
double decimal_to_double(const decimal *d);
