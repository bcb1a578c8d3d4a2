#include "chat/survey.h"

#include <string.h>

#include "base/mem.h"

/* The samples are JSON with single quotes. Their marker words are in capitals. */
#define SAYS(role, words) "{'role': '" role "', 'content': '" words "'}"
#define TOOLS                                                                                                          \
    "'tools': [{'type': 'function', 'function': {'name': 'probe', 'description': 'DESCRIBED', 'parameters': "          \
    "{'type': 'object', 'properties': {'flag': {'type': 'boolean', 'description': 'A flag'}}, 'required': "            \
    "['flag']}}}]"
#define CALL(id) "{'id': '" id "', 'type': 'function', 'function': {'name': 'probe', 'arguments': {'flag': true}}}"
#define CALLING(calls)                                                                                                 \
    "{" TOOLS ", 'messages': [" SAYS(                                                                                  \
        "user", "Go") ", {'role': 'assistant', 'content': '', 'tool_calls': [" calls "]},"                             \
                      "{'role': 'tool', 'tool_call_id': 'call00001', 'name': 'probe', 'content': 'RETURNED'}]}"

static const char system_sample[] = "{'messages': [" SAYS("system", "ORDERED") ", " SAYS("user", "Go") "]}";
static const char developer_sample[] = "{'messages': [" SAYS("user", "Go") ", " SAYS("assistant", "ANSWERED") ", " SAYS(
    "user", "Again") ", " SAYS("developer", "ORDERED") "]}";
static const char one_call_sample[] = CALLING(CALL("call00001"));
static const char two_calls_sample[] = CALLING(CALL("call00001") ", " CALL("call00002"));

typedef struct {
    survey_renderer *render;
    const void *template;
    char *text; /* the last sample's prompt */
    bool failed;
} survey;

/* Empty if the template refuses it. Valid until the next. */
static const char *ask(survey *s, const char *sample) {
    mem_free(s->text);
    s->text = NULL;
    buf json = {0};
    for (const char *c = sample; *c; c++) buf_append(&json, *c == '\'' ? "\"" : c, 1);
    json_t *chat = NULL;
    if (!json.failed) json_read_text(json.data, json.length, JSON_DEFAULT_MAX_DEPTH, &chat, NULL);
    s->failed |= !chat || s->render(s->template, chat, &s->text) == PL_ERR_MEMORY;
    json_decref(chat);
    buf_free(&json);
    return s->text ? s->text : "";
}

/* What follows the first `word`, or NULL. */
static const char *past(const char *text, const char *word) {
    const char *found = text ? strstr(text, word) : NULL;
    return found ? found + strlen(word) : NULL;
}

/* What follows the first sample call that is written in this style, or NULL. */
static const char *past_call(survey *s, const char *text, const call_style *style) {
    const call_spelling *spelling = call_spelling_of(style->form);
    buf call = {0};
    buf_printf(&call, "%sprobe%s", spelling->openings[0], spelling->after_name);
    if (style->form == CALL_FORM_XML)
        buf_printf(&call, PARAMETER_OPEN "flag" PARAMETER_NAMED "%s" PARAMETER_CLOSE "\n",
                   style->python_words ? "True" : "true");
    else
        buf_puts(&call, "{\"flag\": true}");
    buf_puts(&call, spelling->closing);
    s->failed |= call.failed;
    const char *rest = past(text, buf_text(&call));
    buf_free(&call);
    return rest;
}

static void copy_newlines(const char *text, char out[4]) {
    size_t count = MIN(strspn(text, "\n"), 3);
    memset(out, '\n', count);
    out[count] = '\0';
}

/* A template has a form if it shows the tools, a call in that form, and then its result. */
static call_style find_style(survey *s) {
    static const call_style known[] = {{.form = CALL_FORM_JSON, .between = "\n"},
                                       {.form = CALL_FORM_XML, .between = "\n"},
                                       {.form = CALL_FORM_XML, .python_words = true, .between = "\n"},
                                       {.form = CALL_FORM_LLAMA}};
    const char *text = ask(s, one_call_sample);
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        call_style style = known[i];
        const char *rest = past_call(s, text, &style);
        if (!past(text, "DESCRIBED") || !past(rest, "RETURNED")) continue;
        copy_newlines(rest, style.after);
        rest = past_call(s, ask(s, two_calls_sample), &style);
        if (rest) copy_newlines(rest, style.between);
        return style;
    }
    return (call_style){.form = CALL_FORM_GENERIC, .between = "\n"};
}

pl_status survey_template(survey_renderer *render, const void *template, chat_dialect *dialect, pl_error *error) {
    survey s = {render, template, NULL, false};
    /* While a template is taken to know everything, the samples reach it as they are. */
    dialect->calls.form = CALL_FORM_JSON;
    dialect->shows_late_developer = true;
    dialect->shows_system = past(ask(&s, system_sample), "ORDERED");
    dialect->shows_late_developer = past(past(ask(&s, developer_sample), "ANSWERED"), "ORDERED");
    dialect->calls = find_style(&s);
    mem_free(s.text);
    return s.failed ? error_no_memory(error) : PL_OK;
}
