/* Adds *long numbers* to jansson: integers that do not fit in 64 bits, and decimals whose digits a double would
 * change. Only json_read_exact makes them, and only the json_write_* functions can write them.
 *
 * A long number is stored as a JSON string that holds JSON_LONG_MARK and then the number's text. The mark is not
 * UTF-8, so no parsed string can begin with it. Copying and json_equal need no change. jansson's tests and getters
 * are redefined below, so that all other code sees a number that is neither an integer nor a real, and not a string. */
#pragma once

#include <jansson.h>

#include "base/decimal.h"
#include "base/text.h"

#define JSON_LONG_MARK "\xFF\xFE#"

/* A long number as it was written. The data is NULL for any other value. */
static inline pl_string json_long_text(const json_t *value) {
    pl_string stored = {json_string_value(value), json_string_length(value)}, mark = text_from(JSON_LONG_MARK);
    if (!text_starts_with(stored, mark)) return (pl_string){0};
    return (pl_string){stored.data + mark.length, stored.length - mark.length};
}

static inline bool json_is_long(const json_t *value) {
    return json_long_text(value).data != NULL;
}

static inline const json_t *json_unless_long(const json_t *value) {
    return json_is_long(value) ? NULL : value;
}

static inline double json_nearest_double(const json_t *value) {
    if (!json_is_long(value)) return json_number_value(value);
    decimal d = decimal_read(json_long_text(value));
    return decimal_to_double(&d);
}

#undef json_is_string
#undef json_is_number
#define json_is_string(value) (json_string_value(value) != NULL)
#define json_is_number(value) (json_is_integer(value) || json_is_real(value) || json_is_long(value))
#define json_string_value(value) json_string_value(json_unless_long(value))
#define json_string_length(value) json_string_length(json_unless_long(value))
#define json_number_value(value) json_nearest_double(value)
