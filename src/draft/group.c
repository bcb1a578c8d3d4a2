#include "draft/group.h"

#include <string.h>

#include "base/mem.h"
#include "draft/checkpoint.h"

pl_status group_open(draft_group *g, const pl_draft_setup *setup, pl_error *error) {
    size_t rows = setup->max_rows, proposals = rows * PL_DRAFT_MAX_DEPTH;
    g->vocab_size = setup->vocab_size;
    g->name_space = checkpoint_name_space(g->drafter);
    g->first_slot = g->index * (uint32_t)proposals;
    g->on_device = g->slots && g->drafter->draft_device;
    g->members = mem_alloc(rows, sizeof(draft_request *));
    g->pending = mem_alloc(rows, sizeof *g->pending);
    g->tokens = mem_zalloc(proposals, sizeof *g->tokens);
    g->depth = mem_alloc(rows, sizeof *g->depth);
    g->steps = mem_alloc(rows, sizeof *g->steps);
    g->lengths = mem_alloc(rows, sizeof *g->lengths);
    g->verified_counts = mem_alloc(rows, sizeof *g->verified_counts);
    g->confidence = mem_alloc(proposals, sizeof *g->confidence);
    g->sources = mem_alloc(proposals, sizeof *g->sources);
    g->kept = mem_alloc(rows, sizeof *g->kept);
    g->context = mem_alloc(rows, sizeof *g->context);
    g->verified = mem_alloc(rows, sizeof(pl_draft_verified *));
    if (!g->members || !g->pending || !g->tokens || !g->depth || !g->steps || !g->lengths || !g->verified_counts ||
        !g->confidence || !g->sources || !g->kept || !g->context || !g->verified)
        return error_no_memory(error);

    pl_error problem = {.message = "it gave no reason"};
    void *handle = NULL;
    pl_status status = g->drafter->open(g->drafter->self, setup, &handle, &problem);
    if (status != PL_OK) return error_set(error, status, "drafter %s: %.400s", g->drafter->name, problem.message);
    g->handle = handle;
    return handle ? PL_OK : error_set(error, PL_ERR_INVALID, "drafter %s opened no group", g->drafter->name);
}

void group_close(draft_group *g) {
    if (g->handle) g->drafter->dispose(g->handle);
    void *arrays[] = {g->members,         g->pending,    g->tokens,  g->depth, g->steps,   g->lengths,
                      g->verified_counts, g->confidence, g->sources, g->kept,  g->context, g->verified};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) mem_free(arrays[i]);
}

/* ---- Membership ---- */

static void check_row_count(draft_group *g) {
    if (g->drafter->row_count(g->handle) == g->count) return;
    while (g->count) group_seat(g, g->members[--g->count])->state = SEAT_DETACHED;
    g->drafter->dispose(g->handle);
    g->handle = NULL;
}

void group_sweep(draft_group *g) {
    uint32_t *keep = g->depth, kept = 0; /* no call is under way */
    for (uint32_t row = 0; row < g->count; row++) {
        draft_seat *seat = group_seat(g, g->members[row]);
        if (seat->state != SEAT_HELD) {
            seat->in_round = false;
            continue;
        }
        seat->row = kept;
        g->members[kept] = g->members[row];
        keep[kept++] = row;
    }
    if (kept == g->count) return;
    g->count = kept;
    g->drafter->filter_rows(g->handle, keep, kept);
    check_row_count(g);
}

static pl_draft_row describe(const draft_request *r) {
    const sched_sequence *q = r->sequence;
    const sample_params *p = r->sampling;
    return (pl_draft_row){
        .size = sizeof(pl_draft_row),
        .tokens = q->tokens,
        .token_count = q->known,
        .prompt_count = q->prompt_count,
        .processed = q->kv.length,
        .max_count = r->max_count,
        .seed = p->seed,
        .temperature = p->temperature,
        .top_p = p->top_p,
        .min_p = p->min_p,
        .repeat_penalty = p->repeat_penalty,
        .presence_penalty = p->presence_penalty,
        .frequency_penalty = p->frequency_penalty,
        .top_k = p->top_k,
        .repeat_last_n = p->repeat_last_n,
        .logit_bias = p->bias,
        .logit_bias_count = p->bias_count,
        .cache_prompt = !q->kv.salt.family,
        .cache_salt = {q->kv.salt.hash[0], q->kv.salt.hash[1]},
    };
}

