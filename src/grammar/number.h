/* Numbers as terms over their text. The conditions hold for plain decimals and for scientific notation, which has one
 * digit before the point and 0 there only for zero. They say nothing of other texts, such as 15e-1. A real stands for
 * the shortest decimal that reads back as it, and a long number for its own digits. */
#pragma once

#include "base/json.h"
#include "grammar/term.h"

/* The terms do not count digits: a text with SPELL_NUMBER does. */
enum { MAX_NUMBER_DIGITS = 40 };

/* None of them is too large or too small for a double. */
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

/* The texts on one side of `value` that are still there once they are read as an integer or a double. */
term number_clear_of(term_pool *p, const json_t *value, bool above);

/* For plain texts. False unless `value` is above 0 and has at most nine significant digits. */
bool number_multiple(term_pool *p, const json_t *value, term *out);
