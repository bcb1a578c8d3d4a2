/* Decides at which positions windowed and recurrent state is kept, and finds the positions from which a new sequence
 * can therefore continue. */
#include "base/mem.h"
#include "kv/cache.h"
#include "kv/internal.h"

/* The interval at which state is kept is the larger of LEAST_INTERVAL tokens and this many sliding windows. So only a
 * small share of the windowed blocks is ever cached. */
enum { LEAST_INTERVAL = 2048, WINDOWS_PER_INTERVAL = 8 };

static uint32_t pages_behind(uint32_t window) {
    return window ? (uint32_t)ceil_div(window - 1, PAGE_TOKENS) : 0;
}

uint64_t kv_least_windows(uint32_t window, uint32_t sequences, uint32_t rows) {
    return (uint64_t)sequences * (pages_behind(window) + 2) + rows / PAGE_TOKENS;
}

pl_status kv_add_groups(kv_cache *cache, const runner *model, pl_error *error) {
    for (state_group g = 0; g < GROUP_COUNT; g++) {
        if (!model->groups[g].count) continue;
        cache->groups[g].blocks = mem_map(model->groups[g].count * sizeof(kv_block));
        if (!cache->groups[g].blocks) return error_no_memory(error);
        cache->groups[g].count = model->groups[g].count;
    }
    if (kv_has_group(cache, GROUP_WINDOWED)) cache->window_pages = pages_behind(model->window);
    return PL_OK;
}

bool kv_has_group(const kv_cache *cache, state_group group) {
    return cache->groups[group].count > 0;
}

bool kv_has_groups(const kv_cache *cache) {
    return kv_has_group(cache, GROUP_WINDOWED) || kv_has_group(cache, GROUP_RECURRENT);
}

uint32_t kv_interval(const kv_cache *cache) {
    return (uint32_t)MIN(MAX(LEAST_INTERVAL, (uint64_t)cache->window_pages * PAGE_TOKENS * WINDOWS_PER_INTERVAL),
                         1u << 30);
}

void kv_drop_block(kv_cache *cache, state_group group, uint32_t block) {
    if (group == GROUP_WINDOWED)
        window_drop(cache, cache->groups[group].blocks[block].page);
    else
        snapshot_drop(cache, block);
}

uint32_t group_take_block(kv_cache *cache, state_group group) {
    block_set *set = &cache->groups[group];
    uint32_t id = block_take(set);
    if (id != NO_BLOCK || set->oldest == NO_BLOCK) return id;
    kv_drop_block(cache, group, set->oldest);
    return block_take(set);
}

/* ---- Starting ---- */

void resume_search_step(const kv_cache *cache, resume_search *search, uint32_t page, const pl_token *tokens,
                        uint32_t count) {
    uint32_t start = search->index * PAGE_TOKENS;
    bool has_window = count && (!kv_has_group(cache, GROUP_WINDOWED) || cache->pages[page].window != NO_BLOCK);
    if (search->windows_from <= kv_window_start(cache, start)) {
        resume_point here = {has_window ? MIN(count, PAGE_TOKENS - 1) : 0, NO_BLOCK};
        if (kv_has_group(cache, GROUP_RECURRENT)) {
            here.snapshot = snapshot_find(cache, search->parent, search->salt, tokens, here.length);
            if (here.snapshot != NO_BLOCK)
                search->best = (resume_point){start + cache->groups[GROUP_RECURRENT].blocks[here.snapshot].tail_count,
                                              here.snapshot};
        } else {
            search->best.length = start + here.length;
        }
    }
    search->parent = page;
    search->index++;
    if (!has_window) search->windows_from = search->index;
}

static void ask_copy(kv_hit *hit, state_group group, uint32_t from, uint32_t to) {
    if (from != to) hit->copies[hit->copy_count++] = (kv_block_copy){group, from, to};
}

