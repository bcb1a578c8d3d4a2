#include "cli/conversation.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/stats_json.h"
#include "base/json.h"
#include "cli/stats_view.h"

enum { INTERRUPT_CHECK_MS = 50 };

typedef struct {
    buf text, reasoning;
    buf tokens, logprobs; /* the items of JSON arrays */
} reply;

static void record(reply *r, const pl_event *event) {
    buf_append(&r->text, event->text.data, event->text.length);
    buf_append(&r->reasoning, event->reasoning.data, event->reasoning.length);
    if (event->kind != PL_EVENT_TOKEN) return;
    const char *comma = r->tokens.length ? "," : "";
    buf_printf(&r->tokens, "%s%d", comma, event->token);
    buf_puts(&r->logprobs, comma);
    json_write_float(&r->logprobs, event->logprob);
}

static void end_line(const buf *shown, FILE *stream) {
    if (shown->length && shown->data[shown->length - 1] != '\n') fputc('\n', stream);
}

/* Prints an event that has been recorded. */
static void show(const reply *r, const pl_event *event) {
    bool done = event->kind == PL_EVENT_DONE;
    if (event->reasoning.length)
        fprintf(stderr, isatty(STDERR_FILENO) ? "\033[2m%.*s\033[0m" : "%.*s", (int)event->reasoning.length,
                event->reasoning.data);
    if (r->text.length == event->text.length && (event->text.length || done)) end_line(&r->reasoning, stderr);
    if (event->text.length) fwrite(event->text.data, 1, event->text.length, stdout);
    if (done) end_line(&r->text, stdout);
    fflush(stdout);
}

static void write_json(buf *out, const reply *r, const pl_stats *stats) {
    buf_puts(out, "{\"text\":");
    json_write_string(out, buf_text(&r->text), r->text.length);
    if (r->reasoning.length) {
        buf_puts(out, ",\"reasoning\":");
        json_write_string(out, r->reasoning.data, r->reasoning.length);
    }
    buf_printf(out, ",\"tokens\":[%s],\"logprobs\":[%s],\"stats\":", buf_text(&r->tokens), buf_text(&r->logprobs));
    stats_json_write(out, stats);
    buf_puts(out, "}\n");
}

static pl_status finish(conversation *c, const reply *r, const pl_event *done, pl_error *error) {
    if (done->error) return error_set(error, done->error->status, "%s", done->error->message);
    const pl_stats *stats = done->stats;
    c->context_full = stats->finish == PL_FINISH_LENGTH && stats->generated_tokens < c->sampling->request.max_tokens;
    buf json = {0}, drawing = {0};
    if (c->json) write_json(&json, r, stats);
    if (c->stats) stats_view_write(&drawing, stats, pl_engine_get_info(c->engine));
    bool failed = json.failed || r->text.failed || r->reasoning.failed || r->tokens.failed || r->logprobs.failed;
    if (!failed) fputs(buf_text(&json), stdout);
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
        if (!c->json) show(r, event);
        if (ferror(stdout)) return error_set(error, PL_ERR_IO, "cannot write the output: %s", strerror(errno));
        if (event->kind == PL_EVENT_DONE) return finish(c, r, event, error);
    }
}

static void write_message(buf *out, const char *role, const char *text, size_t length) {
    buf_printf(out, "{\"role\":\"%s\",\"content\":", role);
    json_write_string(out, text, length);
    buf_puts(out, "},");
}

static void write_chat(buf *out, const conversation *c, const char *text, size_t length) {
    buf_puts(out, "{\"messages\":[");
    if (c->system) write_message(out, "system", c->system, strlen(c->system));
    buf_puts(out, buf_text(&c->history));
    write_message(out, "user", text, length);
    buf_truncate(out, out->length - 1);
    buf_putc(out, ']');
    if (c->sampling->template_kwargs) {
        buf_puts(out, ",\"chat_template_kwargs\":");
        json_write_value(out, c->sampling->template_kwargs);
    }
    buf_putc(out, '}');
}

static pl_status submit(const conversation *c, const char *text, size_t length, pl_request **request, pl_error *error) {
    pl_request_options options = sampling_request(c->sampling);
    options.logprobs = c->json;
    options.json_schema = c->schema;
    buf chat = {0};
    if (c->raw) {
        options.text = (pl_string){text, length};
    } else {
        write_chat(&chat, c, text, length);
        options.chat = (pl_string){chat.data, chat.length};
    }
    pl_status status = chat.failed || c->history.failed ? error_no_memory(error)
                                                        : pl_request_submit(c->engine, &options, request, error);
    buf_free(&chat);
    return status;
}

pl_status conversation_ask(conversation *c, const char *text, size_t length, pl_error *error) {
    pl_request *request;
    c->context_full = false;
    TRY(submit(c, text, length, &request, error));
    reply r = {0};
    pl_status status = read_reply(c, request, &r, error);
    pl_request_release(request);
    if (status == PL_OK && !c->raw && r.text.length) {
        write_message(&c->history, "user", text, length);
        write_message(&c->history, "assistant", r.text.data, r.text.length);
    }
    buf_free(&r.text);
    buf_free(&r.reasoning);
    buf_free(&r.tokens);
    buf_free(&r.logprobs);
    return status;
}

void conversation_clear(conversation *c) {
    buf_free(&c->history);
}
