#include "chat/survey.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "chat/calls.h"
#include "chat/effort.h"

/* ---- Mends ---- */

/* A sample that the template must show whole, and the mends to try in turn if it does not. */
typedef struct {
    const char *sample;
    mend_set remedies[3];
    bool must_part; /* texts that run together are a fault too */
} trial;

static const trial basic_trials[] = {
    {"U", .remedies = {MEND_TOOLS_AS_LIST, MEND_CONTENT_AS_PARTS}},
    {"UAU", .remedies = {MEND_EMPTY_REASONING, MEND_CONTENT_AS_PARTS}},
};

static const trial turn_trials[] = {
    {"SU", .remedies = {MEND_SYSTEM_AS_USER}},
    {"SUA", .remedies = {MEND_SYSTEM_AS_USER}},
    {"UU", .remedies = {MEND_JOIN_TURNS}, .must_part = true},
    {"UAAU", .remedies = {MEND_JOIN_TURNS}, .must_part = true},
    {"UEU", .remedies = {MEND_DROP_EMPTY | MEND_JOIN_TURNS}},
    {"SSSU", .remedies = {MEND_ONE_SYSTEM}, .must_part = true},
    {"SUASU", .remedies = {MEND_LATE_SYSTEM_AS_USER | MEND_ONE_SYSTEM}, .must_part = true},
    {"UAUS", .remedies = {MEND_LATE_SYSTEM_AS_USER | MEND_ONE_SYSTEM}},
    {"SAU", .remedies = {MEND_USER_FIRST}, .must_part = true},
    {"AU", .remedies = {MEND_USER_FIRST}},
    {"S", .remedies = {MEND_USER_FIRST}},
};

static const trial call_trials[] = {
    {"+UWTAU", .remedies = {MEND_SPELL_CALLS_AFTER_TEXT, MEND_TEXT_APART, MEND_TEXT_APART | MEND_USER_BEFORE_CALLS}},
    {"+UPTT", .remedies = {MEND_ONE_CALL_EACH}},
    {"+UCTU", .remedies = {MEND_ASSISTANT_AFTER_RESULTS}},
};

static mend_set all_mends(const survey *s) {
    return s->dialect->always | s->dialect->if_needed;
}

static bool is_shown_well(survey *s, const trial *t, mend_set mends) {
    outline_result outline = sample_outline(s, t->sample, all_mends(s) | mends);
    return outline.is_whole && !(outline.runs_together && t->must_part);
}

/* Adds the first remedy that helps to `*found`. */
static void run_trials(survey *s, const trial *trials, size_t count, mend_set unwanted, mend_set *found) {
    for (const trial *t = trials; t < trials + count; t++) {
        bool is_well = is_shown_well(s, t, 0);
        for (size_t i = 0; i < COUNT_OF(t->remedies) && t->remedies[i] && !is_well; i++) {
            is_well = !(t->remedies[i] & unwanted) && is_shown_well(s, t, t->remedies[i]);
            if (is_well) *found |= t->remedies[i];
        }
    }
}

/* Agents put instructions late so that the prefix stays cached. A template that moves them to the top undoes that. */
static void survey_developer(survey *s) {
    chat_dialect *d = s->dialect;
    if (!template_quotes(s, "developer")) d->always |= MEND_DEVELOPER_AS_SYSTEM;
    if (!sample_outline(s, "UAUD", d->always).is_in_order) d->always |= MEND_LATE_DEVELOPER_AS_USER;
}

/* ---- The format ---- */

/* Whether the text holds the sample's call, and nothing else that is one, in the dialect's format. */
static bool reads_as_sample_call(survey *s, pl_string text) {
    reply_shape shape = {.format = s->dialect->format, .tools.callable = sample_callable(s)};
    call_parser parser = call_parser_start(&shape, NULL);
    buf words = {0};
    call_parser_feed(&parser, text, true, &words);
    json_t *got = NULL, *wanted = NULL;
    if (parser.call_count == 1 && !parser.malformed && parser.state == CALLS_TEXT) {
        s->failed |=
            json_read_text(buf_text(&parser.arguments), parser.arguments.length, 2, &got, NULL) == PL_ERR_MEMORY;
        s->failed |= json_read_text(SAMPLE_ARGUMENTS, strlen(SAMPLE_ARGUMENTS), 2, &wanted, NULL) != PL_OK;
    }
    bool same = json_equal(got, wanted);
    s->failed |= parser.failed;
    json_decref(got);
    json_decref(wanted);
    json_decref(shape.tools.callable);
    call_parser_free(&parser);
    buf_free(&words);
    return same;
}

