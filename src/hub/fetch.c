#include "hub/fetch.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/mem.h"

enum {
    MAX_TRIES = 5,       /* in a row that bring nothing new */
    MAX_FIRST_TRIES = 2, /* while the hub has not answered at all */
    FIRST_PAUSE_MS = 100,
    MAX_WAIT_SECONDS = 900, /* the hub counts requests over five minutes */
    CONNECT_SECONDS = 10,
    MAX_JSON_BYTES = 64 << 20,
};

/* One try. */
typedef struct {
    hub *hub;
    fetch_receiver *receiver;
    pl_error *error;
    pl_status taken; /* the receiver's last word */
    long code;       /* 0 if no reply came */
    bool in_body, has_enough;
    bool hash_is_linked, size_is_linked; /* the hub gave them for the file that it redirects to */
    long reset_seconds;                  /* until a rate limit that is used up starts afresh; -1 if none is */
    char reason[200];                    /* the server's own words for a refusal */
    char curl_message[CURL_ERROR_SIZE];
} transfer;

/* The value of a header's line, or NULL if it is another header. */
static const char *value_of(const char *line, const char *name) {
    size_t length = strlen(name);
    if (strncasecmp(line, name, length) != 0 || line[length] != ':') return NULL;
    return line + length + 1 + strspn(line + length + 1, " \t");
}

/* The header lists limits as "api";r=0;t=55, with the requests that remain and the seconds until the count resets. */
static void read_rate_limit(transfer *t, char *limits) {
    for (char *limit; (limit = strsep(&limits, ","));) {
        long remaining = 0, seconds = -1;
        for (char *part; (part = strsep(&limit, ";"));) {
            part += strspn(part, " ");
            const char *equals = strchr(part, '=');
            if (equals && *part == 'r') remaining = strtol(equals + 1, NULL, 10);
            if (equals && *part == 't') seconds = strtol(equals + 1, NULL, 10);
        }
        if (remaining == 0) t->reset_seconds = MAX(t->reset_seconds, seconds);
    }
}

/* After a redirect, the plain headers describe a copy on the content network, so the hub's linked ones win. */
static void read_file_header(transfer *t, const char *line) {
    file_headers *out = &t->receiver->headers;
    const char *commit = value_of(line, "x-repo-commit");
    const char *linked_hash = value_of(line, "x-linked-etag"), *linked_size = value_of(line, "x-linked-size");
    t->hash_is_linked |= linked_hash != NULL;
    t->size_is_linked |= linked_size != NULL;
    const char *hash = t->hash_is_linked ? linked_hash : value_of(line, "etag");
    const char *size = t->size_is_linked ? linked_size : value_of(line, "content-length");
    if (commit && !*out->commit) snprintf(out->commit, sizeof out->commit, "%.70s", commit);
    if (size) out->size = strtoll(size, NULL, 10);
    if (!hash) return;
    hash += strspn(hash, "W/\"");
    snprintf(out->hash, sizeof out->hash, "%.*s", (int)strcspn(hash, "\""), hash);
}

static size_t on_header(char *bytes, size_t size, size_t count, void *user) {
    transfer *t = user;
    char line[2048];
    snprintf(line, sizeof line, "%.*s", (int)MIN(size * count, sizeof line), bytes);
    line[strcspn(line, "\r\n")] = '\0';
    const char *reason = value_of(line, "x-error-message");
    if (reason) snprintf(t->reason, sizeof t->reason, "%.190s", reason);
    if (strncmp(line, "HTTP/", 5) == 0) t->reset_seconds = -1;
    if (value_of(line, "ratelimit")) read_rate_limit(t, line);
    read_file_header(t, line);
    /* Only the query is kept: a mirror passes on links to the real hub, and the token must not follow them. */
    char *next = strncasecmp(line, "link:", 5) == 0 ? strstr(line, "rel=\"next\"") : NULL;
    if (next) *next = '\0';
    char *link = next ? strrchr(line, '<') : NULL, *query = link ? strchr(link, '?') : NULL;
    if (query) snprintf(t->receiver->next_page, sizeof t->receiver->next_page, "%.*s", (int)strcspn(query, ">"), query);
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *user) {
    transfer *t = user;
    fetch_receiver *receiver = t->receiver;
    size_t length = size * count;
    curl_easy_getinfo(t->hub->curl, CURLINFO_RESPONSE_CODE, &t->code);
    if (t->code != 200 && t->code != 206) {
        if (!*t->reason && length && bytes[0] != '<')
            snprintf(t->reason, sizeof t->reason, "%.*s", (int)MIN(length, sizeof t->reason), bytes);
        return 0;
    }
    if (!t->in_body && t->code == 200) receiver->held = 0;
    t->in_body = true;
    t->has_enough = receiver->stops_at_end && length > receiver->end - receiver->held;
    if (t->has_enough) length = receiver->end - receiver->held;
    t->taken = receiver->take(receiver->user, receiver->held, bytes, length, t->error);
    if (t->taken != PL_OK) return 0;
    receiver->held += length;
    return length;
}

