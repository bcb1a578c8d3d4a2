#include "server/common/dialect.h"

const key_header bearer_or_x_api_key[] = {{"Authorization", "Bearer"}, {"X-Api-Key", NULL}, {0}};

void refuse_unless_ready(server_phase phase, refusal *why) {
    if (phase == SERVER_LOADING) refuse(why, 503, "loading", "the model is loading");
    if (phase == SERVER_DRAINING) refuse(why, 503, "shutting_down", "the server is shutting down");
}

void dialect_send_refusal(const dialect *d, http_exchange *x, const refusal *why) {
    buf body = {0};
    node_write(&body, d->error_body(why));
    http_send_refusal(x, why, &body);
    buf_free(&body);
}
