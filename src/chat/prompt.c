#include "chat/prompt.h"

#include <string.h>

#include "base/mem.h"
#include "chat/plain_turns.h"
#include "chat/reasoning.h"
#include "chat/survey.h"

struct chat_template {
    jinja_template *compiled;
    jinja_limits limits;
    buf bos, eos;
    chat_dialect dialect;
    bool uses_reasoning;
};

static bool mentions(pl_string source, const char *word) {
    return source.length && memmem(source.data, source.length, word, strlen(word));
}

static pl_string copy_token(pl_string text, buf *copy) {
    if (text.data) buf_append_utf8_lossy(copy, text.data, text.length);
    return (pl_string){text.data ? buf_text(copy) : NULL, copy->length};
}

static pl_status render_sample(const void *template, const json_t *chat, char **text) {
    chat_prompt prompt;
    pl_status status = chat_prompt_render(template, chat, 0, &prompt, NULL);
    *text = prompt.text;
    prompt.text = NULL;
    chat_prompt_free(&prompt);
    return status;
}

pl_status chat_template_create(const chat_template_options *options, chat_template **out, pl_error *error) {
    *out = NULL;
    chat_template *template = mem_zalloc(1, sizeof *template);
    if (!template) return error_no_memory(error);
    pl_string source = options->source;
    template->limits = options->limits;
    template->dialect.bos = copy_token(options->bos, &template->bos);
    template->dialect.eos = copy_token(options->eos, &template->eos);
    template->dialect.knows_developer = mentions(source, "'developer'") || mentions(source, "\"developer\"");
    template->uses_reasoning = mentions(source, REASONING_OPEN) || mentions(source, REASONING_CLOSE);
    pl_status status = template->bos.failed || template->eos.failed
                           ? error_no_memory(error)
                           : jinja_compile(source.data, source.length, &template->compiled, error);
    if (status == PL_ERR_FORMAT) error_prefix(error, "chat template");
    if (status == PL_OK) status = survey_template(render_sample, template, &template->dialect, error);
    if (status == PL_OK)
        *out = template;
    else
        chat_template_destroy(template);
    return status;
}

void chat_template_destroy(chat_template *template) {
    if (!template) return;
    jinja_destroy(template->compiled);
    buf_free(&template->bos);
    buf_free(&template->eos);
    mem_free(template);
}

call_form chat_template_call_form(const chat_template *template) {
    return template->dialect.calls.form;
}

/* Whether any message had no content and now has an empty one. */
static bool fill_missing_content(const json_t *variables) {
    const json_t *messages = json_object_get(variables, "messages");
    bool filled = false;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        if (!json_object_get(message, "content"))
            filled |= json_object_set_new(message, "content", json_string("")) == 0;
    }
    return filled;
}

/* transformers leaves a null content out. A template that cannot do without gets an empty one. */
static pl_status render(const chat_template *template, const jinja_input *input, jinja_output *out, pl_error *error) {
    pl_error why;
    pl_status status = jinja_render(template->compiled, input, out, &why);
    if (status == PL_ERR_INVALID && fill_missing_content(input->variables))
        status = jinja_render(template->compiled, input, out, &why);
    return status == PL_OK ? PL_OK : error_set(error, status, "chat template: %s", why.message);
}

/* A template ignores the tools if it gives the same prompt without them. Takes them out of `variables`. */
static pl_status check_tools_shown(const chat_template *template, const jinja_input *input, json_t *variables,
                                   const jinja_output *with, pl_error *error) {
    if (!json_read_member(variables, "tools")) return PL_OK;
    if (json_object_set_new(variables, "tools", json_null()) != 0) return error_no_memory(error);
    jinja_output without;
    pl_status status = jinja_render(template->compiled, input, &without, NULL);
    bool same =
        status == PL_OK && without.length == with->length && memcmp(without.text, with->text, with->length) == 0;
    jinja_output_free(&without);
    if (status == PL_ERR_MEMORY) return error_no_memory(error);
    if (!same) return PL_OK;
    return error_set(error, PL_ERR_INVALID,
                     "tools: the chat template would not show them to the model in this conversation");
}

static bool ends_with_tag(const jinja_output *prompt, const char *tag) {
    size_t end = prompt->length, length = strlen(tag), ranges = prompt->user_range_count;
    while (end && (prompt->text[end - 1] == '\n' || prompt->text[end - 1] == ' ')) end--;
    return end >= length && memcmp(prompt->text + end - length, tag, length) == 0 &&
           (!ranges || prompt->user_ranges[ranges - 1].end <= end - length);
}

static thinking_state thinking_after(const chat_template *template, const jinja_output *prompt) {
    if (!template->uses_reasoning) return THINKING_NEVER;
    if (ends_with_tag(prompt, REASONING_OPEN)) return THINKING_OPEN;
    return ends_with_tag(prompt, REASONING_CLOSE) ? THINKING_CLOSED : THINKING_POSSIBLE;
}

pl_status chat_prompt_render(const chat_template *template, const json_t *request, time_t now, chat_prompt *out,
                             pl_error *error) {
    chat_variables variables = {0};
    jinja_output text = {0};
    reply_shape shape = {.calls = template->dialect.calls};
    pl_status status = tool_offer_read(request, &shape.tools, error);
    if (status == PL_OK) status = chat_variables_make(request, &template->dialect, &variables, error);
    if (status == PL_OK) status = plain_turns_rewrite(request, &template->dialect, &variables, error);
    jinja_input input = {variables.values, variables.trusted, now, template->limits};
    if (status == PL_OK) status = render(template, &input, &text, error);
    if (status == PL_OK) status = check_tools_shown(template, &input, variables.values, &text, error);
    shape.thinking = thinking_after(template, &text);
    shape.thinking_off = json_is_false(json_object_get(variables.values, "enable_thinking"));
    chat_variables_free(&variables);
    *out = (chat_prompt){text.text, text.length, text.user_ranges, text.user_range_count, shape};
    if (status != PL_OK) chat_prompt_free(out);
    return status;
}

void chat_prompt_free(chat_prompt *prompt) {
    mem_free(prompt->text);
    mem_free(prompt->user_ranges);
    json_decref(prompt->shape.tools.callable);
    *prompt = (chat_prompt){0};
}
