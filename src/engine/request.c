/* Creates a request from its spec, and turns its tokens into text and events. */
#include "engine/request.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "engine/stops.h"

static sibling_set *join_siblings(const request_spec *spec) {
    static _Atomic uint64_t private_sets;
    if (spec->sibling) {
        atomic_fetch_add(&spec->sibling->siblings->members, 1);
        return spec->sibling->siblings;
    }
    sibling_set *f = mem_alloc(1, sizeof *f);
    if (!f) return NULL;
    store_key key;
    if (!key_extend(&(store_key){0}, spec->cache_salt.data, spec->cache_salt.length, &key)) {
        mem_free(f);
        return NULL;
    }
    memcpy(f->salt.hash, key.bytes, sizeof f->salt.hash);
    f->salt.family = spec->cache_prompt ? 0 : atomic_fetch_add(&private_sets, 1) + 1;
    atomic_init(&f->members, 1);
    return f;
}

/* A token is scored or sampled from the logits of the position before it. */
static uint32_t first_logits_needed(const engine_request *r, const request_spec *spec) {
    if (r->first_scored == spec->prompt_count && !spec->max_tokens) return spec->prompt_count;
    return r->first_scored ? r->first_scored - 1 : 0;
}

static bool copy_prompt(engine_request *r, const request_spec *spec) {
    size_t longest = (size_t)spec->prompt_count + spec->max_tokens;
    r->tokens = mem_alloc(longest, sizeof *r->tokens);
    r->sequence = (sched_sequence){
        .tokens = r->tokens,
        .prompt_count = spec->prompt_count,
        .known = spec->prompt_count,
        .logits_from = first_logits_needed(r, spec),
        .kv = {.salt = r->siblings->salt, .pages = mem_alloc(ceil_div(longest, PAGE_TOKENS), sizeof(uint32_t))},
    };
    r->sequence.kv.window_pages = mem_zalloc(ceil_div(longest, PAGE_TOKENS), sizeof(uint32_t));
    if (!r->tokens || !r->sequence.kv.pages || !r->sequence.kv.window_pages) return false;
    memcpy(r->tokens, spec->prompt, spec->prompt_count * sizeof *r->tokens);
    return true;
}

static bool is_end_token(const engine_config *config, pl_token token) {
    for (uint32_t i = 0; i < config->end_token_count; i++)
        if (config->end_tokens[i] == token) return true;
    return false;
}

/* Recurrent and windowed state can be reused only where a snapshot was taken, so this marks where later prompts are
 * likely to need one. They tend to repeat this prompt, or to differ from it after a message: the first, which holds the
 * instructions, or one of the last two, which get answered, edited, or stripped of their reasoning. */
static void mark_snapshot_positions(engine_request *r, const engine_config *config) {
    sched_sequence *q = &r->sequence;
    kv_mark(&q->kv, q->prompt_count - 1);
    if (q->kv.salt.family) return;
    uint32_t first = 0, last[2] = {0};
    for (uint32_t end = 2; end < q->prompt_count; end++) { /* at the very start an end token only stands for BOS */
        if (!is_end_token(config, r->tokens[end - 1])) continue;
        if (!first) first = end;
        last[0] = last[1];
        last[1] = end;
    }
    kv_mark(&q->kv, first);
    kv_mark(&q->kv, last[0]);
    kv_mark(&q->kv, last[1]);
}

/* Returns the place after the last ban. */
static pl_logit_bias *write_bans(pl_logit_bias *out, const pl_token *tokens, size_t count) {
    for (size_t i = 0; i < count; i++) *out++ = (pl_logit_bias){tokens[i], -INFINITY};
    return out;
}

