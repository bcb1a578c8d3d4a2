#include "server/openai/choices.h"

#include "api/stats_json.h"
#include "server/common/sse.h"
#include "server/openai/objects.h"

static json_t *finish_reason(const reply_choice *c) {
    pl_finish finish = c->done->stats->finish;
    bool called = false;
    if (finish == PL_FINISH_STOP && blocks_end_in_call(&c->blocks, &called) != PL_OK) return NULL;
    return json_string(called ? "tool_calls" : stats_finish_name(finish));
}

static json_t *choice_node(const reply *r, reply_choice *c, json_t *content, bool finished) {
    json_t *choice = node_merge(json_pack("{sI}", "index", (json_int_t)c->index), content);
    if (r->query.return_origins) choice = node_set(choice, "origins", node_take_list(&c->origins));
    choice = node_set(choice, "finish_reason", finished ? finish_reason(c) : json_null());
    return finished && r->choice_count > 1 ? node_set(choice, "stats", reply_stats(c)) : choice;
}

static json_t *completion(const char *object, const reply *r, json_t *choices, bool with_usage) {
    json_t *node = json_pack("{ss ss sI so ss so}", "id", r->id, "object", object, "created", (json_int_t)r->created,
                             "model", node_string(r->service->config->model_name), "system_fingerprint",
                             "paceline-" PACELINE_VERSION, "choices", choices);
    if (with_usage) return reply_add_stats(node_set(node, "usage", openai_usage(reply_totals(r))), r, &r->choices[0]);
    return r->query.include_usage ? node_set(node, "usage", json_null()) : node;
}

void choices_write_chunk(const char *object, const reply *r, reply_choice *c, json_t *content, buf *out) {
    sse_write_data(out, completion(object, r, json_pack("[o]", choice_node(r, c, content, false)), false));
}

void choices_write_finish(const char *object, const reply *r, reply_choice *c, json_t *content, buf *out) {
    bool is_last = !r->running, usage_apart = r->query.include_usage;
    json_t *choices = json_pack("[o]", choice_node(r, c, content, true));
    sse_write_data(out, completion(object, r, choices, is_last && !usage_apart));
    if (!is_last) return;
    if (usage_apart) sse_write_data(out, completion(object, r, json_array(), true));
    buf_puts(out, "data: [DONE]\n\n");
}

json_t *choices_whole(const char *object, const reply *r, json_t *(*content)(const reply *r, reply_choice *c)) {
    json_t *choices = json_array();
    for (reply_choice *c = r->choices; c < r->choices + r->choice_count; c++)
        choices = node_append(choices, choice_node(r, c, content(r, c), true));
    return completion(object, r, choices, true);
}
