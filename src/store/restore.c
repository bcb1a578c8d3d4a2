/* Restores a request's prefix from the disk tier into the prefix cache. Each entry is complete by itself, so the
 * cache is consistent wherever restoring stops. */
#include <string.h>

#include "base/mem.h"
#include "store/names.h"
#include "store/store.h"

/* Whether the entry is on disk, and the cache lacks it. */
static bool is_wanted(const store *s, const store_request *r, const kv_sequence *sequence, entry_ref ref) {
    if (!s->payload_bytes[ref.kind] || ref.end > r->found[ref.kind]) return false;
    uint32_t index = page_of_end(ref.end);
    bool has_page = ref.end <= sequence->length;
    if (ref.kind == ENTRY_RECURRENT) return ref.end == r->found[ENTRY_RECURRENT];
    if (ref.kind != ENTRY_WINDOWED) return !has_page;
    return index >= kv_window_start(s->parts.cache, r->usable) &&
           (!has_page || kv_window_of(s->parts.cache, sequence->pages[index]) == NO_BLOCK);
}

static bool start_reading(store *s, store_request *r, const kv_sequence *sequence) {
    uint32_t last = r->found[ENTRY_RECURRENT], pages = (uint32_t)ceil_div(last, PAGE_TOKENS);
    read_item *items = mem_alloc((size_t)pages * s->kind_count, sizeof *items);
    r->to_restore = mem_alloc((size_t)pages * s->kind_count, sizeof *r->to_restore);
    for (uint32_t i = 0; items && r->to_restore && i < pages; i++) {
        for (uint32_t n = 0; n < s->kind_count; n++) {
            entry_ref ref = {nth_kind(s, n), MIN((i + 1) * PAGE_TOKENS, last)};
            if (!is_wanted(s, r, sequence, ref)) continue;
            items[r->restore_count] = (read_item){names_entry(s, r, ref), s->payload_bytes[ref.kind]};
            r->to_restore[r->restore_count++] = ref;
        }
    }
    if (r->restore_count && !r->has_bad_key) r->reading = io_read_start(s->io, items, r->restore_count);
    if (!r->reading) mem_free(items);
    return r->reading;
}

static void attach_checkpoint(const store *s, uint32_t page, entry_ref ref, const void *bytes) {
    const checkpoint_kind *kind = &s->parts.checkpoints[ref.kind - ENTRY_DRAFTERS];
    kv_checkpoint *made = kv_checkpoint_create(kind->name_space, kind->bytes);
    if (!made) return;
    memcpy(made->state, bytes, kind->bytes);
    made->tokens = ref.end - page_of_end(ref.end) * PAGE_TOKENS;
    kv_attach_checkpoint(s->parts.cache, page, made);
}

static bool apply(const store *s, const store_request *r, kv_sequence *sequence, entry_ref ref, const void *bytes) {
    runner *model = s->parts.model;
    uint32_t page = sequence->pages[page_of_end(ref.end)];
    if (ref.kind >= ENTRY_DRAFTERS) {
        attach_checkpoint(s, page, ref, bytes);
        return true;
    }
    if (!wait_for_device(s)) return false;
    if (ref.kind == ENTRY_PAGES) {
        model->write_page(model, page, bytes);
        if (!wait_for_device(s)) return false;
        kv_commit(s->parts.cache, sequence, r->tokens, ref.end);
        return true;
    }
    uint32_t block = ref.kind == ENTRY_WINDOWED ? kv_restore_window(s->parts.cache, page)
                                                : kv_restore_snapshot(s->parts.cache, sequence);
    if (block == NO_BLOCK) return true;
    model->write_block(model, ref.kind, block, bytes);
    if (wait_for_device(s)) return true;
    kv_drop_block(s->parts.cache, ref.kind, block);
    return false;
}

/* The files after a damaged one have not been checked, so all of the request is written again. */
static void distrust_disk(store_request *r) {
    memset(r->found, 0, sizeof r->found);
    r->saved = 0;
    r->met_damage = true;
}

void store_stop_restoring(store *s, store_request *r) {
    if (r->reading) io_read_end(s->io, r->reading);
    mem_free(r->to_restore);
    r->reading = NULL;
    r->to_restore = NULL;
}

bool store_restore(store *s, store_request *r, kv_sequence *sequence) {
    bool failed = !r->reading && !start_reading(s, r, sequence);
    for (size_t copied = 0; !failed && r->restored < r->restore_count;) {
        if (copied >= s->bytes_per_step) {
            s->parts.wake(s->parts.user);
            return false;
        }
        io_buffer *buffer = io_read_next(s->io, r->reading, &failed);
        if (failed) distrust_disk(r);
        if (!buffer && !failed) return false;
        if (!buffer) break;
        failed = !apply(s, r, sequence, r->to_restore[r->restored++], io_buffer_payload(buffer));
        copied += buffer->size;
        io_buffer_release(s->io, buffer);
    }
    store_stop_restoring(s, r);
    return true;
}