static bool copy_sampling(engine_request *r, const engine_config *config, const request_spec *spec) {
    size_t own = spec->sampling.bias_count, count = own + config->suppressed_count;
    r->ending_count = config->end_token_count + spec->stop_token_count;
    r->bias = mem_alloc(count + r->ending_count, sizeof *r->bias);
    r->top = mem_alloc(spec->top_logprobs, sizeof *r->top);
    if (!r->bias || !r->top) return false;
    if (own) memcpy(r->bias, spec->sampling.bias, own * sizeof *r->bias);
    pl_logit_bias *ban = write_bans(r->bias + own, config->suppressed_tokens, config->suppressed_count);
    r->endings = ban;
    ban = write_bans(ban, config->end_tokens, config->end_token_count);
    write_bans(ban, spec->stop_tokens, spec->stop_token_count);
    r->sampling = spec->sampling;
    r->device_may_pick = sample_params_suit_device(&r->sampling);
    r->sampling.bias = r->bias;
    r->sampling.bias_count = count + (spec->ignore_eos ? config->end_token_count : 0);
    if (!dry_is_on(&spec->dry)) return true;
    r->sampling.dry = dry_create(&spec->dry, config->tokenizer, spec->prompt_count + spec->max_tokens);
    return r->sampling.dry != NULL;
}

static bool copy_stops(engine_request *r, const request_spec *spec) {
    r->stops = mem_alloc(spec->stop_count, sizeof *r->stops);
    for (uint32_t i = 0; i < spec->stop_count; i++)
        buf_append(&r->stop_text, spec->stops[i].data, spec->stops[i].length);
    if (!r->stops || r->stop_text.failed) return false;
    for (const char *text = r->stop_text.data; r->stop_count < spec->stop_count; r->stop_count++) {
        r->stops[r->stop_count] = (pl_string){text, spec->stops[r->stop_count].length};
        text += spec->stops[r->stop_count].length;
    }
    return true;
}

static bool init_speculation(engine_request *r, const speculation_config *config, const request_spec *spec) {
    if (!r->max_tokens) return true;
    guide_spec known = {spec->grammar, spec->prediction, spec->prediction_count,
                        r->max_tokens, config->fill,     r->logprobs};
    if (guide_init(&r->guide, &known, NULL) != PL_OK) return false;
    if (!config->drafter_count && !r->guide.fills) return true;
    r->draft =
        (draft_request){&r->sequence, &r->sampling, &r->guide, .max_count = r->sequence.prompt_count + r->max_tokens};
    r->sequence.draft = &r->draft;
    return !config->drafter_count ||
           tally_init(&r->draft.tally, config->drafters, config->drafter_count, r->max_tokens, config->phase_timing);
}

static void join_group(engine_request *r, const request_spec *spec) {
    static _Atomic uint64_t groups;
    const engine_request *earlier = spec->peer ? spec->peer : spec->sibling;
    r->is_first_in_group = !earlier;
    r->sequence.group = earlier ? earlier->sequence.group : atomic_fetch_add(&groups, 1) + 1;
}

void request_measure(engine_request *r) {
    /* The ids, the disk tier's copy with its keys, and the penalties' and the statistics' entries. Room for tokens that
     * have yet to come is address space, and takes no memory. */
    enum { BYTES_A_TOKEN = 16 };
    matcher *m = r->guide.matcher;
    r->memory = r->fixed_memory + (size_t)r->sequence.known * BYTES_A_TOKEN + (m ? matcher_memory(m) : 0);
    if (m) r->sequence.host_work = matcher_take_work(m);
}

engine_request *request_create(const engine_config *config, const request_spec *spec) {
    engine_request *r = mem_zalloc(1, sizeof *r);
    if (!r) return NULL;
    r->max_tokens = spec->max_tokens;
    r->min_tokens = spec->min_tokens;
    r->top_logprobs = spec->top_logprobs;
    r->logprobs = spec->logprobs;
    r->first_with_logits = spec->prompt_count - MIN(spec->prompt_logits, spec->prompt_count);
    r->first_scored = spec->prompt_logprobs ? 0 : r->first_with_logits;
    r->prompt_decoder =
        token_decoder_start(config->tokenizer, DECODE_SHOW_CONTROL | (r->first_scored ? 0 : DECODE_TEXT_START));
    r->decoder = token_decoder_start(config->tokenizer, spec->decode_flags);
    r->splitter = spec->splitter;
    r->shown_controls = spec->shown_controls ? mem_strdup(spec->shown_controls) : NULL;
    r->stop_index = -1;
    timeline_init(&r->timeline, spec->t_entry_us, spec->prompt_count);
    mailbox_init(&r->mailbox, config->runner->vocab_size);
    r->siblings = join_siblings(spec);
    if (r->siblings && (r->shown_controls || !spec->shown_controls) && copy_prompt(r, spec) &&
        copy_sampling(r, config, spec) && copy_stops(r, spec) && init_speculation(r, &config->speculation, spec)) {
        mark_snapshot_positions(r, config);
        join_group(r, spec);
        r->fixed_memory = sizeof *r + r->sampling.bias_count * sizeof *r->bias + r->stop_text.length +
                          spec->prediction_count * sizeof(pl_token);
        request_measure(r);
        return r;
    }
    request_destroy(r, NULL);
    return NULL;
}

