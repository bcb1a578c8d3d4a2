/* jansson, made tolerant of what real files and clients hold. Our helpers are json_read_* and json_write_*. */
#pragma once

#include "base/buf.h"
#include "base/json_long.h"

enum { JSON_DEFAULT_MAX_DEPTH = 128 };

/* Parses any JSON value; the caller json_decref's it. Skips a byte-order mark, keeps NULs in strings, turns a lone
 * surrogate into U+FFFD and an integer past int64 into a real. Failure is PL_ERR_INVALID, with the line and column
 * and none of the text, which may be a secret. */
pl_status json_read_text(const char *text, size_t length, unsigned max_depth, json_t **out, pl_error *error);

/* The same for a request, whose numbers keep every digit: see json_long.h. */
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

/* The same as a model or Python would write it: with a space after each comma and colon, and 0.1 as 0.1. */
void json_write_spaced(buf *out, const json_t *value);
