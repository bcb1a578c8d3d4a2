/* Serves the chat and statistics page. Its files hold nothing about the server, so they need no key. */
#pragma once

#include "server/common/dialect.h"

typedef struct {
    const char *name, *text;
} page_file;

/* Every file in assets/, and the page's libraries. cmake/page.cmake generates this list, which ends with a NULL name.
 */
extern const page_file page_files[];

extern const dialect page_dialect;
