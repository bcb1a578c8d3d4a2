#include "chat/prefill.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

#define invalid(error, ...) error_set(error, PL_ERR_INVALID, "continue_final_message: " __VA_ARGS__)

/* This word is appended to the begun answer before rendering. It shows where the answer ends, whatever the template
 * does to the text, and keeps the template from trimming it. */
#define END_OF_PREFILL "QZENDQZ"

static pl_status check_request(const json_t *request, const json_t *last, pl_error *error) {
    if (json_is_true(json_object_get(request, "add_generation_prompt")))
        return invalid(error, "add_generation_prompt cannot be true as well");
    if (chat_role_of(last) != ROLE_ASSISTANT) return invalid(error, "the last message must be the assistant's");
    if (json_object_get(last, "tool_calls"))
        return invalid(error, "a message with tool calls cannot be continued; send their results");
    return PL_OK;
}

/* The content may hold reasoning between its markers, closed or not. */
static void read_message(const json_t *message, reasoning_markers markers, prefill *out) {
    pl_string content = json_read_string(json_object_get(message, "content"));
    pl_string reasoning = json_read_string(json_object_get(message, "reasoning_content"));
    size_t at = strspn(content.data, MARKER_WHITESPACE), start, end;
    if (marker_take(markers.open, content, &at, true) == MARKER_MATCHES) {
        reasoning = (pl_string){content.data + at, content.length - at};
        if (marker_find(markers.close, reasoning, true, &start, &end) == MARKER_MATCHES) {
            out->kind = PREFILL_ANSWER;
            end += strspn(reasoning.data + end, MARKER_WHITESPACE);
            buf_append(&out->text, reasoning.data + end, reasoning.length - end);
            return;
        }
        out->kind = PREFILL_REASONING;
    } else if (content.length || reasoning.length) {
        out->kind = content.length ? PREFILL_ANSWER : PREFILL_REASONING;
    }
    pl_string text = out->kind == PREFILL_ANSWER ? content : reasoning;
    buf_append(&out->text, text.data, text.length);
}

static bool mark_the_end(json_t *message) {
    pl_string content = json_read_string(json_object_get(message, "content"));
    buf marked = {0};
    buf_append(&marked, content.data, content.length);
    buf_puts(&marked, END_OF_PREFILL);
    bool done =
        !marked.failed && !json_object_set_new(message, "content", json_stringn_nocheck(marked.data, marked.length));
    buf_free(&marked);
    return done;
}

pl_status prefill_prepare(const json_t *request, const chat_dialect *dialect, chat_variables *variables, prefill *out,
                          pl_error *error) {
    const json_t *wanted = json_read_member(request, "continue_final_message");
    if (wanted && !json_is_boolean(wanted)) return invalid(error, "it must be true or false");
    if (!json_is_true(wanted)) return PL_OK;
    json_t *messages = json_object_get(variables->values, "messages");
    size_t last = json_array_size(messages) - 1;
    TRY(check_request(request, json_array_get(messages, last), error));
    read_message(json_array_get(messages, last), dialect->reasoning, out);
    /* Templates close the reasoning of every message, so begun reasoning is added to the prompt for a new one. */
    bool is_answer = out->kind == PREFILL_ANSWER;
    if (!is_answer) json_array_remove(messages, last);
    if (!json_array_size(messages)) return invalid(error, "a message must come before a reply that has no text yet");
    bool done = !out->text.failed && (!is_answer || mark_the_end(json_array_get(messages, last))) &&
                json_object_set_new(variables->values, "add_generation_prompt", json_boolean(!is_answer)) == 0;
    return done ? PL_OK : error_no_memory(error);
}

bool prompt_append(jinja_output *prompt, pl_string text, bool is_users) {
    if (!text.length) return true;
    char *longer = mem_realloc(prompt->text, prompt->length + text.length + 1, 1);
    if (!longer) return false;
    prompt->text = longer;
    text_range *ranges = mem_realloc(prompt->user_ranges, prompt->user_range_count + 1, sizeof *ranges);
    if (!ranges) return false;
    prompt->user_ranges = ranges;
    if (is_users) ranges[prompt->user_range_count++] = (text_range){prompt->length, prompt->length + text.length};
    memcpy(longer + prompt->length, text.data, text.length);
    longer[prompt->length += text.length] = '\0';
    return true;
}

static pl_status cut_at_the_end(jinja_output *prompt, pl_error *error) {
    size_t length = strlen(END_OF_PREFILL), end = prompt->length;
    while (end >= length && memcmp(prompt->text + end - length, END_OF_PREFILL, length) != 0) end--;
    if (end < length) return invalid(error, "the chat template does not show the end of the last message");
    prompt->text[prompt->length = end - length] = '\0';
    size_t *count = &prompt->user_range_count;
    while (*count && prompt->user_ranges[*count - 1].start >= prompt->length) --*count;
    if (*count) prompt->user_ranges[*count - 1].end = MIN(prompt->user_ranges[*count - 1].end, prompt->length);
    return PL_OK;
}

/* See reply_format.turn_end. The begun text is the last of the user's in the prompt. */
static pl_status start_turn(const prefill *p, const reply_format *format, jinja_output *prompt, pl_error *error) {
    if (!format->turn_end || !prompt->user_range_count) return PL_OK;
    size_t start = prompt->user_ranges[prompt->user_range_count - 1].start, length = strlen(format->turn_end);
    if (start < length || memcmp(prompt->text + start - length, format->turn_end, length) != 0) return PL_OK;
    prompt->length = start;
    prompt->user_range_count--;
    bool done = prompt_append(prompt, text_from(format->turn_start), false) &&
                prompt_append(prompt, buf_string(&p->text), true);
    return done ? PL_OK : error_no_memory(error);
}

static pl_status add_reasoning(const prefill *p, jinja_output *prompt, const reply_shape *shape, pl_error *error) {
    if (!shape->reasoning.open || shape->thinking_off || shape->thinking > THINKING_OPEN)
        return invalid(error, "the last message is only reasoning, and the model does not reason here");
    buf opening = {0};
    size_t skipped = 0;
    if (shape->thinking == THINKING_POSSIBLE)
        marker_write(&opening, shape->reasoning.open, 0);
    else /* the template has put its own whitespace after the marker */
        skipped = strspn(buf_text(&p->text), MARKER_WHITESPACE);
    bool done = !opening.failed && prompt_append(prompt, buf_string(&opening), false) &&
                prompt_append(prompt, (pl_string){buf_text(&p->text) + skipped, p->text.length - skipped}, true);
    buf_free(&opening);
    return done ? PL_OK : error_no_memory(error);
}

pl_status prefill_finish(const prefill *p, jinja_output *prompt, reply_shape *shape, pl_error *error) {
    if (p->kind == PREFILL_NONE) return PL_OK;
    TRY(p->kind == PREFILL_ANSWER ? cut_at_the_end(prompt, error) : add_reasoning(p, prompt, shape, error));
    if (p->kind == PREFILL_ANSWER) TRY(start_turn(p, shape->format, prompt, error));
    shape->thinking = p->kind == PREFILL_ANSWER ? THINKING_OVER : THINKING_OPEN;
    shape->is_continued = p->text.length > 0;
    return PL_OK;
}
