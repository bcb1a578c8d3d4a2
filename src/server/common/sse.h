/* Server-sent events, for the dialects that frame their streams that way. Each function appends one whole event, and
 * takes over the node that it is given (see node.h). */
#pragma once

#include "base/json_node.h"

#define SSE_CONTENT_TYPE "text/event-stream"

/* An event with no name. */
void sse_write_data(buf *out, json_t *data);

/* An event that is named after the "type" member of its data. */
void sse_write_typed(buf *out, json_t *data);

/* A comment, which clients skip. It shows proxies that a silent stream is still alive. */
void sse_write_keep_alive(buf *out);
