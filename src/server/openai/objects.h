/* The parts of OpenAI's replies that llama-server's API has adopted too. Those that return a node follow node.h. */
#pragma once

#include "server/common/reply.h"

/* {"error": {"message", "type", "param", "code"}} */
json_t *openai_error(const refusal *why);

/* For an `endpoint` whose events have no names: a failure is the error object, and a keep-alive is a comment. */
void openai_write_failure(const reply *r, reply_choice *c, const refusal *why, buf *out);
void openai_write_keep_alive(const reply *r, reply_choice *c, buf *out);

json_t *openai_usage(token_totals totals);

/* Appends {"id", "token", "bytes", "logprob", "top_logprobs"} for a generated token. */
void openai_write_logprob(buf *out, const service *s, const pl_event *event);

/* Appends an array of byte values. */
void openai_write_bytes(buf *out, pl_string bytes);