static void append_row(draft_group *g, draft_request *r, const pl_draft_row *row) {
    const pl_drafter *d = g->drafter;
    draft_seat *seat = group_seat(g, r);
    void *prepared = NULL;
    if (d->prepare_append(g->handle, row, &prepared, &(pl_error){0}) != PL_OK) return;
    if (d->row_count(g->handle) != g->count) {
        d->dispose_prepared(g->handle, prepared);
        check_row_count(g);
        return;
    }
    d->append(g->handle, prepared);
    *seat = (draft_seat){SEAT_HELD, g->count, row->processed, .record = seat->record};
    g->members[g->count++] = r;
    check_row_count(g);
    if (!g->handle || !d->materialize || d->materialize(g->handle, &(pl_error){0}) == PL_OK) return;
    seat->state = SEAT_DETACHED;
    group_sweep(g);
}

void group_join(draft_group *g, draft_request *r, const kv_hit *hit) {
    group_seat(g, r)->state = SEAT_DETACHED;
    if (!g->handle) return;
    pl_draft_row row = describe(r);
    const void **pages = checkpoint_borrow(g, &r->sequence->kv, hit, &row.checkpoint_tokens);
    row.checkpoint = pages;
    append_row(g, r, &row);
    mem_free(pages);
}

void group_finish(draft_group *g, draft_request *r) {
    draft_seat *seat = group_seat(g, r);
    if (seat->state != SEAT_HELD) return;
    checkpoint_capture(g, r, true);
    if (g->drafter->finish) g->drafter->finish(g->handle, seat->row, r->sequence->tokens, r->sequence->known);
    seat->state = SEAT_DETACHED;
    group_sweep(g);
}

/* ---- Drafting ---- */

static bool takes_part(const draft_seat *seat, draft_call call) {
    return call == CALL_PREVIEW ? seat->previewed : seat->in_round;
}

static void write_question(draft_group *g, draft_call call) {
    for (uint32_t row = 0; row < g->count; row++) {
        const sched_sequence *q = g->members[row]->sequence;
        const draft_seat *seat = group_seat(g, g->members[row]);
        g->pending[row] = takes_part(seat, call) ? q->tokens[q->known - 1] : -1;
        g->depth[row] = takes_part(seat, call) ? seat->asked : 0;
        g->steps[row] = q->known - q->prompt_count;
        g->lengths[row] = 0;
        for (size_t i = (size_t)row * PL_DRAFT_MAX_DEPTH, end = i + g->depth[row]; i < end; i++) {
            g->confidence[i] = 0.5f;
            g->sources[i] = 0;
        }
    }
}

/* Sets `queued` if the answer is on the device. A preview that is declined there may still be had on the host. */
static pl_status ask(draft_group *g, draft_call call, float floor, bool *queued) {
    const pl_drafter *d = g->drafter;
    pl_draft_round round = {sizeof round, g->pending, g->depth,      g->steps,  floor,
                            g->lengths,   g->tokens,  g->confidence, g->sources};
    pl_draft_buffer on_host = {sizeof on_host, "cpu", .memory = g->tokens}, buffer = on_host;
    if (g->slots)
        buffer = (pl_draft_buffer){sizeof buffer, g->slots->device, g->slots->memory + g->first_slot, g->slots->queue};
    pl_error ignored;
    write_question(g, call);
    if (call == CALL_PREVIEW || (call == CALL_DRAFT_DEVICE && d->draft_device)) {
        pl_status status = (call == CALL_PREVIEW ? d->preview : d->draft_device)(g->handle, &round, &buffer, &ignored);
        *queued = g->on_device = g->slots && status != PL_ERR_UNSUPPORTED;
        if (status != PL_ERR_UNSUPPORTED || (call == CALL_PREVIEW && !g->slots)) return status;
        write_question(g, call);
    }
    return call == CALL_PREVIEW ? d->preview(g->handle, &round, &on_host, &ignored)
                                : d->draft(g->handle, &round, &ignored);
}

/* False if the answer breaks the contract. */
static bool read_answer(const draft_group *g, uint32_t row, bool queued, draft_seat *seat) {
    if (g->lengths[row] > seat->asked) return false;
    for (size_t i = 0, at = (size_t)row * PL_DRAFT_MAX_DEPTH; i < g->lengths[row]; i++, at++) {
        bool is_chance = g->confidence[at] >= 0 && g->confidence[at] <= 1;
        bool is_token = queued || (uint32_t)g->tokens[at] < g->vocab_size;
        if (!is_token || !is_chance || g->sources[at] >= PL_DRAFT_SOURCES) return false;
        seat->tokens[i] = queued ? token_in_slot(g->first_slot + (uint32_t)at) : g->tokens[at];
        seat->confidence[i] = g->confidence[at];
        seat->sources[i] = g->sources[at];
    }
    seat->offered = g->lengths[row];
    seat->queued = queued && seat->offered;
    return true;
}

