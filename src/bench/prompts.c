#include "bench/prompts.h"

#include <xxhash.h>

#include "base/json_node.h"

/* Takes over `text`. */
static pl_status tokenize(const http_client *client, json_t *text, bool add_special, json_t **ids, pl_error *error) {
    json_t *reply, *request = json_pack("{so sb}", "content", text, "add_special", add_special);
    TRY(client_post(client, "/tokenize", request, &reply, error));
    json_t *tokens = json_object_get(reply, "tokens");
    *ids = json_array_size(tokens) ? json_incref(tokens) : NULL;
    json_decref(reply);
    return *ids ? PL_OK : error_set(error, PL_ERR_INVALID, "/tokenize gave no tokens");
}

static pl_status tokenize_templated(const http_client *client, json_t *messages, json_t **ids, pl_error *error) {
    json_t *reply,
        *request = json_pack("{sO s{sb}}", "messages", messages, "chat_template_kwargs", "enable_thinking", 0);
    TRY(client_post(client, "/apply-template", request, &reply, error));
    json_t *prompt = json_object_get(reply, "prompt");
    pl_status status = json_is_string(prompt) ? tokenize(client, json_incref(prompt), false, ids, error)
                                              : error_set(error, PL_ERR_INVALID, "/apply-template gave no prompt");
    json_decref(reply);
    return status;
}

static pl_status tokenize_bare(const http_client *client, const json_t *messages, json_t **ids, pl_error *error) {
    buf text = {0};
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *content = json_object_get(json_array_get(messages, i), "content");
        buf_append(&text, json_string_value(content), json_string_length(content));
        buf_putc(&text, '\n');
    }
    json_t *joined = text.failed ? NULL : json_stringn(buf_text(&text), text.length);
    buf_free(&text);
    return tokenize(client, joined, true, ids, error);
}

static pl_status add_conversations(const http_client *client, const workload *work, bool has_template, json_t *prompts,
                                   pl_error *error) {
    for (size_t i = 0; i < json_array_size(work->conversations); i++) {
        json_t *ids;
        TRY((has_template ? tokenize_templated(client, json_array_get(work->conversations, i), &ids, error)
                          : tokenize_bare(client, json_array_get(work->conversations, i), &ids, error)));
        if (json_array_append_new(prompts, ids)) return error_no_memory(error);
    }
    return PL_OK;
}

/* Past the end of the text, its tokens are used again in a fixed shuffled order. A plain second copy would be too easy
 * for a drafter. */
static json_t *slice(const json_t *text, size_t start, size_t count) {
    size_t length = json_array_size(text);
    json_t *ids = json_array();
    for (uint64_t at = start; at < start + count; at++)
        ids = node_append(ids,
                          json_incref(json_array_get(text, at < length ? at : XXH3_64bits(&at, sizeof at) % length)));
    return ids;
}

static pl_status add_slices(const http_client *client, const bench_plan *plan, const workload *work, json_t *prompts,
                            pl_error *error) {
    json_t *text;
    TRY(tokenize(client, json_string(plan->text), true, &text, error));
    size_t count = work->kind == WORK_TEXT ? json_array_size(text) : work->prompt_tokens;
    size_t first = work->hot ? json_array_size(text) : 0;
    bool failed = false;
    for (size_t stream = 0; stream < work->streams; stream++)
        failed |= json_array_append_new(prompts, slice(text, first + stream * count, count)) != 0;
    json_decref(text);
    return failed ? error_no_memory(error) : PL_OK;
}

pl_status prompts_make(const http_client *client, const bench_plan *plan, const workload *work, bool has_template,
                       json_t **out, pl_error *error) {
    json_t *prompts = json_array();
    pl_status status = work->conversations ? add_conversations(client, work, has_template, prompts, error)
                                           : add_slices(client, plan, work, prompts, error);
    if (status != PL_OK) json_decref(prompts);
    *out = status == PL_OK ? prompts : NULL;
    return status;
}
