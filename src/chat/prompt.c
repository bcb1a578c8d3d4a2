#include "chat/prompt.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "chat/effort.h"
#include "chat/mend.h"
#include "chat/prefill.h"
#include "chat/shield.h"
#include "chat/survey.h"

/* Example turns are a history that never happened, and a model may quote it. Only a model below this many parameters
 * gains more from them than that costs. */
static const uint64_t SMALL_MODEL = 3000000000;

struct chat_template {
    chat_dialect dialect;
    buf bos, eos;
};

static pl_string copy_token(pl_string text, buf *copy) {
    if (text.data) buf_append_utf8_lossy(copy, text.data, text.length);
    return (pl_string){text.data ? buf_text(copy) : NULL, copy->length};
}

pl_status chat_template_create(const chat_template_options *options, chat_template **out, pl_error *error) {
    *out = NULL;
    chat_template *template = mem_zalloc(1, sizeof *template);
    if (!template) return error_no_memory(error);
    chat_dialect *dialect = &template->dialect;
    dialect->limits = options->limits;
    dialect->bos = copy_token(options->bos, &template->bos);
    dialect->eos = copy_token(options->eos, &template->eos);
    pl_status status = template->bos.failed || template->eos.failed
                           ? error_no_memory(error)
                           : jinja_compile(options->source.data, options->source.length, &dialect->compiled, error);
    if (status == PL_ERR_FORMAT) error_prefix(error, "chat template");
    if (status == PL_OK) status = survey_template(dialect, options->source, options->format, error);
    if (dialect->format == &format_generic && options->model_parameters < SMALL_MODEL)
        dialect->always |= MEND_EXAMPLE_TURNS;
    if (status == PL_OK)
        *out = template;
    else
        chat_template_destroy(template);
    return status;
}

void chat_template_destroy(chat_template *template) {
    if (!template) return;
    jinja_destroy(template->dialect.compiled);
    buf_free(&template->bos);
    buf_free(&template->eos);
    mem_free(template);
}

const reply_format *chat_template_format(const chat_template *template) {
    return template->dialect.format;
}

bool chat_template_is_for_tools(const chat_template *template) {
    return !(template->dialect.always & MEND_DESCRIBE_TOOLS);
}

/* ---- Rendering, with as few mends as it takes ---- */

static pl_status refuse_hidden(size_t index, pl_error *error) {
    if (index == OUTLINE_TOOLS)
        return error_set(error, PL_ERR_INVALID,
                         "tools: the chat template would not show them to the model in this conversation");
    return error_set(error, PL_ERR_INVALID,
                     "messages[%zu]: the chat template would not show it to the model in this conversation", index);
}

/* Words in the conversation can turn a template's tools off, and an outline lacks them. So the prompt itself must
 * differ from the one without tools. */
static pl_status check_tools_shown(const chat_dialect *dialect, const chat_variables *mended, time_t now,
                                   const jinja_output *with, pl_error *error) {
    if (!json_array_size(json_object_get(mended->values, "tools"))) return PL_OK;
    chat_variables toolless;
    jinja_output without = {0};
    pl_status status = chat_variables_copy(mended, &toolless, NULL);
    if (status == PL_OK && json_object_set_new(toolless.values, "tools", json_null()) != 0) status = PL_ERR_MEMORY;
    if (status == PL_OK) status = chat_variables_render(&toolless, dialect, now, &without, NULL);
    bool same = status == PL_OK &&
                text_equals((pl_string){without.text, without.length}, (pl_string){with->text, with->length});
    jinja_output_free(&without);
    chat_variables_free(&toolless);
    if (status == PL_ERR_MEMORY) return error_no_memory(error);
    return same ? refuse_hidden(OUTLINE_TOOLS, error) : PL_OK;
}

typedef struct {
    mend_set mends;
    chat_variables mended;
    enum { UNTRIED, SHOWN, RUN_TOGETHER, HIDDEN, REFUSED } outcome;
    pl_error why;
} attempt;

/* Only a lack of memory is an error. Texts that run together are worth mending, but not worth a refusal. */
static pl_status try_to_render(const chat_dialect *dialect, const chat_variables *given, time_t now, attempt *a,
                               jinja_output *out) {
    outline_result outline = {0};
    if (!dialect->ignores_messages) TRY(outline_check(given, dialect, a->mends, &outline, NULL));
    a->outcome = outline.runs_together && a->mends == dialect->always ? RUN_TOGETHER : HIDDEN;
    if (a->outcome == RUN_TOGETHER) return PL_OK;
    pl_status status = outline.rendered && !outline.is_whole ? refuse_hidden(outline.first_hidden, &a->why) : PL_OK;
    if (status == PL_OK && (status = chat_variables_render(&a->mended, dialect, now, out, &a->why)) != PL_OK)
        a->outcome = REFUSED;
    if (status == PL_OK) status = check_tools_shown(dialect, &a->mended, now, out, &a->why);
    if (status == PL_OK) a->outcome = SHOWN;
    return status == PL_ERR_MEMORY ? status : PL_OK;
}

static bool repeats_an_attempt(const attempt *attempts, size_t index) {
    for (const attempt *a = attempts; a < attempts + index; a++)
        if (a->outcome >= HIDDEN && json_equal(a->mended.values, attempts[index].mended.values)) return true;
    return false;
}

