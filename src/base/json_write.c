/* Writes JSON values as text. json.h declares these functions. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/mem.h"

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

static void write_scalar(buf *out, const json_t *value, bool spaced) {
    size_t flags = JSON_ENCODE_ANY;
    if (spaced && json_is_real(value)) {
        size_t digits = strlen(decimal_shortest(json_real_value(value)).digits);
        flags |= JSON_REAL_PRECISION(MAX(digits, DBL_DIG));
    }
    pl_string text = json_long_text(value);
    if (text.data)
        buf_append(out, text.data, text.length);
    else if (json_dump_callback(value, append_dumped, out, flags) != 0)
        out->failed = true;
}

/* jansson cannot write a long number, so it is given only the other scalars. */
static void write_value(buf *out, const json_t *value, bool spaced) {
    const char *comma = spaced ? ", " : ",";
    size_t count = 0;
    pl_string key;
    json_t *item;
    if (json_is_array(value)) {
        buf_putc(out, '[');
        json_array_foreach(value, count, item) {
            if (count) buf_puts(out, comma);
            write_value(out, item, spaced);
        }
        buf_putc(out, ']');
    } else if (json_is_object(value)) {
        buf_putc(out, '{');
        json_object_keylen_foreach((json_t *)value, key.data, key.length, item) {
            if (count++) buf_puts(out, comma);
            json_write_string(out, key.data, key.length);
            buf_puts(out, spaced ? ": " : ":");
            write_value(out, item, spaced);
        }
        buf_putc(out, '}');
    } else {
        write_scalar(out, value, spaced);
    }
}

void json_write_value(buf *out, const json_t *value) {
    write_value(out, value, false);
}

void json_write_spaced(buf *out, const json_t *value) {
    write_value(out, value, true);
}