void group_draft(draft_group *g, draft_call call, float floor) {
    bool queued = false;
    pl_status status = ask(g, call, floor, &queued);
    if (call == CALL_PREVIEW && status == PL_ERR_UNSUPPORTED) return;
    for (uint32_t row = 0; row < g->count; row++) {
        draft_seat *seat = group_seat(g, g->members[row]);
        if (takes_part(seat, call) && (status != PL_OK || !read_answer(g, row, queued, seat)))
            seat->state = SEAT_DETACHED;
    }
    /* A row that lied stays until the round is over. */
    if (status != PL_OK || call == CALL_PREVIEW) group_sweep(g);
}

/* An id outside the vocabulary ends the draft. If it was verified, it equals no sample and is rejected. */
void group_resolve(draft_group *g, const pl_token *slots) {
    for (uint32_t row = 0; row < g->count; row++) {
        draft_seat *seat = group_seat(g, g->members[row]);
        for (uint32_t i = 0; seat->queued && i < seat->offered; i++) {
            if (slots) seat->tokens[i] = slots[slot_of_token(seat->tokens[i])];
            if ((uint32_t)seat->tokens[i] >= g->vocab_size) seat->offered = i;
        }
        seat->queued = false;
    }
}

/* ---- Taking tokens in ---- */

typedef pl_status (*update_call)(void *group, const pl_draft_update *update, pl_error *error);

/* Gives each member the next g->lengths[row] tokens of its sequence, all from this step. */
static void update(draft_group *g, update_call call, draft_context context, bool with_candidates) {
    bool any = false;
    for (uint32_t row = 0; row < g->count; row++) {
        const draft_request *r = g->members[row];
        uint32_t from = r->seats[g->index].processed;
        bool takes = g->lengths[row] > 0;
        any |= takes;
        g->kept[row] = r->sequence->tokens + from;
        size_t batch_row = r->first_row + from - r->position;
        g->context[row] = takes && context.values ? context.values + batch_row * context.stride : NULL;
        g->verified_counts[row] = takes && with_candidates ? r->verified_count : 0;
        g->verified[row] = r->verified;
    }
    if (!any) return;
    pl_draft_update tokens = {sizeof tokens,      g->lengths,  g->kept,       context.values ? g->context : NULL,
                              g->verified_counts, g->verified, context.stride};
    pl_status status = call(g->handle, &tokens, &(pl_error){0});
    for (uint32_t row = 0; row < g->count; row++) {
        draft_seat *seat = group_seat(g, g->members[row]);
        seat->processed += g->lengths[row];
        seat->in_round = false;
        if (status != PL_OK && g->lengths[row]) seat->state = SEAT_DETACHED;
    }
    group_sweep(g);
}

/* Its own proposals count as accepted as far as they equal what stayed, whoever's were verified. */
void group_commit(draft_group *g, draft_context context, bool with_candidates) {
    for (uint32_t row = 0; row < g->count; row++) {
        const sched_sequence *q = g->members[row]->sequence;
        const draft_seat *seat = group_seat(g, g->members[row]);
        g->lengths[row] = 0;
        if (!seat->in_round) continue;
        uint32_t first = seat->processed + 1;
        g->lengths[row] =
            1 + kv_common_prefix(seat->tokens, q->tokens + first, MIN(seat->offered, q->kv.length - first));
    }
    update(g, g->drafter->commit, context, with_candidates);
}

void group_consume(draft_group *g, draft_context context, bool prompts) {
    for (uint32_t row = 0; row < g->count; row++) {
        const sched_sequence *q = g->members[row]->sequence;
        draft_seat *seat = group_seat(g, g->members[row]);
        g->lengths[row] = q->decoding == prompts ? 0 : q->kv.length - seat->processed;
        if (g->lengths[row] && !g->drafter->consume) seat->state = SEAT_OUT;
    }
    if (g->drafter->consume)
        update(g, g->drafter->consume, context, false);
    else
        group_sweep(g);
}

void group_consume_fill(draft_group *g) {
    if (!g->drafter->consume || g->drafter->tap_count) return;
    for (uint32_t row = 0; row < g->count; row++) {
        const sched_sequence *q = g->members[row]->sequence;
        g->lengths[row] = q->decoding ? q->rows - 1 : 0;
    }
    update(g, g->drafter->consume, (draft_context){0}, false);
}
