/* Reads a request's line and headers from a copy of its first bytes. evhttp shows a request only once all of its body
 * is in memory, which is too late to refuse a client that has no key. evhttp still parses the request itself, and a
 * request that is accepted is answered from evhttp's result. */
#pragma once

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <stdbool.h>

typedef struct {
    struct evbuffer *unparsed;
    char *method;           /* NULL until the first line has come */
    struct evhttp_uri *uri; /* may be NULL */
    struct evkeyvalq headers;
    struct evkeyvalq reply_headers; /* for a refusal that is sent before the body has come */
    bool complete, out_of_memory;
} http_head;

void http_head_init(http_head *h);

/* Leaves the head ready for the next request. */
void http_head_clear(http_head *h);

/* Reads the last `added` bytes of `input` without removing them, unless the head is complete. */
void http_head_feed(http_head *h, struct evbuffer *input, size_t added);

/* Whether the head is complete and announces a body. */
bool http_head_has_body(const http_head *h);
