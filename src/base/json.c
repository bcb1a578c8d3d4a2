#include "base/json.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/utf8.h"

#define MAX_FILE_BYTES ((size_t)512 << 20)

/* One pass over the text that copies it only if something needs mending. */
typedef struct {
    const char *text;
    size_t length, copied;
    buf mended;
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

static size_t mend_string(mender *m, size_t at) {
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

static size_t mend_number(mender *m, size_t at) {
    bool negative = m->text[at] == '-';
    size_t first = at + negative, end = first;
    while (end < m->length && isdigit((unsigned char)m->text[end])) end++;
    size_t digits = end - first;
    while (end < m->length && m->text[end] && strchr("0123456789.eE+-", m->text[end])) end++;
    const char *largest = negative ? "9223372036854775808" : "9223372036854775807";
    bool too_large = digits > 19 || (digits == 19 && memcmp(m->text + first, largest, 19) > 0);
    if (too_large && end == first + digits) replace(m, end, 0, ".0");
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

static pl_status mend(mender *m, unsigned max_depth, bool python_floats, pl_error *error) {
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

static pl_status parse(const char *text, size_t length, unsigned max_depth, bool python_floats, json_t **out,
                       pl_error *error) {
    size_t mark = length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    mender m = {.text = text ? text + mark : "", .length = length - mark};
    *out = NULL;
    pl_status status = mend(&m, max_depth, python_floats, error);
    if (status == PL_OK) {
        json_error_t why;
        errno = 0; /* Jansson reports a failed allocation as bad syntax, or with no message */
        *out = json_loadb(m.copied ? m.mended.data : m.text, m.copied ? m.mended.length : m.length,
                          JSON_ALLOW_NUL | JSON_DECODE_ANY, &why);
        if (!*out && errno == ENOMEM)
            status = error_no_memory(error);
        else if (!*out)
            status = error_set(error, PL_ERR_INVALID, "invalid JSON at line %d, column %d: %s", why.line, why.column,
                               why.text);
    }
    buf_free(&m.mended);
    return status;
}

pl_status json_read_text(const char *text, size_t length, unsigned max_depth, json_t **out, pl_error *error) {
    return parse(text, length, max_depth, false, out, error);
}

pl_status json_read_file(const char *path, json_t **out, pl_error *error) {
    buf text = {0};
    *out = NULL;
    pl_status status = file_read_all(path, MAX_FILE_BYTES, &text, error);
    if (status == PL_OK) {
        pl_error why;
        status = parse(text.data, text.length, JSON_DEFAULT_MAX_DEPTH, true, out, &why);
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

void json_write_string(buf *out, const char *text, size_t length) {
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    buf_putc(out, '"');
    size_t plain = 0;
    for (size_t at = 0; at < length; at++) {
        unsigned char c = (unsigned char)text[at];
        if (c >= 0x20 && c != '"' && c != '\\') continue;
        buf_append_utf8_lossy(out, text + plain, at - plain);
        const char *found = c ? strchr(special, c) : NULL;
        if (found)
            buf_printf(out, "\\%c", letters[found - special]);
        else
            buf_printf(out, "\\u%04x", c);
        plain = at + 1;
    }
    if (plain < length) buf_append_utf8_lossy(out, text + plain, length - plain);
    buf_putc(out, '"');
}

void json_write_float(buf *out, float value) {
    char digits[32] = "null";
    for (int precision = 6; isfinite(value) && precision <= 9; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, (double)value);
        if ((float)strtod(digits, NULL) == value) break;
    }
    buf_puts(out, digits);
}

static int append_dumped(const char *text, size_t length, void *out) {
    buf_append(out, text, length);
    return 0;
}

void json_write_value(buf *out, const json_t *value) {
    if (json_dump_callback(value, append_dumped, out, JSON_COMPACT | JSON_ENCODE_ANY) != 0) out->failed = true;
}
