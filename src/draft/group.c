/* Makes the calls of the drafter contract for one group, and checks what the drafter answers. */
#include "draft/group.h"

#include <string.h>

#include "base/mem.h"
#include "draft/lookup/lookup.h"
#include "draft/target_pages.h"

pl_status group_open(draft_group *g, kv_cache *cache, const pl_draft_setup *setup, pl_error *error) {
    size_t sequences = setup->max_rows, proposals = sequences * PL_DRAFT_MAX_DEPTH;
    g->vocab_size = setup->vocab_size;
    g->checkpoints = (checkpoint_store){g->drafter, cache, checkpoint_name_space(g->drafter)};
    g->first_slot = g->drafter_index * (uint32_t)proposals;
    g->on_device = g->slots && g->drafter->draft_device;
    g->requests = mem_alloc(sequences, sizeof(draft_request *));
    g->pending = mem_alloc(sequences, sizeof *g->pending);
    g->tokens = mem_zalloc(proposals, sizeof *g->tokens);
    g->depth = mem_alloc(sequences, sizeof *g->depth);
    g->steps = mem_alloc(sequences, sizeof *g->steps);
    g->lengths = mem_alloc(sequences, sizeof *g->lengths);
    g->verified_counts = mem_alloc(sequences, sizeof *g->verified_counts);
    g->confidence = mem_alloc(proposals, sizeof *g->confidence);
    g->sources = mem_alloc(proposals, sizeof *g->sources);
    g->kept = mem_alloc(sequences, sizeof *g->kept);
    g->context = mem_alloc(sequences, sizeof *g->context);
    g->verified = mem_alloc(sequences, sizeof(pl_draft_verified *));
    if (!g->requests || !g->pending || !g->tokens || !g->depth || !g->steps || !g->lengths || !g->verified_counts ||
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
    void *arrays[] = {g->requests,        g->pending,    g->tokens,  g->depth, g->steps,   g->lengths,
                      g->verified_counts, g->confidence, g->sources, g->kept,  g->context, g->verified};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) mem_free(arrays[i]);
}

/* ---- Membership ---- */

static void check_count(draft_group *g) {
    if (g->drafter->row_count(g->handle) == g->count) return;
    while (g->count) group_member(g, g->requests[--g->count])->state = MEMBER_DETACHED;
    g->drafter->dispose(g->handle);
    g->handle = NULL;
}

void group_sweep(draft_group *g) {
    uint32_t *keep = g->depth, kept = 0; /* no call is under way, so this array is free to borrow */
    for (uint32_t seq = 0; seq < g->count; seq++) {
        draft_member *member = group_member(g, g->requests[seq]);
        if (member->state != MEMBER_JOINED) {
            member->in_round = false;
            continue;
        }
        member->index = kept;
        g->requests[kept] = g->requests[seq];
        keep[kept++] = seq;
    }
    if (kept == g->count) return;
    g->count = kept;
    g->drafter->filter_rows(g->handle, keep, kept);
    check_count(g);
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
        .typical_p = p->typical_p,
    };
}

static void append_sequence(draft_group *g, draft_request *r, const pl_draft_row *joining) {
    const pl_drafter *d = g->drafter;
    draft_member *member = group_member(g, r);
    void *prepared = NULL;
    if (d->prepare_append(g->handle, joining, &prepared, &(pl_error){0}) != PL_OK) return;
    if (d->row_count(g->handle) != g->count) {
        d->dispose_prepared(g->handle, prepared);
        check_count(g);
        return;
    }
    d->append(g->handle, prepared);
    *member = (draft_member){MEMBER_JOINED, g->count, joining->processed, .record = member->record};
    g->requests[g->count++] = r;
    check_count(g);
    if (!g->handle || !d->materialize || d->materialize(g->handle, &(pl_error){0}) == PL_OK) return;
    member->state = MEMBER_DETACHED;
    group_sweep(g);
}

void group_join(draft_group *g, draft_request *r, const kv_hit *hit) {
    group_member(g, r)->state = MEMBER_DETACHED;
    if (!g->handle) return;
    pl_draft_row joining = describe(r);
    const void **pages = checkpoint_borrow(&g->checkpoints, &r->sequence->kv, hit, &joining.checkpoint_tokens);
    const pl_target_pages target = {r->sequence->kv.pages, r->sequence->kv.window_pages};
    joining.checkpoint = pages;
    joining.target_pages = &target;
    append_sequence(g, r, &joining);
    mem_free(pages);
}

