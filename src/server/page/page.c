#include "server/page/page.h"

#include <string.h>

#include "base/mem.h"
#include "server/openai/objects.h"
#include "server/page/settings.h"

extern const char page_index_html[], page_icon_svg[], page_style_css[], page_main_js[], page_api_js[], page_dom_js[],
    page_live_js[], page_markdown_js[], page_reply_js[], page_settings_js[], page_stats_js[];

#define SCRIPT "text/javascript; charset=utf-8"

static const struct {
    const char *path, *type, *text; /* a NULL text stands for the list of options */
} files[] = {
    {"/", "text/html; charset=utf-8", page_index_html},
    {"/page/icon.svg", "image/svg+xml", page_icon_svg},
    {"/page/style.css", "text/css; charset=utf-8", page_style_css},
    {"/page/main.js", SCRIPT, page_main_js},
    {"/page/api.js", SCRIPT, page_api_js},
    {"/page/dom.js", SCRIPT, page_dom_js},
    {"/page/live.js", SCRIPT, page_live_js},
    {"/page/markdown.js", SCRIPT, page_markdown_js},
    {"/page/options.js", SCRIPT, NULL},
    {"/page/reply.js", SCRIPT, page_reply_js},
    {"/page/settings.js", SCRIPT, page_settings_js},
    {"/page/stats.js", SCRIPT, page_stats_js},
};

/* The browser itself then refuses outside requests, and any attempt to parse a string as HTML. */
static const char policy[] = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                             "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                             "require-trusted-types-for 'script'";

static void send_file(http_exchange *x, const server_status *status, refusal *why) {
    (void)status;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(http_path(x), files[i].path) != 0) continue;
        http_add_header(x, "Content-Security-Policy", policy);
        http_add_header(x, "X-Content-Type-Options", "nosniff");
        http_add_header(x, "Cache-Control", "no-cache");
        buf body = {0};
        if (files[i].text)
            buf_puts(&body, files[i].text);
        else
            page_write_options(&body);
        http_send(x, 200, files[i].type, &body);
        buf_free(&body);
        return;
    }
    refuse(why, 404, NULL, "there is no route %.200s", http_path(x));
}

static const route routes[] = {
    {"/", .get_any_time = send_file, .needs_no_key = true},
    {"/page/", .get_any_time = send_file, .needs_no_key = true},
    {0},
};

const dialect page_dialect = {.routes = routes, .key_headers = bearer_or_x_api_key, .error_body = openai_error};
