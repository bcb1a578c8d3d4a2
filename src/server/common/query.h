/* A query is a request to generate, in a form that is the same for every dialect: prompts, options and what the reply
 * should show. A worker reads it from the body. */
#pragma once

#include "server/common/fields.h"
#include "server/common/service.h"

/* Agents send some things with every request that the server cannot honour: tools that only a provider can run, and
 * Lark grammars. Refusing them would shut those agents out, so the reply carries a warning instead. */
enum { WARN_PROVIDERS_TOOL = 1, WARN_LARK = 2 };

/* One prompt: a chat as JSON, a text, or token ids. query_prompt_decode gives a prompt of ids its text as well. */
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
    bool stream, include_usage, echo, return_tokens, return_origins;
    unsigned warnings;               /* WARN_ flags */
    char rule_field[MAX_FIELD_PATH]; /* where the content's rule was given; empty without one of the request's own */

    json_t *notes; /* whatever else an endpoint keeps of the request, to write its reply; may be NULL */

    pl_string *stops, *breakers;
    pl_logit_bias *biases;
    pl_token *stop_tokens;
    buf rule, prediction;
    json_t *kept; /* the strings in use, so that the rest of the body can be freed */
} query;

/* The seeds that the server picks fit a double, so that a JavaScript client can send one back. */
enum { SEED_SPARE_BITS = 64 - 53 };

enum { QUERY_MAX_TOP_LOGPROBS = 100 };

/* Starts a zeroed query with the fields that every dialect shares: sampling, stops, limits, schemas and the cache's. */
void query_read_common(query *q, const fields *f, const service *s);

/* The fields of the table of options that every route takes, over the values already in q->options. */
void query_read_options(query *q, const fields *f, const service *s);

/* Reads the query's rule: the schema, grammar, regular expression or list of choices that the content must follow. */
void query_read_rule(query *q, const fields *f);

/* When the library refuses a rule, it names its own option. This adds the name of the field that the client used. */
void query_name_rule(const query *q, refusal *r);

/* The text of a JSON string, which then lives as long as the query. */
pl_string query_keep_text(query *q, json_t *string, refusal *r);

void query_free(query *q);

/* ---- Prompts ---- */

/* Reads the field `prompt`, which holds text, ids, ids mixed with text, or a list of those. */
void query_read_prompts(query *q, const fields *f, const service *s);

/* Makes room for the prompts. False after any refusal. */
bool query_make_prompts(query *q, size_t count, const service *s, refusal *r);

/* Appends the ids of an array to the prompt, and those of any text among them. */
void query_prompt_add_tokens(query_prompt *prompt, const json_t *array, const char *field, const service *s,
                             refusal *r);

/* Gives a prompt of ids its text, to be shown. */
void query_prompt_decode(query_prompt *prompt, const service *s, refusal *r);

void query_prompt_free(query_prompt *prompt);
