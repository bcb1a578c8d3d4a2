/* Reads a request to OpenAI's /v1/responses. Nothing is stored, so the request holds the whole conversation. */
#pragma once

#include "server/common/query.h"

void responses_read_request(query *q, const fields *f, const service *s);

/* The members of the request that its response repeats. The query owns them. */
json_t *responses_settings(const query *q);

/* How the client declared the tool that the model knows by this name: {"name", "custom"}, and "namespace" if any. */
const json_t *responses_tool(const query *q, const char *name);
