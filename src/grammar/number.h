/* Builds terms (term.h) that match the text of a number if its value meets a condition, such as a minimum.
 *
 * The conditions are exact for plain decimals, and for scientific notation with one digit before the point, which is 0
 * only for zero. Their answer for other texts, such as 15e-1, means nothing. A bound that is a JSON real is taken as
 * the shortest decimal that reads back as it, and a long number (base/json_long.h) as its own digits. */
#pragma once

#include "base/json.h"
#include "grammar/term.h"

/* The terms do not limit the number of digits. A text part with SPELL_NUMBER does. */
enum { MAX_NUMBER_DIGITS = 40 };

/* The ways in which a number may be written. None allows a number that is too large or too small for a double. */
typedef enum {
    NUMBERS_ANY,
    NUMBERS_COMPARABLE, /* those that the conditions hold for */
    NUMBERS_WHOLE,      /* integers among those */
    NUMBERS_PLAIN,      /* with no exponent and no negative zero */
    NUMBERS_SHORT,      /* plain, and if there is a point, short enough that no two of them read as one double */
    NUMBERS_SHORTEST,   /* plain, with no zero that could be left out, so one text for each value */
} number_form;

term number_texts(term_pool *p, number_form form);

term number_equal(term_pool *p, const json_t *value);
term number_above(term_pool *p, const json_t *value, bool or_equal);

/* Matches the texts that lie on one side of `value`, and still do once they are read as an integer or a double. */
term number_clear_of(term_pool *p, const json_t *value, bool above);

/* Matches the plain texts that are multiples of `value`. Returns false unless that is above 0 and has at most nine
 * significant digits. */
bool number_multiple(term_pool *p, const json_t *value, term *out);
