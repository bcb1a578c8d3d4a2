/* Serves the chat and statistics page. Its files are in assets/, and the build embeds them. They hold nothing about the
 * server, so they need no key. */
#pragma once

#include "server/common/dialect.h"

extern const dialect page_dialect;
