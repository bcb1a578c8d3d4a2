/* Creates the disk tier and saves requests to it. Their state is copied out of the prefix cache between passes, so
 * whatever the cache has evicted by then is not saved. */
#include "store/store.h"

#include <string.h>

#include "base/mem.h"
#include "store/names.h"

/* Between two passes, the store copies up to twice the state that one pass can compute, or this much if that is
 * more. */
enum { MIN_BYTES_PER_STEP = 8 << 20 };

/* When the disk cannot keep up and this many requests are queued, the oldest is dropped unsaved. */
enum { MAX_QUEUED = 1024 };

/* ---- The queue of requests to save ---- */

static void dequeue(store *s) {
    store_request *r = s->first_queued;
    s->first_queued = r->next_queued;
    s->queued_count--;
    r->is_queued = false;
    r->saved = MAX(r->saved, r->goal);
    if (r->is_closed) store_discard_request(r);
}

void store_note_progress(store *s, store_request *r, const pl_token *tokens, uint32_t length, bool is_final) {
    uint32_t interval = kv_interval(s->parts.cache), goal = is_final ? length : length / interval * interval;
    if (length >= r->prompt_count) goal = MAX(goal, r->prompt_count);
    if (goal <= MAX(r->goal, r->saved)) return;
    if (goal > r->count) memcpy(r->tokens + r->count, tokens + r->count, (goal - r->count) * sizeof *tokens);
    r->count = MAX(r->count, goal);
    r->goal = goal;
    if (r->is_queued) return;
    if (s->queued_count == MAX_QUEUED) dequeue(s);
    r->is_queued = true;
    r->next_queued = NULL;
    *(s->first_queued ? &s->last_queued->next_queued : &s->first_queued) = r;
    s->last_queued = r;
    s->queued_count++;
}

void store_close_request(store *s, store_request *r) {
    store_stop_restoring(s, r);
    r->is_closed = true;
    if (!r->is_queued) store_discard_request(r);
}

/* ---- Saving ---- */

static uint32_t snapshot_at(const store *s, const store_request *r, uint32_t end) {
    return kv_snapshot_at(s->parts.cache, &r->salt, r->path, r->tokens, end);
}

/* Whether a later request could continue from this position, so that its entries are worth saving. */
static bool is_resume_point(const store *s, const store_request *r, uint32_t end) {
    if (end % PAGE_TOKENS == 0) return true;
    if (s->payload_bytes[ENTRY_RECURRENT]) return snapshot_at(s, r, end) != NO_BLOCK;
    return end == r->prompt_count || end == r->goal;
}

static bool is_on_disk(const store_request *r, entry_ref ref) {
    bool is_inside_found_page = ref.kind == ENTRY_PAGES && ref.end % PAGE_TOKENS;
    return ref.end <= r->found[is_inside_found_page ? ENTRY_RECURRENT : ref.kind];
}

/* Copies an entry from the cache to a buffer. Returns NULL if the cache does not hold it, or on failure. */
static io_buffer *copy_out(const store *s, const store_request *r, entry_ref ref) {
    runner *model = s->parts.model;
    uint32_t index = page_of_end(ref.end), page = r->path[index], block = page;
    const kv_checkpoint *checkpoint = NULL;
    if (ref.kind == ENTRY_WINDOWED) block = kv_window_of(s->parts.cache, page);
    if (ref.kind == ENTRY_RECURRENT) block = snapshot_at(s, r, ref.end);
    if (ref.kind >= ENTRY_DRAFTERS) {
        checkpoint =
            kv_find_checkpoint(s->parts.cache, page, s->parts.checkpoints[ref.kind - ENTRY_DRAFTERS].name_space);
        if (!checkpoint || index * PAGE_TOKENS + checkpoint->tokens < ref.end) return NULL;
    }
    io_buffer *buffer =
        block != NO_BLOCK && wait_for_device(s) ? io_buffer_get(s->io, s->payload_bytes[ref.kind]) : NULL;
    if (!buffer) return NULL;
    if (checkpoint)
        memcpy(io_buffer_payload(buffer), checkpoint->state, s->payload_bytes[ref.kind]);
    else if (ref.kind == ENTRY_PAGES)
        model->read_page(model, page, io_buffer_payload(buffer));
    else
        model->read_block(model, ref.kind, block, io_buffer_payload(buffer));
    return buffer;
}

