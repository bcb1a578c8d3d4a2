/* The dialects, and the pieces of JSON that they share. A `_member` or `_members` function appends ,"key":value pairs.
 */
#pragma once

#include "server/common/reply.h"

extern const dialect dialect_chat;        /* OpenAI's /v1/chat/completions */
extern const dialect dialect_completions; /* OpenAI's /v1/completions */
extern const dialect dialect_llama;       /* llama-server's /completion */
extern const dialect dialect_messages;    /* Anthropic's /v1/messages */
extern const dialect dialect_responses;   /* OpenAI's /v1/responses */

void messages_read_request(query *q, const fields *f, const service *s);
void responses_read_request(query *q, const fields *f, const service *s);

/* Only the part of a request that makes its prompt. */
void chat_read_prompt(query *q, const fields *f, const service *s);
void messages_read_prompt(query *q, const fields *f, const service *s);

/* An event that is named after its type. Its other members go between the two. */
void dialect_open_event(buf *out, const char *type);
void dialect_close_event(buf *out);

void dialect_text_member(buf *out, const char *key, pl_string text);
void dialect_name_member(buf *out, const char *key, const char *name);

/* ,"key":[column] */
void dialect_column_member(buf *out, const char *key, const buf *column);

/* Makes an object of the members appended since the length was `start`. */
void dialect_enclose(buf *out, size_t start);

/* A JSON array of byte values. */
void dialect_write_bytes(buf *out, pl_string bytes);

/* {"id", "token", "bytes", "logprob", "top_logprobs"} */
void dialect_write_logprob(buf *out, const pl_engine *engine, const pl_event *event);

/* llama-server's object of sampling settings, with the model's defaults filled in. */
void dialect_write_settings(buf *out, const pl_request_options *o, int64_t seed, const pl_engine_info *info);

void dialect_usage_members(buf *out, token_totals totals);
void dialect_stats_members(buf *out, const query *q, const pl_stats *stats); /* any warning, timings and stats */

/* Empty for an id out of range. */
pl_string dialect_token_text(const pl_engine *engine, pl_token token);

static inline pl_string dialect_text_of(const buf *b) {
    return (pl_string){buf_text(b), b->length};
}

/* What differs between OpenAI's two routes. `write_content` appends a choice's own members. */
typedef struct {
    const char *object;
    void (*write_content)(const reply *r, const reply_choice *c, buf *out);
} openai_shape;

void openai_write_delta(const openai_shape *shape, const reply *r, const reply_choice *c, buf *out);
void openai_write_finish(const openai_shape *shape, const reply *r, const reply_choice *c, buf *out);
void openai_write_whole(const openai_shape *shape, const reply *r, buf *out);
