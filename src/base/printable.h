/* Text from a model or a file, made safe to show on a terminal.
 *
 * A control character (C0, DEL or C1) is spelled as in JSON, such as \u001b, so JSON stays valid. */
#pragma once

#include "base/buf.h"

/* Appends text, keeping its tabs and line ends (LF or CR LF). Bytes that are not UTF-8 become U+FFFD. */
void printable_append(buf *out, const char *text, size_t length);

/* Writes as much as fits of the text as one terminated line. Tabs and line ends become spaces, and bytes that are not
 * UTF-8 become question marks. */
void printable_line(char *out, size_t size, const char *text, size_t length);
