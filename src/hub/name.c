/* Parses a model's name or address. */
#include "hub/name.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/mem.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

bool hub_name_is_safe_path(const char *name) {
    if (!name || strlen(name) > MAX_FILE_NAME) return false;
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\\') return false;
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length) return false;
        part += length;
        if (!*part) return true;
    }
}

/* Moves past `start`, if the text begins with it. */
static bool skip(const char **text, const char *start) {
    bool found = strncasecmp(*text, start, strlen(start)) == 0;
    if (found) *text += strlen(start);
    return found;
}

/* What follows the hub's host, or NULL if the text does not start with it. */
static const char *after_host(const char *text) {
    const char *mirror = getenv("HF_ENDPOINT"), *at = text;
    if (mirror && *mirror && skip(&at, mirror) && (at[-1] == '/' || skip(&at, "/"))) return at;
    if (skip(&text, "hf:") || skip(&text, "huggingface:")) {
        skip(&text, "//");
        return text;
    }
    if (!skip(&text, "https://")) skip(&text, "http://");
    skip(&text, "www.");
    return skip(&text, "huggingface.co/") || skip(&text, "hf.co/") ? text : NULL;
}

bool hub_name_has_host(const char *text) {
    return after_host(text) != NULL;
}

bool hub_name_is_gguf(const char *file) {
    const char *extension = strrchr(file, '.');
    return extension && strcasecmp(extension, ".gguf") == 0;
}

/* The length of the owner, repository or quant at the start of `text`; 0 if there is none. */
static size_t name_part(const char *text) {
    return *text == '.' || *text == '-' ? 0 : strspn(text, NAME_CHARACTERS);
}

/* Moves the next `length` bytes into a field, undoing an address's escapes. They will become part of a path. */
static bool take(const char **text, size_t length, char *field, size_t size) {
    if (!length || length > 3 * size) return false;
    int plain_length;
    char *plain = curl_easy_unescape(NULL, *text, (int)length, &plain_length);
    bool valid = plain && snprintf(field, size, "%s", plain) == plain_length && (size_t)plain_length < size &&
                 hub_name_is_safe_path(field);
    curl_free(plain);
    *text += length;
    return valid;
}

static bool take_repo(const char **text, hub_name *out) {
    size_t owner = name_part(*text), repo = owner && (*text)[owner] == '/' ? name_part(*text + owner + 1) : 0;
    if (!repo || !take(text, owner + 1 + repo, out->repo, sizeof out->repo)) return false;
    char *extension = strrchr(out->repo, '.');
    if (extension && strcmp(extension, ".git") == 0) *extension = '\0';
    return !strstr(out->repo, "--") && !strstr(out->repo, "..");
}

/* Moves past `separator` and a GGUF's path, which runs to a revision or the end, if the text begins with those. */
static bool take_gguf(const char **text, const char *separator, hub_name *out) {
    const char *at = *text;
    char path[MAX_FILE_NAME];
    if (*out->file || !skip(&at, separator) || !take(&at, strcspn(at, "@"), path, sizeof path)) return false;
    if (!hub_name_is_gguf(path)) return false;
    snprintf(out->file, sizeof out->file, "%s", path);
    *text = at;
    return true;
}

/* :QUANT or :FILE, and @REVISION, in either order. */
static bool take_suffixes(const char **text, hub_name *out) {
    for (;;) {
        bool valid;
        if (!*out->quant && take_gguf(text, ":", out)) continue;
        if (!*out->quant && !*out->file && skip(text, ":"))
            valid = take(text, name_part(*text), out->quant, sizeof out->quant);
        else if (!*out->revision && skip(text, "@"))
            valid = take(text, strcspn(*text, ":?# "), out->revision, sizeof out->revision);
        else
            return true;
        if (!valid) return false;
    }
}

/* A GGUF file stands for itself, and any other file for the model in its folder. */
static bool take_path(const char **text, size_t length, bool is_folder, hub_name *out) {
    while (length && (*text)[length - 1] == '/') length--;
    if (!length) return true;
    char path[MAX_FILE_NAME];
    if (!take(text, length, path, sizeof path)) return false;
    const char *slash = strrchr(path, '/');
    if (hub_name_is_gguf(path))
        snprintf(out->file, sizeof out->file, "%s", path);
    else if (is_folder || slash)
        snprintf(out->folder, sizeof out->folder, "%.*s/", (int)(is_folder ? strlen(path) : (size_t)(slash - path)),
                 path);
    return true;
}

/* What follows owner/repo in an address: /VIEW/REVISION/PATH, a tab of the repository's page, or a query. */
static bool take_page(const char *text, hub_name *out) {
    if (*text && !strchr("/?#", *text)) return false;
    bool is_folder = skip(&text, "/tree/") || skip(&text, "/commit/") || skip(&text, "/commits/");
    if (is_folder || skip(&text, "/blob/") || skip(&text, "/resolve/") || skip(&text, "/raw/")) {
        size_t start = strncmp(text, "refs/pr/", 8) == 0 ? 8 : 0;
        if (!take(&text, start + strcspn(text + start, "/?#"), out->revision, sizeof out->revision)) return false;
        if (skip(&text, "/") && !take_path(&text, strcspn(text, "?#"), is_folder, out)) return false;
    } else if (skip(&text, "/") && !skip(&text, "discussions")) {
        if (!take_path(&text, strcspn(text, "?#"), false, out)) return false;
    }
    /* The page's side panel for one file. */
    const char *shown = strstr(text, "show_file_info=");
    return !shown || !skip(&shown, "show_file_info=") || take_path(&shown, strcspn(shown, "&#"), false, out);
}

bool hub_name_parse(const char *text, hub_name *out) {
    *out = (hub_name){0};
    const char *page = after_host(text), *at = page ? page : text;
    if (page && (skip(&at, "datasets/") || skip(&at, "spaces/") || skip(&at, "collections/"))) return false;
    if (page) skip(&at, "models/");
    if (!take_repo(&at, out)) return false;
    if (!page) take_gguf(&at, "/", out);
    if (!take_suffixes(&at, out)) return false;
    if (page ? !take_page(at, out) : *at && strcmp(at, "/") != 0) return false;
    if (strcmp(out->quant, "latest") == 0) *out->quant = '\0';
    if (!*out->revision) snprintf(out->revision, sizeof out->revision, "main");
    return true;
}