static pl_status open_handle(hub *h, pl_error *error) {
    if (h->curl) return PL_OK;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) return error_set(error, PL_ERR_IO, "cannot start libcurl");
    h->curl = curl_easy_init();
    if (!h->curl) {
        curl_global_cleanup();
        return error_no_memory(error);
    }
    curl_easy_setopt(h->curl, CURLOPT_USERAGENT, "paceline/" PACELINE_VERSION);
    curl_easy_setopt(h->curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(h->curl, CURLOPT_MAXREDIRS, 10L);
    bool secure = strncmp(h->endpoint, "https", 5) == 0;
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(h->curl, CURLOPT_REDIR_PROTOCOLS_STR, secure ? "https" : "http,https");
#else
    curl_easy_setopt(h->curl, CURLOPT_REDIR_PROTOCOLS, (long)(CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP)));
#endif
    curl_easy_setopt(h->curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(h->curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(h->curl, CURLOPT_LOW_SPEED_TIME, h->stall_seconds);
    curl_easy_setopt(h->curl, CURLOPT_BUFFERSIZE, 512L * 1024);
    curl_easy_setopt(h->curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(h->curl, CURLOPT_WRITEFUNCTION, on_body);
    if (h->ca_file) curl_easy_setopt(h->curl, CURLOPT_CAINFO, h->ca_file);
    if (h->ca_folder) curl_easy_setopt(h->curl, CURLOPT_CAPATH, h->ca_folder);
    curl_easy_setopt(h->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    return PL_OK;
}

void fetch_close(hub *h) {
    if (!h->curl) return;
    curl_easy_cleanup(h->curl);
    curl_global_cleanup();
    h->curl = NULL;
}

static bool sends_token(const hub *h) {
    return *h->token && !h->token_rejected;
}

static CURLcode perform(transfer *t, const char *url) {
    CURL *curl = t->hub->curl;
    char range[48];
    fetch_receiver *receiver = t->receiver;
    if (receiver->end)
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, receiver->held, receiver->end - 1);
    else
        snprintf(range, sizeof range, "%" PRIu64 "-", receiver->held);
    *receiver->next_page = '\0';
    receiver->headers = (file_headers){.size = -1};
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, receiver->take ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_RANGE, receiver->held || receiver->end ? range : NULL);
    /* libcurl drops credentials when a redirect leads to another host, port or scheme. */
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, sends_token(t->hub) ? t->hub->token : NULL);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, t->curl_message);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &t->code);
    t->hub->last_code = t->code;
    return result;
}

static bool succeeded(const transfer *t, CURLcode result) {
    if (!t->receiver->take && t->hash_is_linked && t->size_is_linked) return true;
    return t->has_enough || (result == CURLE_OK && (t->code == 200 || t->code == 206));
}

static void explain_refusal(const transfer *t, pl_error *error) {
    const hub *h = t->hub;
    bool denied = t->code == 401 || t->code == 403;
    char remedy[400] = "";
    if (t->code == 404)
        snprintf(remedy, sizeof remedy, "; check the name");
    else if (denied && h->token_rejected)
        snprintf(remedy, sizeof remedy, "; it rejects the token from %s: renew that, and check the name",
                 h->token_source);
    else if (denied && *h->token)
        snprintf(remedy, sizeof remedy, "; check the name, and that the token from %s has access to it",
                 h->token_source);
    else if (denied)
        snprintf(remedy, sizeof remedy, "; check the name, or set HF_TOKEN if the model is private or gated");
    else if (t->code == 429 && !sends_token(h))
        snprintf(remedy, sizeof remedy, "; its rate limit is higher with HF_TOKEN");
    error_write(error, PL_ERR_IO, "the hub answered %ld%s%s%s%s", t->code, *t->reason ? " (" : "", t->reason,
                *t->reason ? ")" : "", remedy);
}

/* Describes an attempt that failed, and returns whether another attempt might succeed. */
static bool explain(const transfer *t, CURLcode result, pl_error *error) {
    if (t->code >= 400) {
        explain_refusal(t, error);
        return t->code == 408 || t->code == 429 || t->code >= 500;
    }
    bool untrusted = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    const char *cause = *t->curl_message ? t->curl_message : result ? curl_easy_strerror(result) : "an empty reply";
    error_write(error, PL_ERR_IO, "%s %s: %s%s", t->code ? "the transfer broke off from" : "cannot reach",
                t->hub->endpoint, cause, untrusted ? "; set CURL_CA_BUNDLE to your certificate authority's file" : "");
    return !untrusted && result != CURLE_UNSUPPORTED_PROTOCOL && result != CURLE_TOO_MANY_REDIRECTS;
}

