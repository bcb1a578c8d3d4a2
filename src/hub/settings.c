#include "hub/settings.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"

enum { DEFAULT_STALL_SECONDS = 30, MAX_STALL_SECONDS = 86400 };

/* The first variable that is set and not empty. `otherwise` may be NULL. */
static const char *variable(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    if ((!value || !*value) && otherwise) value = getenv(otherwise);
    return value && *value ? value : NULL;
}

static bool is_true(const char *value) {
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0 || strcasecmp(value, "yes") == 0 ||
                     strcasecmp(value, "on") == 0);
}

/* Appends a path with its leading ~ expanded. */
static void append_path(buf *out, const char *path) {
    if (path[0] == '~' && (path[1] == '/' || !path[1])) {
        const char *home = variable("HOME", NULL);
        const struct passwd *user = home ? NULL : getpwuid(getuid());
        buf_puts(out, home ? home : user ? user->pw_dir : ".");
        path++;
    }
    buf_puts(out, path);
}

/* Appends `path` if it is set, and otherwise HF_HOME/name. */
static void append_path_or_default(buf *out, const char *path, const char *name) {
    const char *home = variable("HF_HOME", NULL), *caches = variable("XDG_CACHE_HOME", NULL);
    append_path(out, path ? path : home ? home : caches ? caches : "~/.cache");
    if (!path) buf_printf(out, "%s/%s", home ? "" : "/huggingface", name);
}

/* Moves `text`, less any of `trim` at its end, into a field. */
static pl_status store(buf *text, const char *trim, const char *what, char *field, size_t size, pl_error *error) {
    while (text->length && strchr(trim, text->data[text->length - 1])) buf_truncate(text, text->length - 1);
    bool failed = text->failed, fits = (size_t)snprintf(field, size, "%s", buf_text(text)) < size;
    buf_free(text);
    if (failed) return error_no_memory(error);
    return fits ? PL_OK : error_set(error, PL_ERR_INVALID, "%s is longer than %zu bytes", what, size - 1);
}

static pl_status read_token(hub *h, pl_error *error) {
    const char *given = h->options.token ? h->options.token : variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    buf token = {0}, path = {0};
    append_path_or_default(&path, variable("HF_TOKEN_PATH", NULL), "token");
    if (given)
        buf_puts(&token, given);
    else if (file_read_all(buf_text(&path), sizeof h->token, &token, NULL) != PL_OK)
        buf_free(&token);
    const char *source = variable("HF_TOKEN", NULL) ? "HF_TOKEN" : given ? "HUGGING_FACE_HUB_TOKEN" : buf_text(&path);
    snprintf(h->token_source, sizeof h->token_source, "%s", h->options.token ? "--hf-token" : source);
    buf_free(&path);
    buf_drop_front(&token, strspn(buf_text(&token), " \t\r\n"));
    TRY(store(&token, " \t\r\n", "the Hugging Face token", h->token, sizeof h->token, error));
    if (strpbrk(h->token, "\r\n")) return error_set(error, PL_ERR_INVALID, "the Hugging Face token has several lines");
    return PL_OK;
}

pl_status hub_read_settings(hub *h, pl_error *error) {
    h->offline = h->options.offline || is_true(variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"));
    h->ca_file = variable("CURL_CA_BUNDLE", "SSL_CERT_FILE");
    if (!h->ca_file) h->ca_file = variable("REQUESTS_CA_BUNDLE", NULL);
    h->ca_folder = variable("SSL_CERT_DIR", NULL);
    const char *timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT", NULL), *endpoint = variable("HF_ENDPOINT", NULL);
    long seconds = timeout ? strtol(timeout, NULL, 10) : 0;
    h->stall_seconds = seconds > 0 ? MIN(seconds, MAX_STALL_SECONDS) : DEFAULT_STALL_SECONDS;

    if (endpoint && strncmp(endpoint, "https://", 8) != 0 && strncmp(endpoint, "http://", 7) != 0)
        return error_set(error, PL_ERR_INVALID, "HF_ENDPOINT must start with https:// or http://, but is %s", endpoint);
    buf text = {0};
    buf_puts(&text, endpoint ? endpoint : "https://huggingface.co");
    TRY(store(&text, "/", "HF_ENDPOINT", h->endpoint, sizeof h->endpoint, error));
    append_path_or_default(&text, variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub");
    TRY(store(&text, "/", "the path of the Hugging Face cache", h->cache, sizeof h->cache, error));
    return read_token(h, error);
}
