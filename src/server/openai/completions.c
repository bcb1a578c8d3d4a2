#include "server/openai/completions.h"

#include <math.h>
#include <string.h>

#include "base/utf8.h"
#include "server/common/foreign.h"
#include "server/common/sse.h"
#include "server/openai/choices.h"
#include "server/openai/objects.h"

static const route_fields accepted = {.in_request = "prompt best_of echo logprobs return_origins"};

/* This route gives logprobs as four parallel arrays. These are their places in reply_choice.lists. */
enum { TOKENS, TOKEN_LOGPROBS, TOP_LOGPROBS, TEXT_OFFSET };

/* A choice's state: how far into the text its next token is. */
typedef struct {
    size_t prompt_bytes, characters;
} text_position;

static const char OBJECT[] = "text_completion";

/* ---- The request ---- */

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
    foreign_refuse(f, &accepted, FOREIGN_PROMPT);
    foreign_refuse(f, &accepted, FOREIGN_REPLY);
    for (size_t i = 0; q->echo && i < q->prompt_count && !f->refusal->status; i++)
        query_prompt_decode(&q->prompts[i], s, f->refusal);
}

/* ---- Logprobs, which are printed by hand for the reason given in objects.c ---- */

/* A token that is only part of a character is spelled "bytes:\xNN", as OpenAI does. These strings are also the keys of
 * an object, so U+FFFD would make several of them collide. */
static void write_token(buf *out, pl_string text) {
    if (utf8_is_valid(text.data, text.length)) {
        json_write_string(out, text.data, text.length);
        return;
    }
    buf_puts(out, "\"bytes:");
    for (size_t i = 0; i < text.length; i++) buf_printf(out, "\\\\x%02x", (unsigned char)text.data[i]);
    buf_putc(out, '"');
}

static void write_pair(buf *out, const service *s, pl_token token, float logprob) {
    write_token(out, service_token_text(s, token));
    buf_putc(out, ':');
    json_write_float(out, logprob);
}

/* Lists the likeliest tokens, and the token itself if it is not among them. */
static void write_top(buf *out, const service *s, const pl_event *event) {
    bool listed = false;
    for (size_t i = 0; i < event->top_count; i++) {
        buf_putc(out, i ? ',' : '{');
        write_pair(out, s, event->top[i].token, event->top[i].logprob);
        listed |= event->top[i].token == event->token;
    }
    if (!listed) {
        buf_putc(out, event->top_count ? ',' : '{');
        write_pair(out, s, event->token, event->logprob);
    }
    buf_putc(out, '}');
}

static void skip_prompt(text_position *at, pl_string prompt, size_t bytes) {
    at->characters += utf8_count_characters(prompt.data + at->prompt_bytes, bytes);
    at->prompt_bytes += bytes;
}

/* How many bytes of the prompt's text a token stands for. The BOS stands for none, and neither does a space that the
 * tokenizer put in front. */
static size_t width_in_prompt(pl_string prompt, size_t at, pl_string token) {
    for (size_t skip = 0; skip <= (token.length && token.data[0] == ' '); skip++) {
        size_t width = token.length - skip;
        if (width <= prompt.length - at && memcmp(prompt.data + at, token.data + skip, width) == 0) return width;
    }
    return 0;
}

/* Returns the token's offset and moves past it. Offsets count characters from the start of the prompt, whether or not
 * the prompt is echoed. */
static size_t next_offset(reply_choice *c, const pl_event *event, pl_string token) {
    text_position *at = c->state;
    pl_string prompt = c->prompt->text;
    bool in_prompt = event->kind == PL_EVENT_PROMPT_TOKEN;
    if (!in_prompt && prompt.data) skip_prompt(at, prompt, prompt.length - at->prompt_bytes);
    size_t offset = at->characters;
    if (in_prompt)
        skip_prompt(at, prompt, width_in_prompt(prompt, at->prompt_bytes, token));
    else
        at->characters += utf8_count_characters(token.data, token.length);
    return offset;
}

static void note_token(const reply *r, reply_choice *c, const pl_event *event) {
    if (!r->query.options.logprobs) return;
    pl_string token = service_token_text(r->service, event->token);
    write_token(list_next_item(&c->lists[TOKENS]), token);
    json_write_float(list_next_item(&c->lists[TOKEN_LOGPROBS]), event->logprob);
    if (isnan(event->logprob))
        buf_puts(list_next_item(&c->lists[TOP_LOGPROBS]), "null");
    else
        write_top(list_next_item(&c->lists[TOP_LOGPROBS]), r->service, event);
    buf_printf(list_next_item(&c->lists[TEXT_OFFSET]), "%zu", next_offset(c, event, token));
}

static json_t *take_logprobs(const reply *r, reply_choice *c) {
    if (!r->query.options.logprobs || (r->query.stream && !c->lists[TOKENS].length)) return json_null();
    return json_pack("{so so so so}", "tokens", node_take_list(&c->lists[TOKENS]), "token_logprobs",
                     node_take_list(&c->lists[TOKEN_LOGPROBS]), "top_logprobs", node_take_list(&c->lists[TOP_LOGPROBS]),
                     "text_offset", node_take_list(&c->lists[TEXT_OFFSET]));
}

/* ---- The reply ---- */

static json_t *take_content(const reply *r, reply_choice *c) {
    return json_pack("{so so}", "text", node_take_text(&c->text), "logprobs", take_logprobs(r, c));
}

static json_t *whole_completion(const reply *r) {
    return choices_whole(OBJECT, r, take_content);
}

static void write_delta(const reply *r, reply_choice *c, buf *out) {
    if (reply_choice_has_news(c)) choices_write_chunk(OBJECT, r, c, take_content(r, c), out);
}

static void write_finish(const reply *r, reply_choice *c, buf *out) {
    choices_write_finish(OBJECT, r, c, take_content(r, c), out);
}

const endpoint openai_completions = {
    .id_prefix = "cmpl-",
    .choice_state_size = sizeof(text_position),
    .read = read_request,
    .note_token = note_token,
    .whole = whole_completion,
    .stream_type = SSE_CONTENT_TYPE,
    .write_delta = write_delta,
    .write_finish = write_finish,
    .write_failure = openai_write_failure,
    .write_keep_alive = openai_write_keep_alive,
};
