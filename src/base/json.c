#include "base/json.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#define MAX_FILE_BYTES ((size_t)512 << 20)

typedef enum { READ_PLAIN, READ_PYTHON_FLOATS, READ_LONG_NUMBERS } read_mode;

/* One pass over the text that copies it only if something needs mending. */
typedef struct {
    const char *text;
    size_t length, copied;
    buf mended;
    read_mode mode;
    bool has_stand_ins;
} mender;

static void replace(mender *m, size_t at, size_t length, const char *replacement) {
    buf_append(&m->mended, m->text + m->copied, at - m->copied);
    buf_puts(&m->mended, replacement);
    m->copied = at + length;
}

static bool has_word(const mender *m, size_t at, const char *word) {
    return m->length - at >= strlen(word) && memcmp(m->text + at, word, strlen(word)) == 0;
}

/* The value of a \uXXXX escape at `at`, or -1. */
static long escape_value(const mender *m, size_t at) {
    if (m->length - at < 6 || !has_word(m, at, "\\u")) return -1;
    char digits[5] = {0};
    for (size_t i = 0; i < 4; i++) {
        digits[i] = m->text[at + 2 + i];
        if (!isxdigit((unsigned char)digits[i])) return -1;
    }
    return strtol(digits, NULL, 16);
}

/* jansson reads a long number as a stand-in: a string of a NUL and the number's offset in the text. To tell the two
 * apart, a real string that starts with a NUL gets a second one. */
static void put_stand_in(mender *m, size_t at, size_t length) {
    replace(m, at, length, "");
    size_t end = m->mended.length + length;
    buf_printf(&m->mended, "\"\\u0000%zx\"", at);
    while (m->mended.length < end && !m->mended.failed) buf_putc(&m->mended, ' '); /* errors keep their column */
    m->has_stand_ins = true;
}

static size_t mend_string(mender *m, size_t at) {
    if (m->mode == READ_LONG_NUMBERS && escape_value(m, at + 1) == 0) {
        replace(m, at, 1, "\"\\u0000");
        m->has_stand_ins = true;
    }
    for (at++; at < m->length && m->text[at] != '"'; at++) {
        if (m->text[at] != '\\') continue;
        long unit = escape_value(m, at);
        if (unit < 0xD800 || unit > 0xDFFF) {
            at++;
        } else if (unit < 0xDC00 && escape_value(m, at + 6) >> 10 == 0xDC00 >> 10) {
            at += 11;
        } else {
            replace(m, at, 6, "\\ufffd");
            at += 5;
        }
    }
    return at + 1;
}

static size_t skip_digits(const mender *m, size_t at) {
    while (at < m->length && isdigit((unsigned char)m->text[at])) at++;
    return at;
}

/* The longest valid number at `at`. */
static pl_string number_at(const mender *m, size_t at) {
    size_t first = at + has_word(m, at, "-"), end = has_word(m, first, "0") ? first + 1 : skip_digits(m, first);
    if (end == first) return (pl_string){m->text + at, 0};
    if (has_word(m, end, ".") && skip_digits(m, end + 1) > end + 1) end = skip_digits(m, end + 1);
    if (has_word(m, end, "e") || has_word(m, end, "E")) {
        size_t power = end + 1 + (has_word(m, end + 1, "+") || has_word(m, end + 1, "-"));
        if (skip_digits(m, power) > power) end = skip_digits(m, power);
    }
    return (pl_string){m->text + at, end - at};
}

/* Many writers give a double all of its 17 digits, and mean no more by 0.10000000000000001 than 0.1. */
static bool fits_a_double(pl_string number) {
    decimal written = decimal_read(number);
    size_t count = strlen(written.digits);
    if (count <= DBL_DIG) return true;
    double value = decimal_to_double(&written);
    return value >= -DBL_MAX && value <= DBL_MAX && !strcmp(decimal_round(value, (int)count).digits, written.digits);
}

static size_t mend_number(mender *m, size_t at) {
    pl_string number = number_at(m, at);
    if (number.length <= DBL_DIG) return at + MAX(number.length, 1);
    bool negative = m->text[at] == '-';
    size_t first = at + negative, end = at + number.length, digits = end - first;
    bool is_integer = skip_digits(m, first) == end;
    const char *largest = negative ? "9223372036854775808" : "9223372036854775807";
    bool too_large = is_integer && (digits > 19 || (digits == 19 && memcmp(m->text + first, largest, 19) > 0));
    if (m->mode == READ_LONG_NUMBERS && (is_integer ? too_large : !fits_a_double(number)))
        put_stand_in(m, at, number.length);
    else if (too_large)
        replace(m, end, 0, ".0");
    return end;
}

