/* The store's life, and saving: a ticket's text is read back from the cache, as far as that still holds it. */
#include <string.h>

#include "base/mem.h"
#include "store/ticket.h"

/* Between two passes there is time to copy twice what a pass computes at most, or this much. */
enum { LEAST_BYTES_A_STEP = 8 << 20 };

/* When the disk cannot keep up, the oldest texts are given up. */
enum { MOST_DUE = 1024 };

/* ---- The queue ---- */

static void drop_first_due(store *s) {
    store_ticket *t = s->first_due;
    s->first_due = t->next_due;
    s->due_count--;
    t->is_due = false;
    t->saved = MAX(t->saved, t->goal);
    if (t->is_closed) store_discard_ticket(t);
}

void store_note_progress(store *s, store_ticket *t, const pl_token *tokens, uint32_t length, bool is_final) {
    uint32_t interval = kv_interval(s->parts.cache), goal = is_final ? length : length / interval * interval;
    if (length >= t->prompt_count) goal = MAX(goal, t->prompt_count);
    if (goal <= MAX(t->goal, t->saved)) return;
    if (goal > t->count) memcpy(t->tokens + t->count, tokens + t->count, (goal - t->count) * sizeof *tokens);
    t->count = MAX(t->count, goal);
    t->goal = goal;
    if (t->is_due) return;
    if (s->due_count == MOST_DUE) drop_first_due(s);
    t->is_due = true;
    t->next_due = NULL;
    *(s->first_due ? &s->last_due->next_due : &s->first_due) = t;
    s->last_due = t;
    s->due_count++;
}

void store_close_ticket(store *s, store_ticket *t) {
    store_stop_restoring(s, t);
    t->is_closed = true;
    if (!t->is_due) store_discard_ticket(t);
}

/* ---- Saving ---- */

static uint32_t snapshot_at(const store *s, const store_ticket *t, uint32_t end) {
    return kv_snapshot_at(s->parts.cache, &t->salt, t->path, t->tokens, end);
}

/* Whether a later text could go on from here. */
static bool ends_entries(const store *s, const store_ticket *t, uint32_t end) {
    if (end % PAGE_TOKENS == 0) return true;
    if (s->layer_bytes[LAYER_RECURRENT]) return snapshot_at(s, t, end) != NO_BLOCK;
    return end == t->prompt_count || end == t->goal;
}

static bool is_on_disk(const store_ticket *t, entry_spot spot) {
    bool is_inside_found_page = spot.layer == LAYER_PAGES && spot.end % PAGE_TOKENS;
    return spot.end <= t->found[is_inside_found_page ? LAYER_RECURRENT : spot.layer];
}

/* NULL if the cache does not hold the entry. */
static parcel *copy_out(const store *s, const store_ticket *t, entry_spot spot) {
    runner *model = s->parts.model;
    uint32_t index = page_of_end(spot.end), page = t->path[index], block = page;
    const kv_checkpoint *checkpoint = NULL;
    if (spot.layer == LAYER_WINDOWED) block = kv_window_of(s->parts.cache, page);
    if (spot.layer == LAYER_RECURRENT) block = snapshot_at(s, t, spot.end);
    if (spot.layer >= LAYER_DRAFTERS) {
        checkpoint =
            kv_find_checkpoint(s->parts.cache, page, s->parts.checkpoints[spot.layer - LAYER_DRAFTERS].name_space);
        if (!checkpoint || index * PAGE_TOKENS + checkpoint->tokens < spot.end) return NULL;
    }
    parcel *p =
        block != NO_BLOCK && store_settle(s) ? carrier_make_parcel(s->carrier, s->layer_bytes[spot.layer]) : NULL;
    if (!p) return NULL;
    if (checkpoint)
        memcpy(parcel_payload(p), checkpoint->state, s->layer_bytes[spot.layer]);
    else if (spot.layer == LAYER_PAGES)
        model->read_page(model, page, parcel_payload(p));
    else
        model->read_block(model, spot.layer, block, parcel_payload(p));
    return p;
}

