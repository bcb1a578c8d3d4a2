#include "server/dialects.h"

#include <string.h>

#include "base/mem.h"
#include "server/anthropic/anthropic.h"
#include "server/llama/llama.h"
#include "server/openai/openai.h"
#include "server/page/page.h"

/* The first also answers for the paths that no dialect claims. */
static const dialect *const dialects[] = {
    &openai_dialect,
    &anthropic_dialect,
    &llama_dialect,
    &page_dialect,
};

static bool starts_with(const char *path, const char *prefix) {
    return strncmp(path, prefix, strlen(prefix)) == 0;
}

static bool takes_path(const route *r, const char *path) {
    size_t length = strlen(r->path);
    bool is_folder = length > 1 && r->path[length - 1] == '/';
    return starts_with(path, r->path) && (is_folder || !path[length]);
}

route_match dialects_find_route(const char *path) {
    route_match unknown = {.dialect = dialects[0]};
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        const dialect *d = dialects[i];
        for (const route *r = d->routes; r->path; r++)
            if (takes_path(r, path)) return (route_match){d, r};
        if (d->path_prefix && starts_with(path, d->path_prefix)) unknown.dialect = d;
    }
    return unknown;
}
