#include "routes.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "inject.h"
#include "server/dialects.h"
#include "server/server.h"
#include "support/test.h"

#define HELLO "{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"Hi\"}]}"
#define SCHEMA "{\"properties\": {\"n\": {\"const\": 1}}, \"required\": [\"n\"]}"

static const struct {
    const char *path;
    const char *body;
} routes[ROUTE_COUNT] = {
    {"/v1/chat/completions",
     "{\"messages\": [" HELLO "], \"max_tokens\": 3, \"logprobs\": true, \"stream\": true,"
     "\"chat_template_kwargs\": {\"a\": 123456789012345678901}, \"prediction\": {\"type\": \"content\", "
     "\"content\": \"a\"},"
     "\"response_format\": {\"type\": \"json_object\"}}"},
    {"/v1/completions",
     "{\"prompt\": [\"a\", [1, 2]], \"max_tokens\": 2, \"echo\": true, \"logprobs\": 1, \"n\": 2,"
     "\"stop\": [\"zz\"], \"logit_bias\": {\"5\": 1}, \"cache_salt\": \"s\",\"stop_token_ids\": [7],\"min_tokens\": 1,"
     "\"grammar\": \"root ::= [a-c]+\", \"dry_multiplier\": 1, \"dry_sequence_breakers\": [\"b\"]}"},
    {"/completion", "{\"prompt\": [1, \"a\"], \"n_predict\": 2, \"n_probs\": 1, \"guided_regex\": \"a+|b\"}"},
    {"/v1/messages",
     "{\"system\": \"Go\", \"max_tokens\": 64, \"tool_choice\": {\"type\": \"tool\", \"name\": \"f\"},"
     "\"tools\": [{\"name\": \"f\", \"input_examples\": [{}], \"input_schema\": " SCHEMA "}], \"messages\": [" HELLO ","
     "{\"role\": \"assistant\", \"content\": [{\"type\": \"tool_use\", \"id\": \"1\", \"name\": \"f\", \"input\": "
     "{}}]},"
     "{\"role\": \"user\", \"content\": [{\"type\": \"tool_result\", \"tool_use_id\": \"1\", \"content\": \"2\"}]}]}"},
    {"/v1/responses",
     "{\"instructions\": \"Go\", \"max_output_tokens\": 64, \"tool_choice\": \"required\", \"parallel_tool_calls\":"
     "false, \"tools\": [{\"type\": \"function\", \"name\": \"f\", \"parameters\": " SCHEMA "}], \"input\": ["
     "{\"role\": \"user\", \"content\": \"Hi\"}, {\"type\": \"function_call\", \"call_id\": \"1\", \"name\": \"f\","
     "\"arguments\": \"{}\"}, {\"type\": \"function_call_output\", \"call_id\": \"1\", \"output\": \"2\"}]}"},
};

static void remove_what_varies(json_t *value) {
    static const char *const names[] = {"id",           "call_id", "created", "created_at",
                                        "completed_at", "timings", "stats",   "usage"};
    for (size_t i = 0; i < COUNT_OF(names); i++) json_object_del(value, names[i]);
    for (size_t i = 0; i < json_array_size(value); i++) remove_what_varies(json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        remove_what_varies(json_object_iter_value(at));
}

static void keep_reply(char *text, outcome *out) {
    buf kept = {0};
    for (char *line; (line = strsep(&text, "\n"));) {
        if (!(line = strchr(line, '{'))) continue;
        json_t *value;
        assert_ok(json_read_text(line, strlen(line), JSON_DEFAULT_MAX_DEPTH, &value, &out->error), &out->error);
        remove_what_varies(value);
        json_write_value(&kept, value);
        json_decref(value);
    }
    assert_in_range(snprintf(out->said, sizeof out->said, "%s", buf_text(&kept)), 2, sizeof out->said - 1);
    buf_free(&kept);
}

void routes_answer(pl_engine *engine, size_t index, outcome *out) {
    static metrics counts;
    server_config config = server_config_defaults();
    config.model_name = config.model_path = "tiny";
    config.fixed_seed = true;
    service s = {.config = &config, .engine = engine, .info = pl_engine_get_info(engine)};
    *out = (outcome){0};
    json_t *body;
    out->status =
        json_read_text(routes[index].body, strlen(routes[index].body), JSON_DEFAULT_MAX_DEPTH, &body, &out->error);
    if (out->status != PL_OK) return;

    refusal why = {0};
    buf text = {0};
    const endpoint *e = dialects_find_route(routes[index].path).route->endpoint;
    reply *r = reply_create(e, body, &(caller){.has_key = true}, &s, &why);
    if (r) workload_wait(engine);
    while (r && r->running && !why.status) reply_advance(r, &counts, &text, SIZE_MAX, &why);
    if (r && !why.status && !r->query.stream) reply_write_whole(r, &text);
    refuse_unless_allocated(&why, !text.failed);
    reply_destroy(r);

    inject_pause(true);
    if (why.status)
        out->status = error_set(&out->error, why.status >= 500 ? PL_ERR_MEMORY : PL_ERR_INVALID, "%s", why.why.message);
    else
        keep_reply(text.data, out);
    inject_pause(false);
    buf_free(&text);
}