/* A call without an opening marker counts only where the reply starts, which is where `opening` ends. */
static bool writes_calls(survey *s, const char *opening, mend_set mends) {
    char *prompt = sample_render(s, "+UCT", mends);
    const char *start = prompt ? strstr(prompt, SAMPLE_QUESTION) : NULL;
    const char *end = start ? strstr(start, SAMPLE_RESULT) : NULL;
    if (end) end += strlen(SAMPLE_RESULT); /* so that something always follows the call */
    bool found = end && reads_as_sample_call(s, (pl_string){start, (size_t)(end - start)});
    if (end && !found && opening && text_starts_with((pl_string){prompt, (size_t)(end - prompt)}, text_from(opening)))
        found =
            reads_as_sample_call(s, (pl_string){prompt + strlen(opening), (size_t)(end - prompt) - strlen(opening)});
    mem_free(prompt);
    return found;
}

/* Sets the dialect's format. Returns whether the template writes calls in it, perhaps only from arguments as text. */
static bool try_format(survey *s, const reply_format *format, const char *opening) {
    s->dialect->format = format;
    if (writes_calls(s, opening, all_mends(s))) return true;
    bool takes_text = writes_calls(s, opening, all_mends(s) | MEND_ARGUMENTS_AS_TEXT);
    if (takes_text) s->dialect->always |= MEND_ARGUMENTS_AS_TEXT;
    return takes_text;
}

static const reply_format *detect_format(survey *s, const char *opening, bool *writes) {
    *writes = true;
    for (size_t i = 0; format_at(i) != &format_generic; i++)
        if (try_format(s, format_at(i), opening)) return format_at(i);
    *writes = false;
    for (size_t i = 0; format_at(i); i++)
        if (format_at(i)->clue && template_mentions(s, format_at(i)->clue)) return format_at(i);
    return &format_generic;
}

static reasoning_markers choose_reasoning(const survey *s, const reply_format *chosen, const reply_format *detected) {
    if (chosen->reasoning.open) return chosen->reasoning;
    if (detected->reasoning.open) return detected->reasoning;
    if (template_mentions(s, THINK_OPEN) || template_mentions(s, THINK_CLOSE))
        return (reasoning_markers){.open = THINK_OPEN, .close = THINK_CLOSE};
    /* The template of a model that was trained to reason but not to call tools reveals no format. */
    for (size_t i = 0; format_at(i); i++)
        if (format_at(i)->reasoning.open && template_mentions(s, format_at(i)->reasoning.open))
            return format_at(i)->reasoning;
    return (reasoning_markers){0};
}

static bool takes_tools_in_system(survey *s) {
    char *prompt = sample_render(s, "+U", all_mends(s) | MEND_TOOLS_IN_SYSTEM);
    bool is_shown = prompt && strstr(prompt, SAMPLE_DESCRIPTION);
    mem_free(prompt);
    return is_shown;
}

static void survey_format(survey *s, const reply_format *chosen) {
    chat_dialect *d = s->dialect;
    char *opening = sample_render(s, "+U", all_mends(s));
    bool writes, shows_tools = opening && strstr(opening, SAMPLE_DESCRIPTION);
    const reply_format *detected = detect_format(s, opening, &writes);
    if (chosen && chosen != detected) {
        writes = try_format(s, chosen, opening);
        /* The template's own words about its tools would ask for the other format. */
        shows_tools &= writes || detected == &format_generic;
    }
    mem_free(opening);
    d->format = chosen ? chosen : detected;
    d->reasoning = choose_reasoning(s, d->format, detected);
    bool is_generic = d->format == &format_generic;
    if (!shows_tools && !is_generic && d->format == detected && takes_tools_in_system(s))
        d->always |= MEND_TOOLS_IN_SYSTEM;
    else if (!shows_tools || is_generic)
        d->always |= MEND_DESCRIBE_TOOLS;
    if (!writes || is_generic) d->always |= MEND_SPELL_CALLS;
    if (is_generic || !sample_outline(s, "+UCTAU", all_mends(s)).is_whole)
        d->always |= MEND_SPELL_CALLS | MEND_RESULTS_AS_USER;
}

pl_status survey_template(chat_dialect *dialect, pl_string source, const reply_format *chosen, pl_error *error) {
    survey s = {.dialect = dialect, .source = source};
    dialect->format = &format_generic;
    dialect->if_needed = MEND_EMPTY_CONTENT | MEND_LINK_RESULTS | MEND_COMPLETE_TOOLS;
    dialect->ignores_messages = !template_mentions(&s, "content") && !sample_outline(&s, "U", 0).is_whole;
    run_trials(&s, basic_trials, COUNT_OF(basic_trials), 0, &dialect->always);
    survey_developer(&s);
    run_trials(&s, turn_trials, COUNT_OF(turn_trials), 0, &dialect->if_needed);
    survey_format(&s, chosen);
    /* A call cannot be written after words if it has no opening marker, or if it must start a message. */
    bool stands_alone = dialect->format->calls.bare_is_usual || dialect->format->calls.are_messages;
    run_trials(&s, call_trials, COUNT_OF(call_trials), stands_alone ? MEND_SPELL_CALLS_AFTER_TEXT : 0,
               &dialect->if_needed);
    dialect->effort = effort_survey(&s, all_mends(&s));
    return s.failed ? error_no_memory(error) : PL_OK;
}
