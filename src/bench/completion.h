/* Makes the benchmark's requests to /completion, which are the same for every server, and checks that each reply did
 * the work that was asked. */
#pragma once

#include "bench/client.h"

typedef struct {
    uint32_t tokens; /* to generate, at most */
    bool exactly;    /* end tokens are banned */
    bool cache;
    double temperature; /* above 0, it samples from the whole distribution */
    uint32_t seed;
    const char *schema, *prediction; /* may be NULL */
} completion_options;

/* What the server says that it did. */
typedef struct {
    double prompt_tokens, prompt_ms; /* cached tokens left out */
    double tokens, decode_ms;        /* from the first token to the last, so tokens - 1 passes */
    double drafted, accepted;
} completion_timings;

/* `prompt` is a text or an array of ids. The request is NULL if memory ran out.
 * It is always streamed: some servers fail a whole reply over bytes that are not UTF-8, but mend them in a stream. */
http_call completion_call(json_t *prompt, const completion_options *options);

/* Reads a finished call, and fails if the reply shows that an option was not honoured. */
pl_status completion_read(const http_call *call, const completion_options *options, completion_timings *out,
                          pl_error *error);

/* When the first token reached the client. */
int64_t completion_first_token_us(const http_call *call);

/* Whether the reply opens a reasoning block and puts something in it. */
bool completion_thinks(const http_call *call);

/* Whether over a third of the text repeats earlier parts of itself, as a model that is stuck does. */
bool completion_loops(const buf *text);

/* The raw record of a finished call; NULL if memory ran out. */
json_t *completion_record(const http_call *call);

/* The figures of streams that were sent at once. */
typedef struct {
    double rate;                       /* tokens a second, in total */
    bool overlapped;                   /* false: they did not decode together, so `rate` includes their waiting */
    double first_ms[2], between_ms[2]; /* p50 and p95 */
} stream_figures;

/* False if memory ran out. */
bool completion_stream_figures(const http_call *calls, size_t count, const completion_timings *timings,
                               stream_figures *out);
