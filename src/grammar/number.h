/* Numbers as terms over their text. The conditions hold for plain decimals with no exponent and no negative zero, and
 * say nothing of other texts. A real stands for the shortest decimal that reads back as it. */
#pragma once

#include "base/json.h"
#include "grammar/term.h"

typedef enum {
    NUMBERS_WHOLE,
    NUMBERS_COMPARABLE, /* plain, and short enough that reading one as a double keeps its order with any bound */
    NUMBERS_ANY,
} number_form;

/* What may be written. */
term number_texts(term_pool *p, number_form form);

/* The one way to write `value`. False if that takes too many digits. */
bool number_text(term_pool *p, const json_t *value, term *out);

term number_equal(term_pool *p, const json_t *value);
term number_above(term_pool *p, const json_t *value, bool or_equal);

/* False unless `value` is above 0 and has at most nine significant digits. */
bool number_multiple(term_pool *p, const json_t *value, term *out);
