#include "server/common/reply.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/stats_json.h"
#include "base/cancel.h"
#include "base/mem.h"
#include "base/mix.h"
#include "base/random.h"

enum {
    ENTRIES_A_CALL = 1024,   /* tokens and their alternatives that one reply_advance formats */
    FEWEST_ENTRY_BYTES = 32, /* of a logprob in JSON, roughly */
    WHOLE_COPIES = 2,        /* a reply that is not a stream is held in pieces, and then once more as a whole */
};

/* ---- Memory ---- */

static size_t choice_memory(const reply *r, const reply_choice *c) {
    size_t text = c->text.length + c->reasoning.length + c->origins.length;
    for (size_t k = 0; k < CHOICE_LISTS; k++) text += c->lists[k].length;
    for (size_t i = 0; i < c->blocks.count; i++) text += sizeof(block) + c->blocks.items[i].text.length;
    /* A dialect may repeat the prompt with each choice. */
    if (!r->query.stream) text = text * WHOLE_COPIES + c->prompt->text.length;
    return sizeof *c + text + pl_request_memory(c->request);
}

void reply_charge(reply *r, size_t unsent, refusal *why) {
    size_t bytes = r->body_bytes + unsent;
    for (size_t i = 0; i < r->choice_count; i++) bytes += choice_memory(r, &r->choices[i]);
    budget_resize(&r->memory, bytes, why);
}

/* Spares the work on a reply whose own limits show that its logprobs cannot be held. */
static void check_logprobs_fit(const reply *r, refusal *why) {
    const query *q = &r->query;
    if (q->stream || !q->options.logprobs || q->options.max_tokens == PL_NO_LIMIT) return;
    size_t tokens = q->prompt_count * q->n * MIN(q->options.max_tokens, r->service->info->context_size);
    budget_check(r->memory.of, tokens * (1 + q->options.top_logprobs) * FEWEST_ENTRY_BYTES * WHOLE_COPIES, why);
}

static void free_texts(reply_choice *c) {
    blocks_free(&c->blocks);
    c->blocks = (block_list){0};
    buf_free(&c->text);
    buf_free(&c->reasoning);
    buf_free(&c->origins);
    for (size_t k = 0; k < CHOICE_LISTS; k++) buf_free(&c->lists[k]);
}

/* ---- Submitting ---- */

/* The first choice uses the seed itself, so that it equals the same request with n = 1. The others scramble it, so
 * that they do not repeat the first choice of a neighbouring seed. */
static uint64_t seed_of_choice(uint64_t seed, size_t sibling) {
    return sibling ? mix_bits(mix_bits(seed) + sibling) >> SEED_SPARE_BITS : seed;
}

static void submit_choice(reply *r, size_t index, refusal *why) {
    const query *q = &r->query;
    size_t sibling = index % q->n;
    query_prompt *prompt = &q->prompts[index / q->n];
    reply_choice *c = &r->choices[index];
    *c = (reply_choice){.index = index, .prompt = prompt, .seed = seed_of_choice(q->options.seed, sibling)};

    if (r->endpoint->choice_state_size) {
        c->state = mem_zalloc(1, r->endpoint->choice_state_size);
        if (!refuse_unless_allocated(why, c->state)) return;
    }

    pl_request_options options = q->options;
    options.seed = c->seed;
    if (index && !sibling) options.peer = r->choices[0].request;
    if (sibling) {
        options.sibling = r->choices[index - sibling].request;
    } else if (prompt->tokens) {
        options.tokens = prompt->tokens;
        options.token_count = prompt->token_count;
    } else {
        options.chat = (pl_string){prompt->chat.data, prompt->chat.length};
        options.text = prompt->text;
    }
    pl_error error;
    pl_status status = pl_request_submit(r->service->engine, &options, &c->request, &error);
    buf_free(&prompt->chat);
    if (!refuse_unless_ok(why, status, &error)) return;
    if (q->echo) buf_append(&c->text, prompt->text.data, prompt->text.length);
    budget_resize(&r->memory, r->memory.bytes + choice_memory(r, c), why);
}

