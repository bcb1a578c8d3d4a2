/* The replies of Anthropic's /v1/messages: a message, a stream of named events that builds one, or an error. */
#pragma once

#include "server/common/reply.h"

extern const endpoint anthropic_messages;

/* {"type": "error", "error": {"type", "message"}} */
json_t *anthropic_error(const refusal *why);
