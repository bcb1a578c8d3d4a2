/* A query being answered: one engine request for each choice, and a dialect that puts their events into words.
 * One thread has it at a time: a worker creates it, and the event loop advances it. */
#pragma once

#include "server/common/blocks.h"
#include "server/common/metrics.h"
#include "server/common/query.h"
#include "server/http/access.h"

typedef struct reply reply;

enum { CHOICE_COLUMNS = 4 };

typedef struct {
    pl_request *request;
    size_t index;
    const query_prompt *prompt;
    uint64_t seed;

    /* What has not been sent. Columns are comma-separated JSON lists that the dialect adds to token by token, so that
     * a long reply is never formatted all at once. */
    buf text, reasoning, origins, columns[CHOICE_COLUMNS];

    block_list blocks; /* all of the reply */

    uint32_t generated, reasoning_tokens, events_written;
    int64_t last_token_us;
    bool opened;          /* a chunk of it has been streamed */
    const pl_event *done; /* NULL while it runs */

    struct {
        size_t prompt_bytes, characters;
    } position; /* of the next token, for a dialect that reports offsets */
} reply_choice;

/* Starts a column's next item, and returns the column. */
static inline buf *column_next_item(buf *column) {
    if (column->length) buf_putc(column, ',');
    return column;
}

static inline bool reply_choice_has_news(const reply_choice *c) {
    return c->text.length || c->reasoning.length || c->origins.length || c->columns[0].length;
}

/* A route's way of speaking. Each write_ function that streams appends whole events. Those marked may be NULL. */
typedef struct {
    const char *id_prefix;
    void (*read)(query *q, const fields *f, const service *s);
    void (*note_token)(const reply *r, reply_choice *c, const pl_event *event); /* optional */
    /* Optional: starts a stream, and then keeps it alive until the first token, for clients that overlook comments. */
    void (*write_opening)(const reply *r, reply_choice *c, buf *out);
    void (*write_delta)(const reply *r, reply_choice *c, buf *out);  /* after each event, which may bring nothing */
    void (*write_finish)(const reply *r, reply_choice *c, buf *out); /* r->running is 0 for the last choice */
    void (*write_failure)(const reply *r, reply_choice *c, const refusal *why, buf *out); /* optional */
    void (*write_whole)(const reply *r, buf *out);
} dialect;

struct reply {
    const dialect *dialect;
    const service *service;
    query query;
    buf salt; /* backs the query's cache_salt for a caller with a key */
    char id[48];
    int64_t created; /* Unix time */
    reply_choice *choices;
    size_t choice_count, running;
    size_t turn;   /* the choice to read first, so that a slow reader starves none */
    bool has_more; /* the last reply_advance left events for the next */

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
reply *reply_create(const dialect *d, json_t *body, const caller *from, const service *s, refusal *why);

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

/* Appends what a stream says while it waits for its first token. False if there is no such thing, or it is too late. */
bool reply_write_opening(reply *r, buf *out);

/* Appends the event that ends a stream early. */
void reply_write_failure(reply *r, const refusal *why, buf *out);

typedef struct {
    uint64_t prompt, cached, generated, reasoning;
    bool has_prediction;
    uint64_t prediction_accepted, prediction_rejected;
} token_totals;

/* Over all choices, once none runs. */
token_totals reply_totals(const reply *r);
