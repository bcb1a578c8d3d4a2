/* Parses a request's body as JSON. A tree takes many times the memory of its text, so the text is checked against the
 * server's limits first. Any thread may call it. */
#pragma once

#include <event2/buffer.h>

#include "server/common/service.h"
#include "server/http/refusal.h"

/* Empties `body`. With `generates`, a prompt that cannot fit the context is refused here. The result is an object and
 * the caller's, or NULL with a refusal. */
json_t *body_parse(struct evbuffer *body, const service *s, bool generates, refusal *r);
