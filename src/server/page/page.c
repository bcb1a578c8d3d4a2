#include "server/page/page.h"

#include <string.h>

#include "base/mem.h"
#include "server/openai/objects.h"
#include "server/page/settings.h"

static const char FOLDER[] = "/page/";

/* With this policy the browser itself refuses outside requests, and any attempt to parse a string as HTML. */
static const char policy[] = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                             "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                             "require-trusted-types-for 'script'";

static const char *content_type(const char *name) {
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(strrchr(name, '.'), types[i][0]) == 0) return types[i][1];
    return "text/plain; charset=utf-8";
}

static void send_text(http_exchange *x, const char *name, const buf *text) {
    http_add_header(x, "Content-Security-Policy", policy);
    http_add_header(x, "X-Content-Type-Options", "nosniff");
    http_add_header(x, "Cache-Control", "no-cache");
    http_send(x, 200, content_type(name), text);
}

static void send_file(http_exchange *x, const server_status *status, refusal *why) {
    (void)status;
    const char *path = http_path(x), *name = strcmp(path, "/") == 0 ? "index.html" : path + strlen(FOLDER);
    const page_file *file = page_files;
    while (file->name && strcmp(file->name, name) != 0) file++;
    if (file->name)
        send_text(x, name, &(buf){.data = (char *)file->text, .length = strlen(file->text)});
    else
        refuse(why, 404, NULL, "there is no route %.200s", path);
}

/* This one script is not embedded, but written from the table of options. */
static void send_options(http_exchange *x, const server_status *status, refusal *why) {
    (void)status, (void)why;
    buf script = {0};
    page_write_options(&script);
    send_text(x, http_path(x), &script);
    buf_free(&script);
}

static const route routes[] = {
    {"/", .get_any_time = send_file, .needs_no_key = true},
    {"/page/options.js", .get_any_time = send_options, .needs_no_key = true},
    {FOLDER, .get_any_time = send_file, .needs_no_key = true},
    {0},
};

const dialect page_dialect = {.routes = routes, .key_headers = bearer_or_x_api_key, .error_body = openai_error};