void group_capture(const draft_group *g, draft_request *r, bool partial) {
    checkpoint_capture(&g->checkpoints, g->handle, group_member(g, r), &r->sequence->kv, partial);
}

void group_finish(draft_group *g, draft_request *r) {
    draft_member *member = group_member(g, r);
    if (member->state != MEMBER_JOINED) return;
    group_capture(g, r, true);
    if (g->drafter->finish) g->drafter->finish(g->handle, member->index, r->sequence->tokens, r->sequence->known);
    member->state = MEMBER_DETACHED;
    group_sweep(g);
}

/* ---- Drafting ---- */

static bool takes_part(const draft_member *member, draft_call call) {
    return call == CALL_PREVIEW ? member->previewed : member->in_round;
}

static void write_question(draft_group *g, draft_call call) {
    for (uint32_t seq = 0; seq < g->count; seq++) {
        const sched_sequence *q = g->requests[seq]->sequence;
        const draft_member *member = group_member(g, g->requests[seq]);
        g->pending[seq] = takes_part(member, call) ? q->tokens[q->known - 1] : -1;
        g->depth[seq] = takes_part(member, call) ? member->asked : 0;
        g->steps[seq] = q->known - q->prompt_count;
        g->lengths[seq] = 0;
        for (size_t i = (size_t)seq * PL_DRAFT_MAX_DEPTH, end = i + g->depth[seq]; i < end; i++) {
            g->confidence[i] = 0.5f;
            g->sources[i] = 0;
        }
    }
}

static uint32_t look_up(const pl_draft_round *round, uint32_t seq, const pl_token *after, uint32_t count, uint32_t most,
                        float floor, pl_token *tokens, float *confidence) {
    const draft_group *g = round->engine;
    if (seq >= g->count || count >= PL_DRAFT_MAX_DEPTH || round->pending[seq] < 0) return 0;
    if (!group_is_current(g->lookup, g->requests[seq])) return 0;
    lookup_query query = {
        round->pending[seq], round->steps[seq], after, count, MIN(most, PL_DRAFT_MAX_DEPTH - count), floor};
    uint8_t sources[PL_DRAFT_MAX_DEPTH];
    return lookup_propose(g->lookup->handle, group_member(g->lookup, g->requests[seq])->index, &query, tokens,
                          confidence, sources);
}

/* Sets `queued` if the proposals were left on the device. If the drafter declines to preview into a device buffer, it
 * is asked again with one in host memory. */