static void submit_choices(reply *r, refusal *why) {
    size_t count = r->query.prompt_count * r->query.n;
    check_logprobs_fit(r, why);
    if (why->status || !budget_resize(&r->memory, r->body_bytes, why)) return;
    r->choices = mem_zalloc(count, sizeof *r->choices);
    if (!refuse_unless_allocated(why, r->choices)) return;
    r->choice_count = r->running = count;
    for (size_t i = 0; i < count && !why->status; i++) {
        if (cancel_requested())
            refuse(why, 503, NULL, "the request was cancelled");
        else
            submit_choice(r, i, why);
    }
}

/* The salt divides the prefix cache, the disk tier and the drafters' memory. No JSON string starts with the byte 0xFF,
 * so no client of a server without keys can spell a key's salt and reach its files in a shared folder. */
static void salt_with_key(reply *r, const key_digest *key, refusal *why) {
    pl_string *salt = &r->query.options.cache_salt;
    buf_puts(&r->salt, "\xFF");
    buf_append(&r->salt, key->bytes, sizeof key->bytes);
    buf_append(&r->salt, salt->data, salt->length);
    if (refuse_unless_allocated(why, !r->salt.failed)) *salt = buf_string(&r->salt);
}

reply *reply_create(const endpoint *e, json_t *body, const caller *from, const service *s, refusal *why) {
    reply *r = mem_zalloc(1, sizeof *r);
    if (refuse_unless_allocated(why, r)) {
        *r = (reply){
            .endpoint = e, .service = s, .created = time(NULL), .body_bytes = from->body_bytes, .memory.of = s->memory};
        snprintf(r->id, sizeof r->id, "%s%016" PRIx64, e->id_prefix, random_bits());
        const fields f = {.object = body, .refusal = why};
        query_read_common(&r->query, &f, s);
        e->read(&r->query, &f, s);
        r->query.options.t_entry_us = from->t_entry_us;
        if (from->has_key) salt_with_key(r, &from->key, why);
    }
    json_decref(body);
    if (r && !why->status) submit_choices(r, why);
    if (r && why->status) query_name_rule(&r->query, why);
    if (!why->status) return r;
    reply_destroy(r);
    return NULL;
}

void reply_destroy(reply *r) {
    if (!r) return;
    for (size_t i = 0; i < r->choice_count; i++) {
        reply_choice *c = &r->choices[i];
        pl_request_release(c->request);
        free_texts(c);
        mem_free(c->state);
    }
    mem_free(r->choices);
    budget_release(&r->memory);
    query_free(&r->query);
    buf_free(&r->salt);
    mem_free(r);
}

void reply_cancel(reply *r) {
    for (size_t i = 0; i < r->choice_count; i++) pl_request_cancel(r->choices[i].request);
}

/* ---- Answering ---- */

static void count_event(reply *r, reply_choice *c, const pl_event *event, metrics *m) {
    if (event->kind == PL_EVENT_TOKEN) {
        if (c->generated++) metrics_observe(&m->inter_token, (double)(event->t_us - c->last_token_us) / 1e6);
        c->last_token_us = event->t_us;
    } else if (event->kind == PL_EVENT_DONE) {
        c->done = event;
        r->running--;
        metrics_count_finish(m, event->stats);
    }
}

static void note_origin(buf *origins, pl_origin origin) {
    static const char *const names[] = {"sampled", "drafted", "forced", "predicted"};
    buf_printf(list_next_item(origins), "\"%s\"", names[origin]);
}

static void take_event(const reply *r, reply_choice *c, const pl_event *event, refusal *why) {
    if (event->kind != PL_EVENT_DONE && r->endpoint->note_token) r->endpoint->note_token(r, c, event);
    if (event->kind == PL_EVENT_PROMPT_TOKEN) return;
    if (event->kind == PL_EVENT_TOKEN && r->query.return_origins) note_origin(&c->origins, event->origin);
    buf_append(&c->text, event->text.data, event->text.length);
    buf_append(&c->reasoning, event->reasoning.data, event->reasoning.length);
    if (event->error && !why->status) {
        refuse(why, event->error->status == PL_ERR_INVALID ? 400 : 500, NULL, "%s", event->error->message);
        why->loggable = SIZE_MAX; /* the engine sees only tokens, and quotes none */
    }
    if (event->reasoning.length) c->reasoning_tokens = c->generated;

    bool failed = !blocks_add(&c->blocks, event) || c->text.failed || c->reasoning.failed || c->origins.failed;
    for (size_t k = 0; k < CHOICE_LISTS; k++) failed |= c->lists[k].failed;
    refuse_unless_allocated(why, !failed);
}