/* Returns the bytes that it handed to the writer. */
static size_t save_entry(store *s, store_ticket *t, entry_spot spot) {
    parcel *p = s->layer_bytes[spot.layer] && !is_on_disk(t, spot) ? copy_out(s, t, spot) : NULL;
    if (!p) return 0;
    p->id = ticket_entry(s, t, spot);
    p->parent = ticket_parent(s, t, spot);
    p->replaces = t->met_damage;
    size_t size = store_settle(s) && !t->has_bad_key ? p->size : 0;
    if (size)
        carrier_write(s->carrier, p);
    else
        carrier_recycle(s->carrier, p);
    return size;
}

/* Returns the room that is left, which is 0 unless the ticket is done. */
static size_t save_some(store *s, store_ticket *t, size_t room) {
    uint32_t cached = kv_find_path(s->parts.cache, &t->salt, t->tokens, t->goal, t->path);
    while (t->saved < cached && room) {
        if (!ends_entries(s, t, ++t->saved)) continue;
        for (uint32_t n = 0; n < s->layer_count; n++) {
            size_t used = save_entry(s, t, (entry_spot){nth_layer(s, n), t->saved});
            room -= MIN(room, used);
        }
    }
    return room;
}

static void save_due(store *s, bool wait) {
    bool failed;
    size_t room = carrier_room(s->carrier, wait, &failed);
    if (failed && s->first_due) drop_first_due(s); /* the rest of it most likely depends on what failed */
    while (room && s->first_due && (room = save_some(s, s->first_due, room))) drop_first_due(s);
}

void store_work(store *s) {
    save_due(s, false);
}

/* ---- Life ---- */

static pl_status name_layers(store *s, const store_settings *settings, pl_error *error) {
    static const char *const names[LAYER_DRAFTERS] = {"window", "recurrent", "page"};
    const runner *model = s->parts.model;
    for (state_group g = 0; g < GROUP_COUNT; g++)
        s->layer_bytes[g] = model->groups[g].count ? model->groups[g].bytes : 0;
    s->layer_bytes[LAYER_PAGES] = model->page_bytes;
    for (; s->layer_count < LAYER_DRAFTERS; s->layer_count++)
        TRY(key_add_text(&s->layer_keys[s->layer_count], names[s->layer_count], strlen(names[s->layer_count]), error));
    uint64_t layout[] = {ENTRY_VERSION, PAGE_TOKENS, s->layer_bytes[LAYER_PAGES], s->layer_bytes[LAYER_WINDOWED],
                         s->layer_bytes[LAYER_RECURRENT]};
    s->model = settings->model;
    TRY(key_add_text(&s->model, (const char *)layout, sizeof layout, error));

    for (uint32_t i = 0; i < s->parts.checkpoint_count; i++, s->layer_count++) {
        const checkpoint_kind *kind = &s->parts.checkpoints[i];
        s->layer_bytes[s->layer_count] = kind->bytes;
        s->layer_keys[s->layer_count] = settings->drafters;
        TRY(key_add_text(&s->layer_keys[s->layer_count], (const char *)&kind->name_space, sizeof kind->name_space,
                         error));
    }
    return PL_OK;
}

static pl_status start(store *s, const store_settings *settings, pl_error *error) {
    TRY(name_layers(s, settings, error));
    TRY(folder_open(settings->folder, settings->budget_bytes, &s->folder, error));
    size_t a_page = 0;
    for (uint32_t layer = 0; layer < s->layer_count; layer++)
        a_page += layer == LAYER_RECURRENT ? 0 : s->layer_bytes[layer];
    s->bytes_a_step = MAX(2 * a_page * (s->parts.model->max_rows / PAGE_TOKENS), LEAST_BYTES_A_STEP);
    carrier_config config = {&s->folder, s->bytes_a_step, settings->log, s->parts.wake, s->parts.user};
    return carrier_create(&config, &s->carrier, error);
}

pl_status store_create(const store_settings *settings, const store_parts *parts, store **out, pl_error *error) {
    store *s = mem_zalloc(1, sizeof *s);
    if (!s) return error_no_memory(error);
    s->parts = *parts;
    pl_status status = start(s, settings, error);
    if (status == PL_OK)
        *out = s;
    else
        store_destroy(s);
    return status;
}

void store_destroy(store *s) {
    if (!s) return;
    while (s->first_due) save_due(s, true);
    carrier_destroy(s->carrier);
    mem_free(s);
}
