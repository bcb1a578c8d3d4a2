#include <inttypes.h>

#include "options/describe.h"
#include "options/request.h"
#include "server/common/dialects.h"
#include "server/common/foreign.h"

enum { TOKENS, PROBABILITIES };

static void read_request(query *q, const fields *f, const service *s) {
    q->return_tokens = fields_bool(f, "return_tokens", false);
    q->options.top_logprobs = (uint32_t)fields_integer(f, "n_probs", 0, QUERY_MAX_TOP_LOGPROBS, 0);
    q->options.logprobs = q->options.top_logprobs > 0;
    query_read_prompts(q, f, s);
    foreign_refuse(f, ROUTE_LLAMA, FOREIGN_PROMPT);
    foreign_refuse(f, ROUTE_LLAMA, FOREIGN_REPLY);
    for (size_t i = 0; i < q->prompt_count && !f->refusal->status; i++)
        query_prompt_decode(&q->prompts[i], s, f->refusal);
}

static void note_token(const reply *r, reply_choice *c, const pl_event *event) {
    if (r->query.return_tokens || r->query.stream)
        buf_printf(column_next_item(&c->columns[TOKENS]), "%d", event->token);
    if (r->query.options.logprobs)
        dialect_write_logprob(column_next_item(&c->columns[PROBABILITIES]), r->service->engine, event);
}

static void open_result(const reply *r, const reply_choice *c, buf *out) {
    size_t prompt_tokens;
    pl_request_prompt(c->request, &prompt_tokens);
    buf_printf(out, "{\"index\":%zu,\"id_slot\":-1,\"tokens_predicted\":%u,\"tokens_evaluated\":%zu", c->index,
               c->generated, prompt_tokens);
    dialect_text_member(out, "content", dialect_text_of(&c->text));
    dialect_column_member(out, "tokens", &c->columns[TOKENS]);
    if (r->query.options.logprobs && (!r->query.stream || c->columns[PROBABILITIES].length))
        dialect_column_member(out, "completion_probabilities", &c->columns[PROBABILITIES]);
}

void dialect_write_settings(buf *out, const pl_request_options *o, int64_t seed, const pl_engine_info *info) {
    pl_request_options in_force = *o;
    request_defaults_apply(&in_force, info);
    buf_printf(out, "{\"seed\":%" PRId64, seed);
    FOR_EACH_REQUEST_OPTION(option) {
        if (!option->on_every_route || option->type == OPTION_LIST || option == REQUEST_OPTION(seed)) continue;
        buf_printf(out, ",\"%s\":", option_name_in(option, API_LLAMA));
        option_write_value(option, option_get(option, &in_force), out);
    }
    buf_putc(out, '}');
}

static const char *stop_type(const pl_event *done) {
    if (done->stats->finish == PL_FINISH_LENGTH) return "limit";
    return done->stop_index >= 0 ? "word" : "eos";
}

static void write_result(const reply *r, const reply_choice *c, buf *out) {
    const pl_stats *stats = c->done->stats;
    const pl_request_options *options = &r->query.options;
    open_result(r, c, out);
    buf_printf(out, ",\"stop\":true,\"stop_type\":\"%s\",\"truncated\":false,\"tokens_cached\":%u", stop_type(c->done),
               stats->cached_tokens);
    dialect_text_member(out, "stopping_word",
                        c->done->stop_index >= 0 ? options->stop[c->done->stop_index] : (pl_string){"", 0});
    dialect_name_member(out, "model", r->service->config->model_name);
    dialect_text_member(out, "prompt", c->prompt->text);
    buf_puts(out, ",\"generation_settings\":");
    dialect_write_settings(out, options, (int64_t)c->seed, r->service->info);
    dialect_usage_members(out, (token_totals){.prompt = stats->prompt_tokens,
                                              .cached = stats->cached_tokens,
                                              .generated = stats->generated_tokens});
    dialect_stats_members(out, &r->query, stats);
    buf_putc(out, '}');
}

static void write_delta(const reply *r, reply_choice *c, buf *out) {
    if (!reply_choice_has_news(c)) return;
    buf_puts(out, "data: ");
    open_result(r, c, out);
    buf_puts(out, ",\"stop\":false}\n\n");
}

static void write_finish(const reply *r, reply_choice *c, buf *out) {
    buf_puts(out, "data: ");
    write_result(r, c, out);
    buf_puts(out, "\n\n");
}

/* One result stands alone; several make an array. */
static void write_whole(const reply *r, buf *out) {
    for (size_t i = 0; i < r->choice_count; i++) {
        if (r->choice_count > 1) buf_putc(out, i ? ',' : '[');
        write_result(r, &r->choices[i], out);
    }
    if (r->choice_count > 1) buf_putc(out, ']');
}

const dialect dialect_llama = {
    .id_prefix = "cmpl-",
    .read = read_request,
    .note_token = note_token,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_whole = write_whole,
};
