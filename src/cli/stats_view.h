/* What `paceline run --stats` prints after a reply. */
#pragma once

#include "base/buf.h"

/* Appends a request's statistics as lines for people, with a bar for each phase and operation. */
void stats_view_write(buf *out, const pl_stats *stats, const pl_engine_info *engine);
