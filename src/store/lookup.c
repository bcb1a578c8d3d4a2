/* Finds how much of a new request's prompt the disk tier holds, by testing which files exist. */
#include <string.h>

#include "base/mem.h"
#include "store/names.h"
#include "store/store.h"

/* Recurrent snapshots are looked for at every position this close to the end of the pages that were found. Further
 * back, only the ends of pages are tried. */
enum { CLOSE_SEARCH_TOKENS = 4096 };

static bool has(const store *s, store_request *r, uint32_t kind, uint32_t end) {
    entry_id id = names_entry(s, r, (entry_ref){kind, end});
    return folder_has(&s->folder, &id);
}

static void touch(const store *s, store_request *r, uint32_t kind, uint32_t end) {
    if (!end || !s->payload_bytes[kind]) return;
    entry_id id = names_entry(s, r, (entry_ref){kind, end});
    folder_touch(&s->folder, &id);
}

static uint32_t find_whole_pages(const store *s, store_request *r, uint32_t kind, uint32_t limit) {
    uint32_t end = 0;
    while (end + PAGE_TOKENS <= limit && has(s, r, kind, end + PAGE_TOKENS)) end += PAGE_TOKENS;
    return end;
}

/* Continuing from `end` needs the windowed state of the pages that the sliding window reaches. Returns where the
 * first of those that the disk lacks ends, or 0 if it has them all. */
static uint32_t find_missing_window(const store *s, store_request *r, uint32_t end, uint32_t reuse_limit) {
    if (!s->payload_bytes[ENTRY_WINDOWED]) return 0;
    for (uint32_t i = kv_window_start(s->parts.cache, MIN(end, reuse_limit)); i * PAGE_TOKENS < end; i++)
        if (!has(s, r, ENTRY_WINDOWED, MIN((i + 1) * PAGE_TOKENS, end))) return MIN((i + 1) * PAGE_TOKENS, end);
    return 0;
}

/* Returns the last position from which the request could continue, which needs every kind of state that the model
 * has. The first `whole` tokens are known to be on disk, in full pages. */
static uint32_t find_resume(const store *s, store_request *r, uint32_t whole, uint32_t reuse_limit) {
    bool is_recurrent = s->payload_bytes[ENTRY_RECURRENT];
    uint32_t searched = is_recurrent ? whole - MIN(whole, CLOSE_SEARCH_TOKENS) : whole;
    for (uint32_t end = MIN(whole + PAGE_TOKENS - 1, is_recurrent ? reuse_limit : r->prompt_count); end; end--) {
        bool is_inside = end % PAGE_TOKENS;
        if (is_inside && (end < searched || !has(s, r, ENTRY_PAGES, end))) continue;
        if (is_recurrent && !has(s, r, ENTRY_RECURRENT, end)) continue;
        uint32_t missing = find_missing_window(s, r, end, reuse_limit);
        if (!missing) return end;
        end = missing; /* any later place needs that window too */
    }
    return 0;
}

static void look_up(const store *s, store_request *r, uint32_t reuse_limit) {
    uint32_t whole = find_whole_pages(s, r, ENTRY_PAGES, r->prompt_count), end = find_resume(s, r, whole, reuse_limit);
    r->usable = MIN(end, reuse_limit);
    r->saved = r->found[ENTRY_WINDOWED] = r->found[ENTRY_RECURRENT] = end;
    r->found[ENTRY_PAGES] = MAX(whole, end);
    for (uint32_t kind = ENTRY_DRAFTERS; kind < s->kind_count; kind++) {
        r->found[kind] = find_whole_pages(s, r, kind, end);
        if (r->found[kind] < end && r->found[kind] + PAGE_TOKENS > end && has(s, r, kind, end)) r->found[kind] = end;
        r->saved = MIN(r->saved, r->found[kind]);
    }
    for (uint32_t kind = 0; kind < s->kind_count; kind++) touch(s, r, kind, r->found[kind]);
    touch(s, r, ENTRY_PAGES, end);
    for (uint32_t i = kv_window_start(s->parts.cache, r->usable); i < end / PAGE_TOKENS; i++)
        touch(s, r, ENTRY_WINDOWED, (i + 1) * PAGE_TOKENS);
}

store_request *store_look_up(const store *s, const kv_salt *salt, const pl_token *prompt, uint32_t count,
                             uint32_t reuse_limit, uint32_t longest) {
    store_request *r = mem_alloc(1, sizeof *r);
    if (!r) return NULL;
    size_t pages = ceil_div(longest, PAGE_TOKENS);
    *r = (store_request){
        .salt = *salt,
        .tokens = mem_alloc(longest, sizeof *r->tokens),
        .prompt_count = count,
        .count = count,
        .keys = mem_alloc(pages + 1, sizeof *r->keys),
        .path = mem_alloc(pages, sizeof *r->path),
    };
    if (r->tokens && r->keys && r->path) {
        memcpy(r->tokens, prompt, count * sizeof *prompt);
        names_begin(s, r);
        look_up(s, r, reuse_limit);
        if (!r->has_bad_key) return r;
    }
    store_discard_request(r);
    return NULL;
}

store_match store_get_match(const store_request *r) {
    return (store_match){r->found[ENTRY_PAGES], r->usable};
}

void store_discard_request(store_request *r) {
    if (!r) return;
    mem_free(r->tokens);
    mem_free(r->keys);
    mem_free(r->path);
    mem_free(r);
}
