#include "store/names.h"

static store_key extended(store_request *r, const store_key *before, const void *bytes, size_t length) {
    store_key key = {0};
    r->has_bad_key |= !key_extend(before, bytes, length, &key);
    return key;
}

void names_begin(const store *s, store_request *r) {
    r->keys[0] = extended(r, &s->model, r->salt.hash, sizeof r->salt.hash);
}

static store_key key_of_prefix(store_request *r, uint32_t end) {
    uint32_t pages = end / PAGE_TOKENS, rest = end % PAGE_TOKENS;
    for (uint32_t i = r->keyed_pages; i < pages; r->keyed_pages = ++i)
        r->keys[i + 1] = extended(r, &r->keys[i], r->tokens + (size_t)i * PAGE_TOKENS, sizeof(pl_token[PAGE_TOKENS]));
    return rest ? extended(r, &r->keys[pages], r->tokens + end - rest, rest * sizeof(pl_token)) : r->keys[pages];
}

static store_key key_of(const store *s, store_request *r, entry_ref ref) {
    store_key prefix = key_of_prefix(r, ref.end);
    return extended(r, &s->kind_keys[ref.kind], &prefix, sizeof prefix);
}

/* The parent of a page or a checkpoint is the one for the page before. The parent of windowed or recurrent state is
 * the page of the same prefix. `end` is 0 if there is no parent. */
static entry_ref parent_of(entry_ref ref) {
    if (ref.kind < ENTRY_PAGES) return (entry_ref){ENTRY_PAGES, ref.end};
    return (entry_ref){ref.kind, page_of_end(ref.end) * PAGE_TOKENS};
}

entry_id names_entry(const store *s, store_request *r, entry_ref ref) {
    entry_id id = {.key = key_of(s, r, ref)};
    if (!parent_of(ref).end) return id;
    store_key parent = key_of(s, r, parent_of(ref));
    id.parent = entry_short_key(&parent);
    return id;
}

entry_short_id names_parent(const store *s, store_request *r, entry_ref ref) {
    if (!parent_of(ref).end) return (entry_short_id){0};
    entry_id parent = names_entry(s, r, parent_of(ref));
    return entry_short_id_of(&parent);
}
