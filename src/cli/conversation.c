/* Submits each message with the chat so far, and prints the reply as it arrives. */
#include "cli/conversation.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/stats_json.h"
#include "base/json_node.h"
#include "base/limit.h"
#include "cli/stats_view.h"
#include "cli/terminal.h"

enum {
    INTERRUPT_CHECK_MS = 50,
    COUNTED_PROMPT_BYTES = 1 << 20, /* up to here the engine counts the tokens, and gives the exact number */
};

typedef struct {
    buf text, reasoning;
    size_t text_shown, reasoning_shown;
    buf tokens, logprobs; /* printed lists (base/json_node.h) */
} reply;

static void record(reply *r, const pl_event *event) {
    buf_append(&r->text, event->text.data, event->text.length);
    buf_append(&r->reasoning, event->reasoning.data, event->reasoning.length);
    if (event->kind != PL_EVENT_TOKEN) return;
    buf_printf(list_next_item(&r->tokens), "%d", event->token);
    json_write_float(list_next_item(&r->logprobs), event->logprob);
}

static void end_line(const buf *shown, FILE *stream) {
    if (shown->length && shown->data[shown->length - 1] != '\n') fputc('\n', stream);
}

static bool show_reasoning(reply *r, bool is_whole) {
    if (r->reasoning_shown == r->reasoning.length) return true;
    bool dims = isatty(STDERR_FILENO);
    if (dims) fputs("\033[2m", stderr);
    bool shown = terminal_write_more(stderr, &r->reasoning, &r->reasoning_shown, is_whole);
    if (dims) fputs("\033[0m", stderr);
    return shown;
}

/* Prints an event that has been recorded. False means no memory. */
static bool show(reply *r, const pl_event *event) {
    bool done = event->kind == PL_EVENT_DONE;
    bool reasoning_ends = r->text.length == event->text.length && (event->text.length || done);
    if (!show_reasoning(r, reasoning_ends || done)) return false;
    if (reasoning_ends) end_line(&r->reasoning, stderr);
    if (!terminal_write_more(stdout, &r->text, &r->text_shown, done)) return false;
    if (done) end_line(&r->text, stdout);
    fflush(stdout);
    return true;
}

/* Frees the reply's lists. */
static void write_json(buf *out, reply *r, const pl_stats *stats) {
    json_t *root = NODE_OBJECT({"text", node_text(buf_string(&r->text))});
    if (r->reasoning.length) root = node_set(root, "reasoning", node_text(buf_string(&r->reasoning)));
    root = node_set(root, "tokens", node_take_list(&r->tokens));
    root = node_set(root, "logprobs", node_take_list(&r->logprobs));
    node_write(out, node_set(root, "stats", stats_json(stats)));
    buf_putc(out, '\n');
}

static pl_status finish(conversation *c, reply *r, const pl_event *done, pl_error *error) {
    if (done->error) return error_set(error, done->error->status, "%s", done->error->message);
    const pl_stats *stats = done->stats;
    c->context_full = stats->finish == PL_FINISH_LENGTH && stats->generated_tokens < c->sampling->request.max_tokens;
    buf json = {0}, drawing = {0};
    if (c->json) write_json(&json, r, stats);
    if (c->stats) stats_view_write(&drawing, stats, pl_engine_get_info(c->engine));
    bool failed = json.failed || r->text.failed || r->reasoning.failed || r->tokens.failed || r->logprobs.failed;
    if (!failed) failed = !terminal_write(stdout, buf_text(&json), json.length);
    fflush(stdout);
    fputs(buf_text(&drawing), stderr);
    buf_free(&json);
    buf_free(&drawing);
    return failed ? error_no_memory(error) : PL_OK;
}

static pl_status read_reply(conversation *c, pl_request *request, reply *r, pl_error *error) {
    for (;;) {
        if (c->interrupted && *c->interrupted) pl_request_cancel(request);
        const pl_event *event = pl_request_next(request, c->interrupted ? INTERRUPT_CHECK_MS : -1);
        if (!event) continue;
        record(r, event);
        if (!c->json && !show(r, event)) return error_no_memory(error);
        if (ferror(stdout))
            return error_set(error, PL_ERR_IO, "cannot write the output: %s", limit_strerror(errno).text);
        if (event->kind == PL_EVENT_DONE) return finish(c, r, event, error);
    }
}

static json_t *message(const char *role, pl_string text) {
    return NODE_OBJECT({"role", json_string(role)}, {"content", node_text(text)});
}

/* Returns the messages so far and then the user's new one, or NULL when out of memory. */
static json_t *messages_with(const conversation *c, pl_string text) {
    json_t *messages = c->history ? json_copy(c->history) : json_array();
    if (!c->history && c->system) messages = node_append(messages, message("system", text_from(c->system)));
    return node_append(messages, message("user", text));
}

static void write_chat(buf *out, const conversation *c, pl_string text) {
    json_t *chat = NODE_OBJECT({"messages", messages_with(c, text)}), *kwargs = c->sampling->template_kwargs;
    node_write(out, kwargs ? node_set(chat, "chat_template_kwargs", json_incref(kwargs)) : chat);
}

static pl_status remember(conversation *c, pl_string asked, pl_string answered, pl_error *error) {
    json_t *history = node_append(messages_with(c, asked), message("assistant", answered));
    if (!history) return error_no_memory(error);
    json_decref(c->history);
    c->history = history;
    return PL_OK;
}

/* Rendering a huge message only to refuse it would take seconds, and several copies of it. */
static pl_status check_size(const pl_engine_info *info, size_t length, pl_error *error) {
    size_t fewest = length / info->longest_token;
    if (length <= COUNTED_PROMPT_BYTES || fewest <= info->context_size) return PL_OK;
    return error_set(error, PL_ERR_CONTEXT_LENGTH, "the prompt has at least %zu tokens, but the context holds %u",
                     fewest, info->context_size);
}

static pl_status submit(const conversation *c, const char *text, size_t length, pl_request **request, pl_error *error) {
    pl_request_options options = sampling_request(c->sampling);
    options.logprobs = c->json;
    options.json_schema = c->schema;
    buf chat = {0};
    if (c->raw) {
        options.text = (pl_string){text, length};
    } else {
        write_chat(&chat, c, (pl_string){text, length});
        options.chat = (pl_string){chat.data, chat.length};
    }
    pl_status status = chat.failed ? error_no_memory(error) : pl_request_submit(c->engine, &options, request, error);
    buf_free(&chat);
    return status;
}

pl_status conversation_ask(conversation *c, const char *text, size_t length, pl_error *error) {
    pl_request *request;
    c->context_full = false;
    TRY(check_size(pl_engine_get_info(c->engine), length, error));
    TRY(submit(c, text, length, &request, error));
    reply r = {0};
    pl_status status = read_reply(c, request, &r, error);
    pl_request_release(request);
    if (status == PL_OK && !c->raw && r.text.length)
        status = remember(c, (pl_string){text, length}, buf_string(&r.text), error);
    buf_free(&r.text);
    buf_free(&r.reasoning);
    buf_free(&r.tokens);
    buf_free(&r.logprobs);
    return status;
}

void conversation_clear(conversation *c) {
    json_decref(c->history);
    c->history = NULL;
}
