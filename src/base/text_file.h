/* Checks that a user's text file is UTF-8, with or without a byte-order mark. */
#pragma once

#include "base/error.h"
#include "base/text.h"

static inline pl_string text_file_without_mark(pl_string text) {
    const pl_string mark = text_from("\xEF\xBB\xBF");
    return text_starts_with(text, mark) ? (pl_string){text.data + mark.length, text.length - mark.length} : text;
}

/* Fails with `status`, and says how to convert the text, unless it is UTF-8 without NULs. `name` is for the message. */
pl_status text_file_check(const char *name, pl_string text, pl_status status, pl_error *error);
