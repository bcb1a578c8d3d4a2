#include "server/http/head.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/mem.h"

void http_head_init(http_head *h) {
    *h = (http_head){0};
    TAILQ_INIT(&h->headers);
    TAILQ_INIT(&h->reply_headers);
}

void http_head_clear(http_head *h) {
    if (h->unparsed) evbuffer_free(h->unparsed);
    if (h->uri) evhttp_uri_free(h->uri);
    mem_free(h->method);
    evhttp_clear_headers(&h->headers);
    evhttp_clear_headers(&h->reply_headers);
    http_head_init(h);
}

static void read_request_line(http_head *h, char *line) {
    h->method = mem_strdup(strsep(&line, " "));
    h->out_of_memory |= !h->method;
    if (line) h->uri = evhttp_uri_parse_with_flags(strsep(&line, " "), EVHTTP_URI_NONCONFORMANT);
}

static void read_header(http_head *h, char *line) {
    const char *name = strsep(&line, ":");
    if (!line) return;
    line += strspn(line, " \t");
    for (size_t length = strlen(line); length && strchr(" \t", line[length - 1]);) line[--length] = '\0';
    evhttp_add_header(&h->headers, name, line);
}

void http_head_feed(http_head *h, struct evbuffer *input, size_t added) {
    if (h->complete || !added) return;
    if (!h->unparsed) h->unparsed = evbuffer_new();
    size_t length = evbuffer_get_length(input);
    for (size_t at = length - added; at < length && !h->out_of_memory;) {
        char piece[4096];
        size_t size = MIN(sizeof piece, length - at);
        struct evbuffer_ptr from;
        evbuffer_ptr_set(input, &from, at, EVBUFFER_PTR_SET);
        evbuffer_copyout_from(input, &from, piece, size);
        h->out_of_memory = !h->unparsed || evbuffer_add(h->unparsed, piece, size) != 0;
        at += size;
    }
    for (char *line;
         !h->complete && !h->out_of_memory && (line = evbuffer_readln(h->unparsed, NULL, EVBUFFER_EOL_CRLF));
         free(line)) {
        if (!h->method)
            read_request_line(h, line);
        else if (*line)
            read_header(h, line);
        else
            h->complete = true;
    }
}

bool http_head_has_body(const http_head *h) {
    const char *length = evhttp_find_header(&h->headers, "Content-Length");
    return h->complete &&
           (evhttp_find_header(&h->headers, "Transfer-Encoding") || (length && strcmp(length, "0") != 0));
}
