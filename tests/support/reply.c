#include "support/reply.h"

#include <math.h>
#include <string.h>

static void append(char *text, pl_string more) {
    size_t length = strlen(text);
    for (size_t i = 0; i < more.length && length + 1 < REPLY_MOST_TEXT; i++)
        if (more.data[i]) text[length++] = more.data[i];
}

bool reply_add(reply *r, const pl_event *event) {
    if (!event) return false;
    reply_part *part = event->kind == PL_EVENT_PROMPT_TOKEN ? &r->prompt : &r->output;
    append(part->text, event->text);
    append(r->reasoning, event->reasoning);
    if (event->kind == PL_EVENT_DONE) {
        r->done = true;
        r->stop_index = event->stop_index;
        r->stats = *event->stats;
        if (r->stats.op_count) r->first_op_ms = r->stats.ops[0].ms;
        if (event->error) r->error = *event->error;
        return false;
    }
    if (part->count == REPLY_MOST_TOKENS) return true;
    if (event->top_count) part->last_alternatives[part->count] = event->top[event->top_count - 1];
    part->tokens[part->count] = event->token;
    part->logprobs[part->count++] = event->logprob;
    return true;
}

bool reply_parts_equal(const reply_part *a, const reply_part *b) {
    return memcmp((const char *)a, (const char *)b, sizeof *a) == 0;
}

bool reply_phases_tile(const reply *r) {
    const pl_stats *s = &r->stats;
    double sum = s->tokenize_ms + s->queue_ms + s->kv_reset_ms + s->embed_ms + s->prefill_wall_ms + s->sample_ms;
    return fabs(sum - s->ttft_ms) < 1e-3 && fabs((double)(s->t_first_token_us - s->t_entry_us) / 1000 - sum) < 1e-3;
}
