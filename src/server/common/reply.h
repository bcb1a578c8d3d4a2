/* A query that is being answered. It holds one engine request for each choice, collects their events, and has an
 * endpoint put them into words. One thread has it at a time: a worker creates it, and the event loop advances it. */
#pragma once

#include "base/json_node.h"
#include "server/common/blocks.h"
#include "server/common/metrics.h"
#include "server/common/query.h"
#include "server/http/access.h"

typedef struct reply reply;

enum { CHOICE_LISTS = 4 };

typedef struct {
    pl_request *request;
    size_t index;
    const query_prompt *prompt;
    uint64_t seed;

    /* What has not been sent yet. A stream empties these after each write_delta. */
    buf text, reasoning;
    buf origins;             /* a printed list (see node.h) */
    buf lists[CHOICE_LISTS]; /* printed lists that the endpoint's note_token adds to, the first one for every token */

    block_list blocks; /* the whole reply so far */

    uint32_t generated, reasoning_tokens;
    int64_t last_token_us;
    bool opened;          /* write_delta has been called for it */
    const pl_event *done; /* NULL while it runs */

    void *state; /* the endpoint's own: choice_state_size bytes that start as zeros */
} reply_choice;

static inline bool reply_choice_has_news(const reply_choice *c) {
    return c->text.length || c->reasoning.length || c->origins.length || c->lists[0].length;
}

/* A route that generates: how it reads its request, and how it words and frames its reply. */
typedef struct {
    const char *id_prefix;
    size_t choice_state_size;

    /* Reads the route's own fields. The query already holds those that all routes share, and this may change them. */
    void (*read)(query *q, const fields *f, const service *s);

    /* Sees each token, a prompt's too if its logprobs were asked for. May be NULL. */
    void (*note_token)(const reply *r, reply_choice *c, const pl_event *event);

    /* The reply that is not a stream, or NULL if memory ran out. It may take the choices' texts and lists. */
    json_t *(*whole)(const reply *r);

    /* A stream is exactly the bytes that these append, framing included. Any of them may append nothing. Those that are
     * not about one choice are given the first. */
    const char *stream_type;                                         /* its Content-Type */
    void (*write_start)(const reply *r, reply_choice *c, buf *out);  /* before any token; may be NULL */
    void (*write_delta)(const reply *r, reply_choice *c, buf *out);  /* after each event of the engine */
    void (*write_finish)(const reply *r, reply_choice *c, buf *out); /* r->running is 0 for the last choice to end */
    void (*write_failure)(const reply *r, reply_choice *c, const refusal *why, buf *out); /* ends the stream early */
    void (*write_keep_alive)(const reply *r, reply_choice *c, buf *out); /* after a silence; may be NULL */
} endpoint;

struct reply {
    const endpoint *endpoint;
    const service *service;
    query query;
    buf salt; /* backs the query's cache_salt for a caller with a key */
    char id[48];
    int64_t created; /* Unix time */
    reply_choice *choices;
    size_t choice_count, running;
    size_t next_choice; /* the one to read first next time, so that all advance even if the client reads slowly */
    bool has_more;      /* the last reply_advance left events for the next */

    size_t body_bytes; /* stands for the strings that the query keeps */
    budget_share memory;
};

typedef struct {
    int64_t t_entry_us;
    size_t body_bytes;
    bool has_key;
    key_digest key;
} caller;

/* Reads the request and submits it. Takes over `body`, and frees it first. NULL with a refusal. */
reply *reply_create(const endpoint *e, json_t *body, const caller *from, const service *s, refusal *why);

/* Cancels what still runs. NULL is allowed. */
void reply_destroy(reply *r);

/* The choices still end with their statistics. */
void reply_cancel(reply *r);

/* Takes the engine's new events. For a stream it appends chunks to `out`, and stops early once that holds `room` bytes;
 * with a NULL `out` the events are only counted. A choice that fails is put in `why`. One call formats
 * about a millisecond's worth, and sets `has_more` if it stopped for that. */
void reply_advance(reply *r, metrics *m, buf *out, size_t room, refusal *why);

/* Counts what the reply holds by now, and its `unsent` bytes, against the server's budget, and refuses if that is too
 * much. */
void reply_charge(reply *r, size_t unsent, refusal *why);

/* Appends a reply that is not a stream, once no choice runs, and frees what it was made from. A worker may do this. */
void reply_write_whole(reply *r, buf *out);

/* Appends what opens a stream, and what keeps a silent one alive. Either may be nothing. */
void reply_write_start(reply *r, buf *out);
void reply_write_keep_alive(reply *r, buf *out);

/* Appends the event that ends a stream early. */
void reply_write_failure(reply *r, const refusal *why, buf *out);

/* The counts have jansson's type, so that they can be passed to json_pack as they are. */
typedef struct {
    json_int_t prompt, cached, generated, reasoning;
    bool has_prediction;
    json_int_t prediction_accepted, prediction_rejected;
} token_totals;

/* Sums over all choices. None may still run. */
token_totals reply_totals(const reply *r);

/* A finished choice's `stats` object. */
json_t *reply_stats(const reply_choice *c);

/* Adds the members that Paceline gives in every dialect: `timings`, `stats`, and `warning` if there is one. It takes
 * over `object` and returns it, as the functions of node.h do. */
json_t *reply_add_stats(json_t *object, const reply *r, const reply_choice *c);
