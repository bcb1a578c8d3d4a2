/* Names a text's entries, and looks for them. */
#include "store/ticket.h"

#include <string.h>

#include "base/mem.h"

/* Snapshots are sought at every position this far back from where the pages end, and before that at pages' ends. */
enum { CLOSE_SEARCH_TOKENS = 4096 };

/* ---- Names ---- */

static store_key extended(store_ticket *t, const store_key *before, const void *bytes, size_t length) {
    store_key key = {0};
    t->has_bad_key |= !key_extend(before, bytes, length, &key);
    return key;
}

static store_key key_of_text(store_ticket *t, uint32_t end) {
    uint32_t pages = end / PAGE_TOKENS, rest = end % PAGE_TOKENS;
    for (uint32_t i = t->keyed_pages; i < pages; t->keyed_pages = ++i)
        t->keys[i + 1] = extended(t, &t->keys[i], t->tokens + (size_t)i * PAGE_TOKENS, sizeof(pl_token[PAGE_TOKENS]));
    return rest ? extended(t, &t->keys[pages], t->tokens + end - rest, rest * sizeof(pl_token)) : t->keys[pages];
}

static store_key key_of(const store *s, store_ticket *t, entry_spot spot) {
    store_key text = key_of_text(t, spot.end);
    return extended(t, &s->layer_keys[spot.layer], &text, sizeof text);
}

/* Pages and checkpoints follow their like, and a group's block belongs to its page. `end` is 0 if there is none. */
static entry_spot parent_of(entry_spot spot) {
    if (spot.layer < LAYER_PAGES) return (entry_spot){LAYER_PAGES, spot.end};
    return (entry_spot){spot.layer, page_of_end(spot.end) * PAGE_TOKENS};
}

entry_id ticket_entry(const store *s, store_ticket *t, entry_spot spot) {
    entry_id id = {.key = key_of(s, t, spot)};
    if (!parent_of(spot).end) return id;
    store_key parent = key_of(s, t, parent_of(spot));
    id.parent = entry_short_key(&parent);
    return id;
}

entry_place ticket_parent(const store *s, store_ticket *t, entry_spot spot) {
    if (!parent_of(spot).end) return (entry_place){0};
    entry_id parent = ticket_entry(s, t, parent_of(spot));
    return entry_place_of(&parent);
}

/* ---- Looking ---- */

static bool has(const store *s, store_ticket *t, uint32_t layer, uint32_t end) {
    entry_id id = ticket_entry(s, t, (entry_spot){layer, end});
    return folder_has(&s->folder, &id);
}

static void touch(const store *s, store_ticket *t, uint32_t layer, uint32_t end) {
    if (!end || !s->layer_bytes[layer]) return;
    entry_id id = ticket_entry(s, t, (entry_spot){layer, end});
    folder_touch(&s->folder, &id);
}

static uint32_t find_whole_pages(const store *s, store_ticket *t, uint32_t layer, uint32_t limit) {
    uint32_t end = 0;
    while (end + PAGE_TOKENS <= limit && has(s, t, layer, end + PAGE_TOKENS)) end += PAGE_TOKENS;
    return end;
}

/* The first window that going on from `end` needs and the disk lacks, as the position where it ends; or 0. */
static uint32_t find_missing_window(const store *s, store_ticket *t, uint32_t end, uint32_t reuse_limit) {
    if (!s->layer_bytes[LAYER_WINDOWED]) return 0;
    for (uint32_t i = kv_window_start(s->parts.cache, MIN(end, reuse_limit)); i * PAGE_TOKENS < end; i++)
        if (!has(s, t, LAYER_WINDOWED, MIN((i + 1) * PAGE_TOKENS, end))) return MIN((i + 1) * PAGE_TOKENS, end);
    return 0;
}

/* The last position at which every layer of the model has an entry, given `whole` tokens on full pages. */
static uint32_t find_resume(const store *s, store_ticket *t, uint32_t whole, uint32_t reuse_limit) {
    bool is_recurrent = s->layer_bytes[LAYER_RECURRENT];
    uint32_t searched = is_recurrent ? whole - MIN(whole, CLOSE_SEARCH_TOKENS) : whole;
    for (uint32_t end = MIN(whole + PAGE_TOKENS - 1, is_recurrent ? reuse_limit : t->prompt_count); end; end--) {
        bool is_inside = end % PAGE_TOKENS;
        if (is_inside && (end < searched || !has(s, t, LAYER_PAGES, end))) continue;
        if (is_recurrent && !has(s, t, LAYER_RECURRENT, end)) continue;
        uint32_t missing = find_missing_window(s, t, end, reuse_limit);
        if (!missing) return end;
        end = missing; /* any later place needs that window too */
    }
    return 0;
}

static void look_up(const store *s, store_ticket *t, uint32_t reuse_limit) {
    uint32_t whole = find_whole_pages(s, t, LAYER_PAGES, t->prompt_count), end = find_resume(s, t, whole, reuse_limit);
    t->usable = MIN(end, reuse_limit);
    t->saved = t->found[LAYER_WINDOWED] = t->found[LAYER_RECURRENT] = end;
    t->found[LAYER_PAGES] = MAX(whole, end);
    for (uint32_t layer = LAYER_DRAFTERS; layer < s->layer_count; layer++) {
        t->found[layer] = find_whole_pages(s, t, layer, end);
        if (t->found[layer] < end && t->found[layer] + PAGE_TOKENS > end && has(s, t, layer, end))
            t->found[layer] = end;
        t->saved = MIN(t->saved, t->found[layer]);
    }
    for (uint32_t layer = 0; layer < s->layer_count; layer++) touch(s, t, layer, t->found[layer]);
    touch(s, t, LAYER_PAGES, end);
    for (uint32_t i = kv_window_start(s->parts.cache, t->usable); i < end / PAGE_TOKENS; i++)
        touch(s, t, LAYER_WINDOWED, (i + 1) * PAGE_TOKENS);
}

store_ticket *store_look_up(const store *s, const kv_salt *salt, const pl_token *prompt, uint32_t count,
                            uint32_t reuse_limit, uint32_t longest) {
    store_ticket *t = mem_alloc(1, sizeof *t);
    if (!t) return NULL;
    size_t pages = ceil_div(longest, PAGE_TOKENS);
    *t = (store_ticket){
        .salt = *salt,
        .tokens = mem_alloc(longest, sizeof *t->tokens),
        .prompt_count = count,
        .count = count,
        .keys = mem_alloc(pages + 1, sizeof *t->keys),
        .path = mem_alloc(pages, sizeof *t->path),
    };
    if (t->tokens && t->keys && t->path) {
        memcpy(t->tokens, prompt, count * sizeof *prompt);
        t->keys[0] = extended(t, &s->model, salt->hash, sizeof salt->hash);
        look_up(s, t, reuse_limit);
        if (!t->has_bad_key) return t;
    }
    store_discard_ticket(t);
    return NULL;
}

store_match store_get_match(const store_ticket *t) {
    return (store_match){t->found[LAYER_PAGES], t->usable};
}

void store_discard_ticket(store_ticket *t) {
    if (!t) return;
    mem_free(t->tokens);
    mem_free(t->keys);
    mem_free(t->path);
    mem_free(t);
}
