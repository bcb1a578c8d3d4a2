#include "server/llama/completion.h"

#include "options/describe.h"
#include "options/request.h"
#include "server/common/foreign.h"
#include "server/common/sse.h"
#include "server/openai/objects.h"

static const route_fields accepted = {.in_request = "prompt n_probs"};

enum { TOKENS, PROBABILITIES }; /* in reply_choice.lists */

static void read_request(query *q, const fields *f, const service *s) {
    q->return_tokens = fields_bool(f, "return_tokens", false);
    q->options.top_logprobs = (uint32_t)fields_integer(f, "n_probs", 0, QUERY_MAX_TOP_LOGPROBS, 0);
    q->options.logprobs = q->options.top_logprobs > 0;
    query_read_prompts(q, f, s);
    foreign_refuse(f, &accepted, FOREIGN_PROMPT);
    foreign_refuse(f, &accepted, FOREIGN_REPLY);
    for (size_t i = 0; i < q->prompt_count && !f->refusal->status; i++)
        query_prompt_decode(&q->prompts[i], s, f->refusal);
}

static void note_token(const reply *r, reply_choice *c, const pl_event *event) {
    if (r->query.return_tokens || r->query.stream) buf_printf(list_next_item(&c->lists[TOKENS]), "%d", event->token);
    if (r->query.options.logprobs) openai_write_logprob(list_next_item(&c->lists[PROBABILITIES]), r->service, event);
}

json_t *llama_settings(const pl_request_options *o, int64_t seed, const pl_engine_info *info) {
    pl_request_options in_force = *o;
    request_defaults_apply(&in_force, info);
    json_t *settings = json_pack("{sI}", "seed", (json_int_t)seed);
    FOR_EACH_REQUEST_OPTION(option) {
        if (!option->on_every_route || option->type == OPTION_LIST || option == REQUEST_OPTION(seed)) continue;
        buf value = {0};
        option_write_value(option, option_get(option, &in_force), &value);
        settings = node_set(settings, option_name_in(option, API_LLAMA), node_take_verbatim(&value));
    }
    return settings;
}

static const char *stop_type(const pl_event *done) {
    if (done->stats->finish == PL_FINISH_LENGTH) return "limit";
    return done->stop_index >= 0 ? "word" : "eos";
}

/* What a chunk and a final result have in common. */
static json_t *take_progress(const reply *r, reply_choice *c, bool stop) {
    size_t prompt_tokens;
    pl_request_prompt(c->request, &prompt_tokens);
    json_t *node = json_pack("{sI si sI sI so so}", "index", (json_int_t)c->index, "id_slot", -1, "tokens_predicted",
                             (json_int_t)c->generated, "tokens_evaluated", (json_int_t)prompt_tokens, "content",
                             node_take_text(&c->text), "tokens", node_take_list(&c->lists[TOKENS]));
    if (r->query.options.logprobs && (!r->query.stream || c->lists[PROBABILITIES].length))
        node = node_set(node, "completion_probabilities", node_take_list(&c->lists[PROBABILITIES]));
    return node_set(node, "stop", json_boolean(stop));
}

/* Takes over `prompt`. */
static json_t *take_result(const reply *r, reply_choice *c, json_t *prompt) {
    const pl_stats *stats = c->done->stats;
    const pl_request_options *options = &r->query.options;
    pl_string stopping_word = c->done->stop_index >= 0 ? options->stop[c->done->stop_index] : (pl_string){0};
    token_totals totals = {
        .prompt = stats->prompt_tokens, .cached = stats->cached_tokens, .generated = stats->generated_tokens};
    json_t *ending =
        json_pack("{ss sb sI so so so so so}", "stop_type", stop_type(c->done), "truncated", false, "tokens_cached",
                  totals.cached, "stopping_word", node_text(stopping_word), "model",
                  node_string(r->service->config->model_name), "prompt", prompt, "generation_settings",
                  llama_settings(options, (int64_t)c->seed, r->service->info), "usage", openai_usage(totals));
    return reply_add_stats(node_merge(take_progress(r, c, true), ending), r, c);
}

/* One result stands alone, and several make an array. The choices of one prompt share its node. */
static json_t *whole_results(const reply *r) {
    if (r->choice_count == 1) return take_result(r, r->choices, node_text(r->choices->prompt->text));
    json_t *results = json_array();
    for (size_t first = 0; first < r->choice_count; first += r->query.n) {
        json_t *prompt = node_text(r->choices[first].prompt->text);
        for (size_t i = first; i < first + r->query.n; i++)
            results = node_append(results, take_result(r, &r->choices[i], json_incref(prompt)));
        json_decref(prompt);
    }
    return results;
}

static void write_delta(const reply *r, reply_choice *c, buf *out) {
    if (reply_choice_has_news(c)) sse_write_data(out, take_progress(r, c, false));
}

/* The stream ends with this result, whose "stop" is true. There is no [DONE]. */
static void write_finish(const reply *r, reply_choice *c, buf *out) {
    sse_write_data(out, take_result(r, c, node_text(c->prompt->text)));
}

const endpoint llama_completion = {
    .id_prefix = "cmpl-",
    .read = read_request,
    .note_token = note_token,
    .whole = whole_results,
    .stream_type = SSE_CONTENT_TYPE,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_failure = openai_write_failure,
    .write_keep_alive = openai_write_keep_alive,
};
