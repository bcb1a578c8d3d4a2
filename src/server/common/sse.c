#include "server/common/sse.h"

void sse_write_data(buf *out, json_t *data) {
    buf_puts(out, "data: ");
    node_write(out, data);
    buf_puts(out, "\n\n");
}

void sse_write_typed(buf *out, json_t *data) {
    if (data) buf_printf(out, "event: %s\n", json_string_value(json_object_get(data, "type")));
    sse_write_data(out, data);
}

void sse_write_keep_alive(buf *out) {
    buf_puts(out, ": keep-alive\n\n");
}