static void stream_choice(const reply *r, reply_choice *c, buf *out) {
    r->endpoint->write_delta(r, c, out);
    c->opened = true;
    buf_truncate(&c->text, 0);
    buf_truncate(&c->reasoning, 0);
    buf_truncate(&c->origins, 0);
    for (size_t k = 0; k < CHOICE_LISTS; k++) buf_truncate(&c->lists[k], 0);
    if (c->done) r->endpoint->write_finish(r, c, out);
}

void reply_advance(reply *r, metrics *m, buf *out, size_t room, refusal *why) {
    size_t entries = 0;
    r->has_more = false;
    for (size_t i = 0; i < r->choice_count; i++) {
        reply_choice *c = &r->choices[(r->next_choice + i) % r->choice_count];
        for (const pl_event *event; !c->done && (event = pl_request_next(c->request, 0));) {
            count_event(r, c, event, m);
            if (!out) continue;
            take_event(r, c, event, why);
            if (why->status) return;
            if (r->query.stream && event->kind != PL_EVENT_PROMPT_TOKEN) stream_choice(r, c, out);
            entries += 1 + event->top_count;
            r->has_more = entries >= ENTRIES_A_CALL;
            if (out->length < room && !r->has_more) continue;
            r->next_choice = c->index + 1;
            return;
        }
    }
}

void reply_write_whole(reply *r, buf *out) {
    json_t *whole = r->endpoint->whole(r);
    for (size_t i = 0; i < r->choice_count; i++) free_texts(&r->choices[i]);
    node_write(out, whole);
}

void reply_write_start(reply *r, buf *out) {
    if (r->endpoint->write_start) r->endpoint->write_start(r, &r->choices[0], out);
}

void reply_write_keep_alive(reply *r, buf *out) {
    if (r->endpoint->write_keep_alive) r->endpoint->write_keep_alive(r, &r->choices[0], out);
}

void reply_write_failure(reply *r, const refusal *why, buf *out) {
    r->endpoint->write_failure(r, &r->choices[0], why, out);
}

/* ---- Statistics ---- */

token_totals reply_totals(const reply *r) {
    token_totals totals = {.has_prediction = r->query.options.prediction.length > 0};
    for (size_t i = 0; i < r->choice_count; i++) {
        const pl_stats *stats = r->choices[i].done->stats;
        totals.prompt += stats->prompt_tokens;
        totals.cached += stats->cached_tokens;
        totals.generated += stats->generated_tokens;
        totals.reasoning += r->choices[i].reasoning_tokens;
        if (!stats->fill || !totals.has_prediction) continue; /* fill also verifies its own guesses at a layout */
        totals.prediction_accepted += stats->fill->verify_accepted;
        totals.prediction_rejected += stats->fill->verify_rejected;
    }
    return totals;
}

json_t *reply_stats(const reply_choice *c) {
    return stats_json(c->done->stats);
}

static void add_warning(buf *warnings, const char *text) {
    if (text) buf_printf(warnings, "%s%s", warnings->length ? "; " : "", text);
}

json_t *reply_add_stats(json_t *object, const reply *r, const reply_choice *c) {
    buf warnings = {0};
    add_warning(&warnings, c->done->stats->warning);
    if (r->query.warnings & WARN_PROVIDERS_TOOL)
        add_warning(&warnings, "a tool that only its provider can run was left out of 'tools'");
    if (r->query.warnings & WARN_LARK)
        add_warning(&warnings, "a tool's Lark grammar was shown to the model, but not enforced");
    if (warnings.length || warnings.failed) object = node_set(object, "warning", node_take_text(&warnings));
    object = node_set(object, "timings", stats_json_timings(c->done->stats));
    return node_set(object, "stats", reply_stats(c));
}
