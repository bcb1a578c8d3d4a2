/* The input is a request's body, whose "route" says where it is sent. It must be refused, or answered with JSON. */
#include <poll.h>
#include <sys/eventfd.h>

#include "server/common/body.h"
#include "server/dialects.h"
#include "server/server.h"
#include "support.h"

FUZZ_JSON_INPUTS

enum { MOST_TOKENS = 8 };

static const char *const paths[] = {
    "/v1/chat/completions", "/v1/completions", "/completion",
    "/v1/messages",         "/v1/responses",   "/tokenize",
    "/detokenize",          "/apply-template", "/v1/messages/count_tokens",
};

static const service *the_service(void) {
    static server_config config;
    static service s = {.config = &config, .max_json_values = 2000};
    if (s.engine) return &s;
    config = server_config_defaults();
    config.model_name = config.model_path = FUZZ_MODEL;
    config.fixed_seed = true;
    pl_engine_options options = PL_ENGINE_OPTIONS_INIT;
    options.model = FUZZ_MODEL;
    options.threads = 1;
    options.max_running = options.max_waiting = 4;
    options.kv_tokens = 4096;
    options.context_size = 1024;
    REQUIRE(pl_engine_create(&options, &s.engine, NULL) == PL_OK);
    s.info = pl_engine_get_info(s.engine);
    return &s;
}

static void generate(reply *r, buf *out, refusal *why) {
    static metrics counts;
    if (r->query.stream) reply_write_start(r, out);
    struct pollfd news = {.fd = pl_engine_event_fd(r->service->engine), .events = POLLIN};
    while (r->running && !why->status) {
        if (!r->has_more) poll(&news, 1, -1);
        eventfd_read(news.fd, &(eventfd_t){0});
        reply_advance(r, &counts, out, SIZE_MAX, why);
        for (size_t i = 0; i < r->choice_count; i++)
            if (r->choices[i].generated >= MOST_TOKENS) reply_cancel(r);
    }
    if (r->query.stream && why->status) reply_write_failure(r, why, out);
    if (r->query.stream) buf_truncate(out, 0);
    if (!r->query.stream && !why->status) reply_write_whole(r, out);
}

static void answer(const route *to, json_t *root, const service *s, buf *out, refusal *why) {
    if (to->post) {
        node_write(out, to->post(&(fields){.object = root, .refusal = why}, s));
        json_decref(root);
        return;
    }
    reply *r = reply_create(to->endpoint, root, &(caller){0}, s, why);
    if (r) generate(r, out, why);
    reply_destroy(r);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const service *s = the_service();
    struct evbuffer *body = evbuffer_new();
    evbuffer_add(body, data, size);
    refusal why = {0};
    buf out = {0};
    json_t *root = body_parse(body, s, true, &why);
    uint64_t number = (uint64_t)json_integer_value(json_object_get(root, "route"));
    route_match match = dialects_find_route(paths[number % COUNT_OF(paths)]);
    if (root) answer(match.route, root, s, &out, &why);
    if (why.status) {
        REQUIRE(why.why.message[0]);
        buf_free(&out);
        node_write(&out, match.dialect->error_body(&why));
    }
    REQUIRE(!out.length || fuzz_is_json(&out));
    buf_free(&out);
    evbuffer_free(body);
    return 0;
}
