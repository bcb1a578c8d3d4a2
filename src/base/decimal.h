/* Holds a number as its decimal digits, so that values which a double would round can be compared and written
 * exactly. */
#pragma once

#include "paceline/paceline.h"

enum { DECIMAL_MAX_DIGITS = 60 };

/* The value is d.ddd times ten to the power `exponent`. The digits never end in 0, and the number zero has none. */
typedef struct {
    bool negative;
    char digits[DECIMAL_MAX_DIGITS + 1];
    int exponent;
} decimal;

/* Reads a number as JSON or printf writes it. If it has too many digits, the first ones are kept and a 1 is put
 * after them, so that it still compares correctly with every shorter number. */
decimal decimal_read(pl_string text);

/* The decimal of `count` digits that is nearest to `value`, which must be finite. `count` is from 1 to 17. */
decimal decimal_round(double value, int count);

/* The fewest digits that read back as `value`, which must be finite. */
decimal decimal_shortest(double value);

/* The nearest double, or an infinity. */
double decimal_to_double(const decimal *d);
