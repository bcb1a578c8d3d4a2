/* Reads a request to Anthropic's /v1/messages. */
#pragma once

#include "server/common/query.h"

void messages_read_request(query *q, const fields *f, const service *s);

/* Reads only the part of a request that makes its prompt. */
void messages_read_prompt(query *q, const fields *f, const service *s);
