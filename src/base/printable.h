/* Makes text from a model or a file safe to show on a terminal. A control character (C0, DEL or C1) is escaped as in
 * JSON, such as \u001b, so text that was valid JSON stays valid. buf_append_printable does this for several lines. */
#pragma once

#include <stddef.h>

enum { PRINTABLE_BYTES = sizeof "\\u0000" };

/* Writes the string that shows the first character of `text`, or `invalid` if the text does not start with UTF-8.
 * Returns how many bytes of `text` that stands for. */
size_t printable_character(const char *text, size_t length, const char *invalid, char out[PRINTABLE_BYTES]);

/* Writes as much of the text as fits, as one NUL-terminated line. Tabs and line ends become spaces, and bytes that are
 * not UTF-8 become question marks. */
void printable_line(char *out, size_t size, const char *text, size_t length);