/* Taking a block may evict the very block that was to be copied. Its state is then already in place. */
void groups_acquire(kv_cache *cache, kv_sequence *sequence, uint32_t snapshot, uint32_t tail_window, kv_hit *hit) {
    if (kv_has_group(cache, GROUP_WINDOWED)) {
        sequence->window_first = sequence->window_end = kv_window_start(cache, sequence->length);
        windows_extend(cache, sequence, sequence->page_count);
        windows_keep(cache, sequence, sequence->length);
        if (sequence->length % PAGE_TOKENS)
            ask_copy(hit, GROUP_WINDOWED, tail_window, sequence->window_pages[sequence->page_count - 1]);
    }
    if (!kv_has_group(cache, GROUP_RECURRENT)) return;
    if (snapshot != NO_BLOCK) { /* being copied counts as a use */
        block_pin(&cache->groups[GROUP_RECURRENT], snapshot);
        block_unpin(&cache->groups[GROUP_RECURRENT], snapshot);
    }
    sequence->state = group_take_block(cache, GROUP_RECURRENT);
    sequence->has_state = true;
    if (snapshot != NO_BLOCK) ask_copy(hit, GROUP_RECURRENT, snapshot, sequence->state);
}

/* ---- Steps ---- */

bool kv_mark(kv_sequence *sequence, uint32_t position) {
    uint32_t *place = NULL;
    for (uint32_t *mark = sequence->marks; mark < sequence->marks + KV_MARKS; mark++) {
        if (*mark == position) return true;
        if (*mark <= sequence->length && (!place || *mark < *place)) place = mark;
    }
    if (place) *place = position;
    return place;
}

static uint32_t next_mark(const kv_cache *cache, const kv_sequence *sequence, uint32_t after) {
    uint32_t next = sequence->salt.family ? UINT32_MAX : (uint32_t)round_up(after + 1, kv_interval(cache));
    for (const uint32_t *mark = sequence->marks; mark < sequence->marks + KV_MARKS; mark++)
        if (*mark > after) next = MIN(next, *mark);
    return next;
}

static void plan_snapshots(kv_cache *cache, kv_sequence *sequence, uint32_t rows) {
    uint32_t start = sequence->length, count = sequence->snapshot_count;
    for (uint32_t at = start + (count ? sequence->snapshots[count - 1].rows : 0);
         (at = next_mark(cache, sequence, at)) <= start + rows && sequence->snapshot_count < KV_MARKS;) {
        uint32_t block = group_take_block(cache, GROUP_RECURRENT);
        if (block == NO_BLOCK) return;
        sequence->snapshots[sequence->snapshot_count++] = (batch_snapshot){at - start, block};
    }
}

batch_span kv_begin_span(kv_cache *cache, kv_sequence *sequence, uint32_t rows, uint32_t tentative_rows) {
    batch_span span = {0, rows + tentative_rows, sequence->length, sequence->pages, .tentative_rows = tentative_rows};
    if (kv_has_group(cache, GROUP_WINDOWED)) {
        windows_extend(cache, sequence, (uint32_t)ceil_div(span.position + span.row_count, PAGE_TOKENS));
        span.window_pages = sequence->window_pages;
    }
    if (!sequence->has_state) return span;
    plan_snapshots(cache, sequence, rows);
    sequence->in_pass = true;
    span.state = sequence->state;
    span.snapshots = sequence->snapshots;
    span.snapshot_count = sequence->snapshot_count;
    return span;
}

void groups_commit(kv_cache *cache, kv_sequence *sequence, uint32_t before) {
    for (uint32_t i = 0; i < sequence->snapshot_count; i++)
        snapshot_attach(cache, sequence, before + sequence->snapshots[i].rows, sequence->snapshots[i].state);
    sequence->snapshot_count = 0;
    sequence->in_pass = false;
    if (!sequence->window_end) return;
    for (uint32_t at = before; (at = next_mark(cache, sequence, at)) <= sequence->length;)
        windows_keep(cache, sequence, at);
    windows_cut(cache, sequence, (uint32_t)ceil_div(sequence->length, PAGE_TOKENS));
    windows_slide(cache, sequence);
}

void groups_release(kv_cache *cache, kv_sequence *sequence) {
    windows_keep(cache, sequence, sequence->length);
    windows_cut(cache, sequence, 0);
    sequence->window_first = sequence->window_end = 0;

    block_set *states = &cache->groups[GROUP_RECURRENT];
    while (sequence->snapshot_count) block_free(states, sequence->snapshots[--sequence->snapshot_count].state);
    if (sequence->has_state && sequence->length && !sequence->in_pass)
        snapshot_attach(cache, sequence, sequence->length, sequence->state);
    else if (sequence->has_state)
        block_free(states, sequence->state); /* a pass that was not committed has left the state unknown */
    sequence->has_state = sequence->in_pass = false;
}
