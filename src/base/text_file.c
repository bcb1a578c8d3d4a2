#include "base/text_file.h"

#include "base/utf8.h"

pl_status text_file_check(const char *name, pl_string text, pl_status status, pl_error *error) {
    if (text.length && memchr(text.data, 0, text.length))
        return error_set(error, status,
                         "%s is not UTF-8: it holds NUL bytes, as UTF-16, UTF-32 and binary data do; save it as UTF-8, "
                         "for example with 'iconv -f UTF-16 -t UTF-8'",
                         name);
    size_t valid = utf8_valid_prefix(text.data, text.length), line = 1;
    if (valid == text.length) return PL_OK;
    for (size_t at = 0; at < valid; at++) line += text.data[at] == '\n';
    return error_set(error, status,
                     "%s is not UTF-8 (byte 0x%02X on line %zu); convert it from its encoding, for example with "
                     "'iconv -f WINDOWS-1252 -t UTF-8'",
                     name, (unsigned char)text.data[valid], line);
}