/* Waits for as long as the hub asks, or else for longer after each failure. Fails if it asks for too much. */
static pl_status pause_before_retry(const transfer *t, unsigned failures, pl_error *error) {
    curl_off_t asked = 0;
    curl_easy_getinfo(t->hub->curl, CURLINFO_RETRY_AFTER, &asked);
    if (t->code == 429) asked = MAX(asked, t->reset_seconds);
    if (asked > MAX_WAIT_SECONDS) {
        error_prefix(error, "try again in %lld minutes", (long long)asked / 60 + (asked % 60 != 0));
        return PL_ERR_IO;
    }
    long ms = FIRST_PAUSE_MS;
    while (failures-- > 1) ms *= 3;
    if (asked > 0) {
        notice_send(&t->hub->options.notices, "the hub %s; waiting %ld s, as it asks",
                    t->code == 429 ? "limits the rate of requests" : "is busy", (long)asked);
        ms = ((long)asked + 1) * 1000; /* its figure is rounded down */
    }
    nanosleep(&(struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000}, NULL);
    return PL_OK;
}

static pl_status fetch_with_retries(hub *h, const char *url, fetch_receiver *receiver, pl_error *error) {
    bool answered = h->curl != NULL;
    TRY(open_handle(h, error));
    uint64_t most_held = receiver->held;
    for (unsigned failures = 1;; failures++) {
        transfer t = {.hub = h, .receiver = receiver, .error = error, .reset_seconds = -1};
        CURLcode result = perform(&t, url);
        TRY(t.taken);
        if (succeeded(&t, result)) return PL_OK;
        answered |= t.code != 0;
        if (receiver->held > most_held) {
            most_held = receiver->held;
            failures = 1;
        }
        if (!explain(&t, result, error) || failures >= (answered ? MAX_TRIES : MAX_FIRST_TRIES)) {
            h->unreachable = t.code == 0;
            return PL_ERR_IO;
        }
        TRY(pause_before_retry(&t, failures, error));
    }
}

/* The hub answers 401 to a token that has expired or was revoked, even for a model that needs none. */
static pl_status fetch_url(hub *h, const char *url, fetch_receiver *receiver, pl_error *error) {
    pl_status status = fetch_with_retries(h, url, receiver, error);
    if (status == PL_OK || h->last_code != 401 || !sends_token(h)) return status;
    h->token_rejected = true;
    TRY(fetch_with_retries(h, url, receiver, error));
    notice_send(&h->options.notices, "the hub rejects the token from %s, so renew or remove it; going on without it",
                h->token_source);
    return PL_OK;
}

pl_status fetch_bytes(hub *h, const char *path, fetch_receiver *receiver, pl_error *error) {
    buf url = {0};
    buf_printf(&url, "%s%s", h->endpoint, path);
    pl_status status = url.failed ? error_no_memory(error) : fetch_url(h, url.data, receiver, error);
    buf_free(&url);
    return status;
}

static pl_status take_text(void *user, uint64_t offset, const char *bytes, size_t length, pl_error *error) {
    buf *text = user;
    if (offset > MAX_JSON_BYTES) return error_set(error, PL_ERR_FORMAT, "the hub's reply is too large");
    buf_truncate(text, offset);
    buf_append(text, bytes, length);
    return text->failed ? error_no_memory(error) : PL_OK;
}

pl_status fetch_json(hub *h, const char *path, json_t **out, buf *next_page, pl_error *error) {
    buf text = {0};
    fetch_receiver receiver = {.take = take_text, .user = &text};
    pl_status status = fetch_bytes(h, path, &receiver, error);
    if (status == PL_OK && json_read_text(buf_text(&text), text.length, JSON_DEFAULT_MAX_DEPTH, out, NULL) != PL_OK)
        status = error_set(error, PL_ERR_FORMAT, "%s did not answer with JSON; is a proxy or a login page in the way?",
                           h->endpoint);
    if (next_page) buf_puts(next_page, receiver.next_page);
    buf_free(&text);
    return status;
}

void fetch_escape(buf *url, const char *text, const char *kept) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        buf_printf(url, *c < 0x80 && (isalnum(*c) || strchr("-._~", *c) || strchr(kept, *c)) ? "%c" : "%%%02X", *c);
}
