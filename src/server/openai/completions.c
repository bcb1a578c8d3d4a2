#include <math.h>
#include <string.h>

#include "base/utf8.h"
#include "server/common/dialects.h"
#include "server/common/foreign.h"

/* The legacy logprobs are four parallel lists. */
enum { TOKENS, TOKEN_LOGPROBS, TOP_LOGPROBS, TEXT_OFFSET };

static void read_logprobs(query *q, const fields *f) {
    const json_t *value = json_read_member(f->object, "logprobs");
    if (!value || json_is_false(value)) return;
    q->options.logprobs = true;
    q->options.prompt_logprobs = q->echo;
    q->options.top_logprobs = (uint32_t)fields_integer(f, "logprobs", 0, QUERY_MAX_TOP_LOGPROBS, 0);
}

static void read_request(query *q, const fields *f, const service *s) {
    q->return_origins = fields_bool(f, "return_origins", false);
    q->echo = fields_bool(f, "echo", false);
    read_logprobs(q, f);
    if (fields_integer(f, "best_of", 1, INT32_MAX, 1) > q->n)
        refuse_field(f->refusal, "best_of", "is not supported above 'n'");
    query_read_prompts(q, f, s);
    foreign_refuse(f, ROUTE_COMPLETIONS, FOREIGN_PROMPT);
    foreign_refuse(f, ROUTE_COMPLETIONS, FOREIGN_REPLY);
    for (size_t i = 0; q->echo && i < q->prompt_count && !f->refusal->status; i++)
        query_prompt_decode(&q->prompts[i], s, f->refusal);
}

/* Part of a character is spelled as OpenAI does, since these strings are also keys and must stay distinct. */
static void write_token(buf *out, pl_string text) {
    if (utf8_is_valid(text.data, text.length)) {
        json_write_string(out, text.data, text.length);
        return;
    }
    buf_puts(out, "\"bytes:");
    for (size_t i = 0; i < text.length; i++) buf_printf(out, "\\\\x%02x", (unsigned char)text.data[i]);
    buf_putc(out, '"');
}

static void write_pair(buf *out, const pl_engine *engine, pl_token token, float logprob) {
    write_token(out, dialect_token_text(engine, token));
    buf_putc(out, ':');
    json_write_float(out, logprob);
}

/* The likeliest tokens, and always the token itself. */
static void write_top(buf *out, const pl_engine *engine, const pl_event *event) {
    bool listed = false;
    for (size_t i = 0; i < event->top_count; i++) {
        buf_putc(out, i ? ',' : '{');
        write_pair(out, engine, event->top[i].token, event->top[i].logprob);
        listed |= event->top[i].token == event->token;
    }
    if (!listed) {
        buf_putc(out, event->top_count ? ',' : '{');
        write_pair(out, engine, event->token, event->logprob);
    }
    buf_putc(out, '}');
}

static void skip_prompt(reply_choice *c, size_t bytes) {
    c->position.characters += utf8_count_characters(c->prompt->text.data + c->position.prompt_bytes, bytes);
    c->position.prompt_bytes += bytes;
}

/* How much of the prompt's text a token stands for: not the BOS, nor a space that the tokenizer put in front. */
static size_t width_in_prompt(const reply_choice *c, pl_string token) {
    pl_string prompt = c->prompt->text;
    size_t at = c->position.prompt_bytes;
    for (size_t skip = 0; skip <= (token.length && token.data[0] == ' '); skip++) {
        size_t width = token.length - skip;
        if (width <= prompt.length - at && memcmp(prompt.data + at, token.data + skip, width) == 0) return width;
    }
    return 0;
}

/* In characters from the start of the prompt, whether or not that is echoed. */
static size_t next_offset(reply_choice *c, const pl_event *event, pl_string token) {
    bool in_prompt = event->kind == PL_EVENT_PROMPT_TOKEN;
    if (!in_prompt && c->prompt->text.data) skip_prompt(c, c->prompt->text.length - c->position.prompt_bytes);
    size_t offset = c->position.characters;
    if (in_prompt)
        skip_prompt(c, width_in_prompt(c, token));
    else
        c->position.characters += utf8_count_characters(token.data, token.length);
    return offset;
}

static void note_token(const reply *r, reply_choice *c, const pl_event *event) {
    if (!r->query.options.logprobs) return;
    pl_string token = dialect_token_text(r->service->engine, event->token);
    write_token(column_next_item(&c->columns[TOKENS]), token);
    json_write_float(column_next_item(&c->columns[TOKEN_LOGPROBS]), event->logprob);
    if (isnan(event->logprob))
        buf_puts(column_next_item(&c->columns[TOP_LOGPROBS]), "null");
    else
        write_top(column_next_item(&c->columns[TOP_LOGPROBS]), r->service->engine, event);
    buf_printf(column_next_item(&c->columns[TEXT_OFFSET]), "%zu", next_offset(c, event, token));
}

static void write_text(const reply *r, const reply_choice *c, buf *out) {
    dialect_text_member(out, "text", dialect_text_of(&c->text));
    if (!r->query.options.logprobs || (r->query.stream && !c->columns[TOKENS].length)) {
        buf_puts(out, ",\"logprobs\":null");
        return;
    }
    buf_puts(out, ",\"logprobs\":");
    size_t start = out->length;
    dialect_column_member(out, "tokens", &c->columns[TOKENS]);
    dialect_column_member(out, "token_logprobs", &c->columns[TOKEN_LOGPROBS]);
    dialect_column_member(out, "top_logprobs", &c->columns[TOP_LOGPROBS]);
    dialect_column_member(out, "text_offset", &c->columns[TEXT_OFFSET]);
    dialect_enclose(out, start);
}

static const openai_shape shape = {"text_completion", write_text};

static void write_delta(const reply *r, reply_choice *c, buf *out) {
    if (reply_choice_has_news(c)) openai_write_delta(&shape, r, c, out);
}

static void write_finish(const reply *r, reply_choice *c, buf *out) {
    openai_write_finish(&shape, r, c, out);
}

static void write_whole(const reply *r, buf *out) {
    openai_write_whole(&shape, r, out);
}

const dialect dialect_completions = {
    .id_prefix = "cmpl-",
    .read = read_request,
    .note_token = note_token,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_whole = write_whole,
};