static size_t mend_python_float(mender *m, size_t at) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!has_word(m, at, words[i])) continue;
        replace(m, at, strlen(words[i]), "null");
        return at + strlen(words[i]);
    }
    return at;
}

static pl_status mend(mender *m, unsigned max_depth, pl_error *error) {
    bool python_floats = m->mode == READ_PYTHON_FLOATS;
    long depth = 0;
    for (size_t at = 0; at < m->length;) {
        char c = m->text[at];
        size_t next = python_floats && (c == 'N' || c == 'I' || c == '-') ? mend_python_float(m, at) : at;
        if (next > at) {
            at = next;
        } else if (c == '"') {
            at = mend_string(m, at);
        } else if (c == '-' || isdigit((unsigned char)c)) {
            at = mend_number(m, at);
        } else {
            depth += (c == '[' || c == '{') - (c == ']' || c == '}');
            if (depth > (long)max_depth)
                return error_set(error, PL_ERR_INVALID, "JSON is nested deeper than the limit of %u", max_depth);
            at++;
        }
    }
    if (m->copied) replace(m, m->length, 0, "");
    return m->mended.failed ? error_no_memory(error) : PL_OK;
}

/* Undoes put_stand_in. False when out of memory. */
static bool restore(const mender *m, json_t *value) {
    bool ok = true;
    for (size_t i = 0; i < json_array_size(value); i++) ok &= restore(m, json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        ok &= restore(m, json_object_iter_value(at));
    pl_string text = json_read_string(value);
    if (!text.length || text.data[0]) return ok;
    if (!text.data[1]) return json_string_setn_nocheck(value, text.data + 1, text.length - 1) == 0;
    pl_string number = number_at(m, strtoull(text.data + 1, NULL, 16));
    buf marked = {0};
    buf_puts(&marked, JSON_LONG_MARK);
    buf_append(&marked, number.data, number.length);
    ok = !marked.failed && json_string_setn_nocheck(value, marked.data, marked.length) == 0;
    buf_free(&marked);
    return ok;
}

/* jansson ends its message by quoting the text near the fault. */
static pl_status describe_fault(const json_error_t *why, pl_error *error) {
    const char *cause = json_error_code(why) == json_error_invalid_utf8 ? "the text is not UTF-8" : why->text;
    const char *quotation = strstr(cause, " near '");
    return error_set(error, PL_ERR_INVALID, "invalid JSON at line %d, column %d: %.*s", why->line, why->column,
                     (int)(quotation ? (size_t)(quotation - cause) : strlen(cause)), cause);
}

static pl_status parse(const char *text, size_t length, unsigned max_depth, read_mode mode, json_t **out,
                       pl_error *error) {
    size_t mark = length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    mender m = {.text = text ? text + mark : "", .length = length - mark, .mode = mode};
    *out = NULL;
    pl_status status = mend(&m, max_depth, error);
    if (status == PL_OK) {
        json_error_t why;
        errno = 0; /* Jansson reports a failed allocation as bad syntax, or with no message */
        *out = json_loadb(m.copied ? m.mended.data : m.text, m.copied ? m.mended.length : m.length,
                          JSON_ALLOW_NUL | JSON_DECODE_ANY, &why);
        if (!*out) status = errno == ENOMEM ? error_no_memory(error) : describe_fault(&why, error);
    }
    buf_free(&m.mended);
    if (status != PL_OK || !m.has_stand_ins || restore(&m, *out)) return status;
    json_decref(*out);
    *out = NULL;
    return error_no_memory(error);
}

pl_status json_read_text(const char *text, size_t length, unsigned max_depth, json_t **out, pl_error *error) {
    return parse(text, length, max_depth, READ_PLAIN, out, error);
}

pl_status json_read_exact(const char *text, size_t length, unsigned max_depth, json_t **out, pl_error *error) {
    return parse(text, length, max_depth, READ_LONG_NUMBERS, out, error);
}

pl_status json_read_file(const char *path, json_t **out, pl_error *error) {
    buf text = {0};
    *out = NULL;
    pl_status status = file_read_all(path, MAX_FILE_BYTES, &text, error);
    if (status == PL_OK) {
        pl_error why;
        status = parse(text.data, text.length, JSON_DEFAULT_MAX_DEPTH, READ_PYTHON_FLOATS, out, &why);
        if (status == PL_ERR_INVALID) status = PL_ERR_FORMAT;
        if (status != PL_OK) error_write(error, status, "%s: %s", path, why.message);
    }
    buf_free(&text);
    return status;
}

json_t *json_read_member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool json_read_equals(const json_t *value, const char *word) {
    return json_is_string(value) && text_is(json_read_string(value), word);
}