static pl_status ask(draft_group *g, draft_call call, float floor, bool *queued) {
    const pl_drafter *d = g->drafter;
    pl_draft_round round = {sizeof round,
                            g->pending,
                            g->depth,
                            g->steps,
                            floor,
                            g->lengths,
                            g->tokens,
                            g->confidence,
                            g->sources,
                            g->lookup ? look_up : NULL,
                            g};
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

/* Copies one sequence's proposals to its member. Returns false if they break the contract. */
static bool read_answer(const draft_group *g, uint32_t seq, bool queued, draft_member *member) {
    if (g->lengths[seq] > member->asked) return false;
    for (size_t i = 0, at = (size_t)seq * PL_DRAFT_MAX_DEPTH; i < g->lengths[seq]; i++, at++) {
        bool is_chance = g->confidence[at] >= 0 && g->confidence[at] <= 1;
        bool is_token = queued || (uint32_t)g->tokens[at] < g->vocab_size;
        if (!is_token || !is_chance || g->sources[at] >= PL_DRAFT_SOURCES) return false;
        member->tokens[i] = queued ? token_in_slot(g->first_slot + (uint32_t)at) : g->tokens[at];
        member->confidence[i] = g->confidence[at];
        member->sources[i] = g->sources[at];
    }
    member->offered = g->lengths[seq];
    member->queued = queued && member->offered;
    return true;
}

void group_draft(draft_group *g, draft_call call, float floor) {
    bool queued = false;
    pl_status status = ask(g, call, floor, &queued);
    if (call == CALL_PREVIEW && status == PL_ERR_UNSUPPORTED) return;
    for (uint32_t seq = 0; seq < g->count; seq++) {
        draft_member *member = group_member(g, g->requests[seq]);
        if (takes_part(member, call) && (status != PL_OK || !read_answer(g, seq, queued, member)))
            member->state = MEMBER_DETACHED;
    }
    /* A sequence with an invalid answer stays in the group until the round is over, as the contract requires. */
    if (status != PL_OK || call == CALL_PREVIEW) group_sweep(g);
}

/* An id outside the vocabulary ends the draft. If the pass has already verified it, it matched no sampled token and was
 * rejected. */
void group_resolve(draft_group *g, const pl_token *slots) {
    for (uint32_t seq = 0; seq < g->count; seq++) {
        draft_member *member = group_member(g, g->requests[seq]);
        for (uint32_t i = 0; member->queued && i < member->offered; i++) {
            if (slots) member->tokens[i] = slots[slot_of_token(member->tokens[i])];
            if ((uint32_t)member->tokens[i] >= g->vocab_size) member->offered = i;
        }
        member->queued = false;
    }
}

/* ---- Taking tokens in ---- */

typedef pl_status (*update_call)(void *group, const pl_draft_update *update, pl_error *error);

/* Gives the drafter the next g->lengths[seq] tokens of each sequence. All of them are from this step. */
static void update(draft_group *g, update_call call, draft_context context, bool with_candidates) {
    bool any = false;
    for (uint32_t seq = 0; seq < g->count; seq++) {
        const draft_request *r = g->requests[seq];
        uint32_t from = r->members[g->drafter_index].processed;
        bool takes = g->lengths[seq] > 0;
        any |= takes;
        g->kept[seq] = r->sequence->tokens + from;
        size_t batch_row = r->first_row + from - r->position;
        g->context[seq] = takes && context.values ? context.values + batch_row * context.stride : NULL;
        g->verified_counts[seq] = takes && with_candidates ? r->verified_count : 0;
        g->verified[seq] = r->verified;
    }
    if (!any) return;
    pl_draft_update tokens = {sizeof tokens,      g->lengths,  g->kept,       context.values ? g->context : NULL,
                              g->verified_counts, g->verified, context.stride};
    pl_status status = call(g->handle, &tokens, &(pl_error){0});
    for (uint32_t seq = 0; seq < g->count; seq++) {
        draft_member *member = group_member(g, g->requests[seq]);
        member->processed += g->lengths[seq];
        member->in_round = false;
        if (status != PL_OK && g->lengths[seq]) member->state = MEMBER_DETACHED;
    }
    group_sweep(g);
}

/* The pass may have verified another drafter's proposals. This drafter's own still count as accepted, as far as they
 * equal the tokens that were kept. */
void group_commit(draft_group *g, draft_context context, bool with_candidates) {
    for (uint32_t seq = 0; seq < g->count; seq++) {
        const sched_sequence *q = g->requests[seq]->sequence;
        const draft_member *member = group_member(g, g->requests[seq]);
        g->lengths[seq] = 0;
        if (!member->in_round) continue;
        uint32_t first = member->processed + 1;
        g->lengths[seq] =
            1 + kv_common_prefix(member->tokens, q->tokens + first, MIN(member->offered, q->kv.length - first));
    }
    update(g, g->drafter->commit, context, with_candidates);
}

void group_consume(draft_group *g, draft_context context, bool prompts) {
    for (uint32_t seq = 0; seq < g->count; seq++) {
        const sched_sequence *q = g->requests[seq]->sequence;
        draft_member *member = group_member(g, g->requests[seq]);
        g->lengths[seq] = q->decoding == prompts ? 0 : q->kv.length - member->processed;
        if (g->lengths[seq] && !g->drafter->consume) member->state = MEMBER_OUT;
    }
    if (g->drafter->consume)
        update(g, g->drafter->consume, context, false);
    else
        group_sweep(g);
}

void group_consume_fill(draft_group *g) {
    if (!g->drafter->consume || g->drafter->tap_count) return;
    for (uint32_t seq = 0; seq < g->count; seq++) {
        const sched_sequence *q = g->requests[seq]->sequence;
        g->lengths[seq] = q->decoding ? q->rows - 1 : 0;
    }
    update(g, g->drafter->consume, (draft_context){0}, false);
}