/* A conversation that the template shows whole is rendered just as transformers would render it. Otherwise each attempt
 * applies more mends. If all fail, the error names what was still hidden in the last attempt, or else is the template's
 * own complaint about the original conversation. */
static pl_status render(const chat_dialect *dialect, const chat_variables *given, time_t now, jinja_output *out,
                        pl_error *error) {
    mend_set known = dialect->always | dialect->if_needed;
    attempt attempts[] = {{.mends = dialect->always},
                          {.mends = known},
                          {.mends = known | MENDS_TO_PLAIN_TURNS},
                          {.mends = known | MEND_DESCRIBE_TOOLS},
                          {.mends = known | MENDS_TO_PLAIN_TURNS | MEND_DESCRIBE_TOOLS | MEND_SYSTEM_AS_USER}};
    const pl_error *why = NULL;
    pl_status status = PL_OK;
    bool shown = false;
    for (size_t i = 0; i < COUNT_OF(attempts) && status == PL_OK && !shown; i++) {
        attempt *a = &attempts[i];
        status = mend_conversation(given, dialect->format, a->mends, &a->mended, NULL);
        if (status != PL_OK || repeats_an_attempt(attempts, i)) continue;
        jinja_output_free(out);
        status = try_to_render(dialect, given, now, a, out);
        shown = a->outcome == SHOWN;
        if (a->outcome == HIDDEN || (a->outcome == REFUSED && !why)) why = &a->why;
    }
    for (size_t i = 0; i < COUNT_OF(attempts); i++) chat_variables_free(&attempts[i].mended);
    if (status != PL_OK) return error_no_memory(error);
    return shown ? PL_OK : error_set(error, PL_ERR_INVALID, "%s", why ? why->message : "");
}

/* ---- Where the prompt leaves the reply ---- */

/* The template's own text after the last of the user's, as far back as a marker can start. */
static pl_string own_ending(const jinja_output *prompt) {
    enum { LONGEST_MARKER = 128 };
    size_t start = prompt->user_range_count ? prompt->user_ranges[prompt->user_range_count - 1].end : 0;
    start = MAX(start, prompt->length - MIN(prompt->length, LONGEST_MARKER));
    return (pl_string){prompt->text + start, prompt->length - start};
}

static bool ends_with(pl_string text, const char *marker) {
    for (size_t start = 0; start < text.length; start++) {
        size_t end = start;
        if (marker_take(marker, text, &end, true) == MARKER_MATCHES && end >= marker_space_before(text, text.length))
            return true;
    }
    return false;
}

static thinking_state thinking_after(const reasoning_markers *markers, const jinja_output *prompt) {
    pl_string ending = own_ending(prompt);
    if (ends_with(ending, markers->open)) return THINKING_OPEN;
    if (ends_with(ending, markers->answer_open)) return THINKING_OVER;
    return ends_with(ending, markers->close) ? THINKING_CLOSED : THINKING_POSSIBLE;
}

static pl_status start_turn(const reply_format *format, const json_t *values, jinja_output *prompt, pl_error *error) {
    if (!json_is_true(json_object_get(values, "add_generation_prompt")) ||
        !ends_with(own_ending(prompt), format->turn_end))
        return PL_OK;
    return prompt_append(prompt, text_from(format->turn_start), false) ? PL_OK : error_no_memory(error);
}

pl_status chat_prompt_render(const chat_template *template, const json_t *request, time_t now, chat_prompt *out,
                             pl_error *error) {
    const chat_dialect *dialect = &template->dialect;
    chat_variables variables = {0};
    jinja_output text = {0};
    prefill begun = {0};
    reply_shape shape = {
        .format = dialect->format, .reasoning = dialect->reasoning, .keeps_space = dialect->always & MEND_SPELL_CALLS};
    pl_status status = tool_offer_read(request, &shape.tools, error);
    if (status == PL_OK) status = chat_variables_make(request, dialect, &variables, error);
    if (status == PL_OK) status = effort_translate(&dialect->effort, variables.values, error);
    if (status == PL_OK) status = prefill_prepare(request, dialect, &variables, &begun, error);
    bool is_shielded = false;
    if (status == PL_OK) status = shield_markers(&variables, &dialect->reasoning, &is_shielded, error);
    if (status == PL_OK) status = render(dialect, &variables, now, &text, error);
    if (status == PL_OK && is_shielded) shield_remove(&text);
    if (status == PL_OK) status = start_turn(dialect->format, variables.values, &text, error);
    if (status == PL_OK) shape.thinking = thinking_after(&shape.reasoning, &text);
    shape.thinking_off = json_is_false(json_object_get(variables.values, "enable_thinking"));
    if (status == PL_OK) status = prefill_finish(&begun, &text, &shape, error);
    if (begun.kind != PREFILL_ANSWER) buf_free(&begun.text);
    *out = (chat_prompt){text.text, text.length, text.user_ranges,           text.user_range_count,
                         shape,     begun.text,  variables.pictures_left_out};
    chat_variables_free(&variables);
    if (status != PL_OK) chat_prompt_free(out);
    return status;
}

void chat_prompt_free(chat_prompt *prompt) {
    mem_free(prompt->text);
    mem_free(prompt->user_ranges);
    tool_offer_release(&prompt->shape.tools);
    buf_free(&prompt->begun);
    *prompt = (chat_prompt){0};
}
