/* Tells the chat page which options its settings dialog offers. */
#pragma once

#include "base/buf.h"

/* Appends the JavaScript module /page/options.js, which lists the options that have a label in options/request.def. */
void page_write_options(buf *out);
