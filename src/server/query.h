/* The one request to generate that every dialect is read into. Built on a worker. */
#pragma once

#include "server/fields.h"
#include "server/service.h"

/* One of the three is set. */
typedef struct {
    buf chat;
    pl_string text;
    pl_token *tokens;
    size_t token_count;

    char *decoded; /* backs `text` after query_prompt_decode */
} query_prompt;

typedef struct {
    pl_request_options options; /* all but the prompt; it points into what follows */
    query_prompt *prompts;
    size_t prompt_count;
    uint32_t n; /* choices for each prompt */
    bool stream, include_usage, echo, return_tokens;

    pl_string *stops;
    pl_logit_bias *biases;
    json_t *kept; /* the strings in use, so that the rest of the body can be freed */
} query;

/* The seeds that the server picks fit a double, so that a JavaScript client can send one back. */
enum { SEED_SPARE_BITS = 64 - 53 };

enum { QUERY_MAX_TOP_LOGPROBS = 100 };

/* Starts a zeroed query with the fields that every dialect shares: sampling, stops, limits and the cache's. */
void query_read_common(query *q, const fields *f, const service *s);

/* `prompt`: text, ids, ids mixed with text, or a list of those. */
void query_read_prompts(query *q, const fields *f, const service *s);

/* Makes `messages` and its companions the only prompt. */
void query_read_chat(query *q, const fields *f, const service *s);

/* Fills an empty buffer with the `chat` of pl_request_options. `tools` may be NULL. */
void query_write_chat(const fields *f, const json_t *tools, const service *s, buf *out);

/* Appends the ids of an array to the prompt, and those of any text among them. */
void query_prompt_add_tokens(query_prompt *prompt, const json_t *array, const char *field, const service *s,
                             refusal *r);

/* Gives a prompt of ids its text, to be shown. */
void query_prompt_decode(query_prompt *prompt, const service *s, refusal *r);

void query_prompt_free(query_prompt *prompt);
void query_free(query *q);