void request_destroy(engine_request *r, kv_cache *cache) {
    if (r->siblings && atomic_fetch_sub(&r->siblings->members, 1) == 1) {
        if (cache && r->siblings->salt.family) kv_forget(cache, &r->siblings->salt);
        mem_free(r->siblings);
    }
    store_discard_request(r->disk);
    mem_free(r->tokens);
    mem_free(r->sequence.kv.pages);
    mem_free(r->sequence.kv.window_pages);
    mem_free(r->bias);
    dry_destroy(r->sampling.dry);
    mem_free(r->top);
    mem_free(r->stops);
    guide_free(&r->guide);
    tally_free(&r->draft.tally);
    buf_free(&r->stop_text);
    mem_free(r->shown_controls);
    reasoning_free(&r->splitter);
    buf_free(&r->decoded);
    buf_free(&r->reasoning);
    buf_free(&r->unsent);
    mailbox_free(&r->mailbox);
    mem_free(r);
}

bool request_ends_at(const engine_request *r, pl_token token) {
    for (uint32_t i = 0; i < r->ending_count; i++)
        if (r->endings[i].token == token) return true;
    return false;
}

/* ---- Events ---- */

static bool lost_text(const engine_request *r) {
    return r->decoded.failed || r->reasoning.failed || r->unsent.failed;
}

/* Sends the new reasoning and the first `length` bytes of the unsent text with the event. */
static pl_status post(engine_request *r, pl_event *event, size_t length) {
    event->t_us = clock_now_us();
    event->text = (pl_string){r->unsent.data, length};
    event->top = r->top;
    event->top_count = isnan(event->logprob) ? 0 : r->top_logprobs;
    event->reasoning = buf_string(&r->reasoning);
    if (lost_text(r) || !mailbox_post(&r->mailbox, event)) return error_no_memory(&r->error);
    buf_drop_front(&r->unsent, length);
    buf_truncate(&r->reasoning, 0);
    return PL_OK;
}

pl_status request_emit_prompt_token(engine_request *r, uint32_t position, float logprob, const float *logits) {
    const tokenizer *t = r->prompt_decoder.tokenizer;
    pl_token token = r->tokens[position];
    bool added_bos = position == 0 && tokenizer_adds_bos(t) && token == tokenizer_bos(t);
    if (!added_bos) token_decoder_push(&r->prompt_decoder, token, &r->unsent);
    if (position + 1 == r->sequence.prompt_count) token_decoder_finish(&r->prompt_decoder, &r->unsent);
    pl_event event = {.kind = PL_EVENT_PROMPT_TOKEN, .token = token, .logprob = logprob};
    if (position >= r->first_with_logits) event.logits = logits;
    return post(r, &event, r->unsent.length);
}

/* Whether the newest token comes after the first min_tokens. */
static bool may_stop(const engine_request *r) {
    return r->sequence.known - r->sequence.prompt_count > r->min_tokens;
}

/* Control tokens and end tokens give no text to search, so a stop string is compared with their spelling. */
static int32_t find_stop_spelled_by(const engine_request *r, pl_token token, bool is_end) {
    const tokenizer *t = r->decoder.tokenizer;
    if (!is_end && !(tokenizer_is_control(t, token) && may_stop(r))) return -1;
    return stops_find(r->stops, r->stop_count, tokenizer_token_bytes(t, token));
}