/* Returns the bytes that it handed to the writer. */
static size_t save_entry(store *s, store_request *r, entry_ref ref) {
    io_buffer *buffer = s->payload_bytes[ref.kind] && !is_on_disk(r, ref) ? copy_out(s, r, ref) : NULL;
    if (!buffer) return 0;
    buffer->id = names_entry(s, r, ref);
    buffer->parent = names_parent(s, r, ref);
    buffer->replaces = r->met_damage;
    size_t size = wait_for_device(s) && !r->has_bad_key ? buffer->size : 0;
    if (size)
        io_write(s->io, buffer);
    else
        io_buffer_release(s->io, buffer);
    if (size && ref.end % PAGE_TOKENS == 0) r->handed_over[ref.kind] = ref.end;
    return size;
}

/* A draft model computes a prompt only once the reply has begun, by when the prompt's pages have been saved without its
 * checkpoints. This adds those that have come since, up to position `end`. */
static size_t save_late_checkpoints(store *s, store_request *r, uint32_t end, size_t room) {
    for (uint32_t kind = ENTRY_DRAFTERS; kind < ENTRY_DRAFTERS + s->parts.checkpoint_count; kind++) {
        uint32_t at = MAX(r->handed_over[kind], r->found[kind]) / PAGE_TOKENS * PAGE_TOKENS + PAGE_TOKENS;
        for (size_t used = 1; used && room && at <= end; at += PAGE_TOKENS) {
            used = save_entry(s, r, (entry_ref){kind, at});
            room -= MIN(room, used);
        }
    }
    return room;
}

/* Saves about `room` bytes of the request. Returns the room that is left, which is 0 unless the request is done. */
static size_t save_some(store *s, store_request *r, size_t room) {
    uint32_t cached = kv_find_path(s->parts.cache, &r->salt, r->tokens, r->goal, r->path);
    room = save_late_checkpoints(s, r, MIN(r->saved, cached), room);
    while (r->saved < cached && room) {
        if (!is_resume_point(s, r, ++r->saved)) continue;
        for (uint32_t n = 0; n < s->kind_count; n++) {
            size_t used = save_entry(s, r, (entry_ref){nth_kind(s, n), r->saved});
            room -= MIN(room, used);
        }
    }
    return room;
}

static void save_queued(store *s, bool wait) {
    bool failed;
    size_t room = io_write_room(s->io, wait, &failed);
    if (failed && s->first_queued) dequeue(s); /* the rest of it most likely depends on what failed */
    while (room && s->first_queued && (room = save_some(s, s->first_queued, room))) dequeue(s);
}

void store_work(store *s) {
    save_queued(s, false);
}

/* ---- Creating and destroying ---- */

static pl_status describe_kinds(store *s, const store_settings *settings, pl_error *error) {
    static const char *const names[ENTRY_DRAFTERS] = {"window", "recurrent", "page"};
    const runner *model = s->parts.model;
    for (state_group g = 0; g < GROUP_COUNT; g++)
        s->payload_bytes[g] = model->groups[g].count ? model->groups[g].bytes : 0;
    s->payload_bytes[ENTRY_PAGES] = model->page_bytes;
    for (; s->kind_count < ENTRY_DRAFTERS; s->kind_count++)
        TRY(key_add_text(&s->kind_keys[s->kind_count], names[s->kind_count], strlen(names[s->kind_count]), error));
    uint64_t layout[] = {ENTRY_VERSION, PAGE_TOKENS, s->payload_bytes[ENTRY_PAGES], s->payload_bytes[ENTRY_WINDOWED],
                         s->payload_bytes[ENTRY_RECURRENT]};
    s->model = settings->model;
    TRY(key_add_text(&s->model, (const char *)layout, sizeof layout, error));

    for (uint32_t i = 0; i < s->parts.checkpoint_count; i++, s->kind_count++) {
        const checkpoint_kind *kind = &s->parts.checkpoints[i];
        s->payload_bytes[s->kind_count] = kind->bytes;
        s->kind_keys[s->kind_count] = settings->drafters;
        TRY(key_add_text(&s->kind_keys[s->kind_count], (const char *)&kind->name_space, sizeof kind->name_space,
                         error));
    }
    return PL_OK;
}

static pl_status start(store *s, const store_settings *settings, pl_error *error) {
    TRY(describe_kinds(s, settings, error));
    TRY(folder_open(settings->folder, settings->budget_bytes, &s->folder, error));
    size_t bytes_per_page = 0;
    for (uint32_t kind = 0; kind < s->kind_count; kind++)
        bytes_per_page += kind == ENTRY_RECURRENT ? 0 : s->payload_bytes[kind];
    s->bytes_per_step = MAX(2 * bytes_per_page * (s->parts.model->max_rows / PAGE_TOKENS), MIN_BYTES_PER_STEP);
    io_config config = {&s->folder, s->bytes_per_step, settings->log, s->parts.wake, s->parts.user};
    return io_create(&config, &s->io, error);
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
    while (s->first_queued) save_queued(s, true);
    io_destroy(s->io);
    mem_free(s);
}
