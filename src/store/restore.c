/* Brings a text's entries into the cache. Each is complete by itself, so stopping anywhere leaves the cache right. */
#include <string.h>

#include "base/mem.h"
#include "store/ticket.h"

/* Whether the entry is on disk, and the cache lacks it. */
static bool is_wanted(const store *s, const store_ticket *t, const kv_sequence *sequence, entry_spot spot) {
    if (!s->layer_bytes[spot.layer] || spot.end > t->found[spot.layer]) return false;
    uint32_t index = page_of_end(spot.end);
    bool has_page = spot.end <= sequence->length;
    if (spot.layer == LAYER_RECURRENT) return spot.end == t->found[LAYER_RECURRENT];
    if (spot.layer != LAYER_WINDOWED) return !has_page;
    return index >= kv_window_start(s->parts.cache, t->usable) &&
           (!has_page || kv_window_of(s->parts.cache, sequence->pages[index]) == NO_BLOCK);
}

static bool place_order(store *s, store_ticket *t, const kv_sequence *sequence) {
    uint32_t last = t->found[LAYER_RECURRENT], pages = (uint32_t)ceil_div(last, PAGE_TOKENS);
    order_line *lines = mem_alloc((size_t)pages * s->layer_count, sizeof *lines);
    t->spots = mem_alloc((size_t)pages * s->layer_count, sizeof *t->spots);
    for (uint32_t i = 0; lines && t->spots && i < pages; i++) {
        for (uint32_t n = 0; n < s->layer_count; n++) {
            entry_spot spot = {nth_layer(s, n), MIN((i + 1) * PAGE_TOKENS, last)};
            if (!is_wanted(s, t, sequence, spot)) continue;
            lines[t->spot_count] = (order_line){ticket_entry(s, t, spot), s->layer_bytes[spot.layer]};
            t->spots[t->spot_count++] = spot;
        }
    }
    if (t->spot_count && !t->has_bad_key) t->order = carrier_order(s->carrier, lines, t->spot_count);
    if (!t->order) mem_free(lines);
    return t->order;
}

static void attach_checkpoint(const store *s, uint32_t page, entry_spot spot, const void *bytes) {
    const checkpoint_kind *kind = &s->parts.checkpoints[spot.layer - LAYER_DRAFTERS];
    kv_checkpoint *made = kv_checkpoint_create(kind->name_space, kind->bytes);
    if (!made) return;
    memcpy(made->state, bytes, kind->bytes);
    made->tokens = spot.end - page_of_end(spot.end) * PAGE_TOKENS;
    kv_attach_checkpoint(s->parts.cache, page, made);
}

static bool apply(const store *s, const store_ticket *t, kv_sequence *sequence, entry_spot spot, const void *bytes) {
    runner *model = s->parts.model;
    uint32_t page = sequence->pages[page_of_end(spot.end)];
    if (spot.layer >= LAYER_DRAFTERS) {
        attach_checkpoint(s, page, spot, bytes);
        return true;
    }
    if (!store_settle(s)) return false;
    if (spot.layer == LAYER_PAGES) {
        model->write_page(model, page, bytes);
        if (!store_settle(s)) return false;
        kv_commit(s->parts.cache, sequence, t->tokens, spot.end);
        return true;
    }
    uint32_t block = spot.layer == LAYER_WINDOWED ? kv_restore_window(s->parts.cache, page)
                                                  : kv_restore_snapshot(s->parts.cache, sequence);
    if (block == NO_BLOCK) return true;
    model->write_block(model, spot.layer, block, bytes);
    if (store_settle(s)) return true;
    kv_drop_block(s->parts.cache, spot.layer, block);
    return false;
}

/* Files beyond a damaged one have not been checked, so the whole text is written anew. */
static void distrust_disk(store_ticket *t) {
    memset(t->found, 0, sizeof t->found);
    t->saved = 0;
    t->met_damage = true;
}

void store_stop_restoring(store *s, store_ticket *t) {
    if (t->order) carrier_cancel(s->carrier, t->order);
    mem_free(t->spots);
    t->order = NULL;
    t->spots = NULL;
}

bool store_restore(store *s, store_ticket *t, kv_sequence *sequence) {
    bool failed = !t->order && !place_order(s, t, sequence);
    for (size_t copied = 0; !failed && t->applied < t->spot_count;) {
        if (copied >= s->bytes_a_step) {
            s->parts.wake(s->parts.user);
            return false;
        }
        parcel *p = carrier_take(s->carrier, t->order, &failed);
        if (failed) distrust_disk(t);
        if (!p && !failed) return false;
        if (!p) break;
        failed = !apply(s, t, sequence, t->spots[t->applied++], parcel_payload(p));
        copied += p->size;
        carrier_recycle(s->carrier, p);
    }
    store_stop_restoring(s, t);
    return true;
}
