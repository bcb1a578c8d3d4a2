/* Reads and writes JSON. The values are jansson's json_t. The json_read_* functions also accept what real files and
 * clients hold but jansson refuses, and the json_write_* functions append to a buf. */
#pragma once

#include "base/buf.h"
#include "base/json_long.h"

enum { JSON_DEFAULT_MAX_DEPTH = 128 };

/* Parses any JSON value, which the caller must json_decref. It skips a byte-order mark, keeps NULs in strings, reads
 * a lone surrogate as U+FFFD, and reads an integer that is too large for int64 as a real. Bad JSON is
 * PL_ERR_INVALID. The message gives the line and column but quotes none of the text, which may be a secret. */
pl_status json_read_text(const char *text, size_t length, unsigned max_depth, json_t **out, pl_error *error);

/* As json_read_text, for the body of a request: numbers keep every digit (see json_long.h). */
pl_status json_read_exact(const char *text, size_t length, unsigned max_depth, json_t **out, pl_error *error);

/* As json_read_text, for a model's files: also takes Python's NaN and Infinity, as null. Bad JSON is PL_ERR_FORMAT. */
pl_status json_read_file(const char *path, json_t **out, pl_error *error);

/* An object's member, or NULL when it is absent or null. */
json_t *json_read_member(const json_t *object, const char *key);

/* A string's text, with any NULs in it; empty for another value or NULL. */
static inline pl_string json_read_string(const json_t *value) {
    return json_is_string(value) ? (pl_string){json_string_value(value), json_string_length(value)}
                                 : (pl_string){"", 0};
}

/* Whether the value is the string `word`. */
bool json_read_equals(const json_t *value, const char *word);

/* Appends a quoted string; bytes that are not UTF-8 become U+FFFD. */
void json_write_string(buf *out, const char *text, size_t length);

/* Appends the shortest number that reads back as the same float, or null if it is not finite. */
void json_write_float(buf *out, float value);

/* Appends any value, with no whitespace. */
void json_write_value(buf *out, const json_t *value);

/* As json_write_value, in the style of Python's json.dumps that models have learned: a space follows each comma and
 * colon, and 0.1 is written as 0.1 instead of with 17 digits. */
void json_write_spaced(buf *out, const json_t *value);