/* Stop strings do not apply inside the reasoning. One that equals its closing marker, though, ends the reply there. */
static int32_t stop_after_reasoning(const engine_request *r) {
    for (uint32_t i = 0; i < r->stop_count; i++) {
        size_t end = 0;
        if (marker_take(r->splitter.markers.close, r->stops[i], &end, true) == MARKER_MATCHES &&
            end == r->stops[i].length)
            return (int32_t)i;
    }
    return -1;
}

/* Before min_tokens a whole stop string is ordinary text, but the start of one is held back as always. */
static stop_verdict scan_unsent(const engine_request *r) {
    for (size_t from = 0;;) {
        stop_verdict verdict =
            stops_scan(r->stops, r->stop_count, buf_text(&r->unsent) + from, r->unsent.length - from);
        verdict.length += from;
        if (verdict.index < 0 || may_stop(r)) return verdict;
        from = verdict.length + 1;
    }
}

/* Splits the decoded text, and looks for a stop string in the content. Returns how much of that can be sent. */
static size_t take_decoded(engine_request *r, bool last) {
    bool had_reasoned = r->splitter.has_reasoned;
    if (last) token_decoder_finish(&r->decoder, &r->decoded);
    reasoning_feed(&r->splitter, buf_string(&r->decoded), last, &r->reasoning, &r->unsent);
    buf_truncate(&r->decoded, 0);
    stop_verdict verdict = {0, r->splitter.has_reasoned && !had_reasoned && may_stop(r) ? stop_after_reasoning(r) : -1};
    if (verdict.index < 0) verdict = scan_unsent(r);
    r->stop_index = verdict.index;
    return last && verdict.index < 0 ? r->unsent.length : verdict.length;
}

static void decode(engine_request *r, pl_token token) {
    const tokenizer *t = r->decoder.tokenizer;
    pl_string spelling = tokenizer_token_bytes(t, token);
    token_decoder_push(&r->decoder, token, &r->decoded);
    if (r->shown_controls && tokenizer_is_control(t, token) && strstr(r->shown_controls, spelling.data))
        buf_append(&r->decoded, spelling.data, spelling.length);
}

pl_status request_emit_token(engine_request *r, pl_token token, float logprob, pl_origin origin, bool is_end) {
    r->tokens[r->sequence.known++] = token;
    int32_t named = find_stop_spelled_by(r, token, is_end);
    if (!is_end && named < 0) decode(r, token);
    size_t length = take_decoded(r, named >= 0);
    if (r->stop_index < 0) r->stop_index = named;
    pl_event event = {.kind = PL_EVENT_TOKEN, .origin = origin, .token = token, .logprob = logprob};
    TRY(post(r, &event, length));
    timeline_note_token(&r->timeline, event.t_us);
    return PL_OK;
}

void request_emit_done(engine_request *r) {
    pl_stats *stats = &r->timeline.stats;
    if (tally_is_armed(&r->draft.tally)) tally_finish(&r->draft.tally, stats);
    guide_finish(&r->guide, stats);
    size_t length = 0;
    if (r->stop_index < 0) {
        length = take_decoded(r, true);
        if (r->stop_index >= 0 && stats->finish == PL_FINISH_LENGTH) stats->finish = PL_FINISH_STOP;
    }
    buf_truncate(&r->unsent, length);
    if (lost_text(r)) {
        stats->finish = PL_FINISH_ERROR;
        (void)error_no_memory(&r->error);
    }
    pl_event done = {
        .size = sizeof(pl_event),
        .kind = PL_EVENT_DONE,
        .t_us = r->finished_us,
        .text = {buf_text(&r->unsent), r->unsent.length},
        .reasoning = buf_string(&r->reasoning),
        .token = TOKEN_NONE,
        .logprob = NAN,
        .stats = stats,
        .stop_index = r->stop_index,
        .error = stats->finish == PL_FINISH_ERROR ? &r->error : NULL,
    };
    mailbox_close(&r->mailbox, &done);
}
