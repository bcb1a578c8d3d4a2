#include "chat/sample.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/os.h"
#include "chat/mend.h"

static json_t *sample_function(void) {
    return json_pack("{sssss{sss{s{ssss}s{ssss}}s[s]}}", "name", SAMPLE_TOOL, "description", SAMPLE_DESCRIPTION,
                     "parameters", "type", "object", "properties", "flag", "type", "boolean", "description", "A flag",
                     "word", "type", "string", "description", "A word", "required", "flag");
}

json_t *sample_callable(survey *s) {
    json_t *callable = json_pack("{so}", SAMPLE_TOOL, sample_function());
    s->failed |= !callable;
    return callable;
}

static json_t *sample_call(const char *id) {
    return json_pack("{sssss{ssss}}", "id", id, "type", "function", "function", "name", SAMPLE_TOOL, "arguments",
                     SAMPLE_ARGUMENTS);
}

static json_t *sample_message(const char *letter) {
    static const char letters[] = "SDUAE";
    static const char *const said[][2] = {{"system", "Be brief."},
                                          {"developer", "Be brief."},
                                          {"user", SAMPLE_QUESTION},
                                          {"assistant", "Yes."},
                                          {"assistant", ""}};
    const char *found = strchr(letters, *letter);
    if (found) return json_pack("{ssss}", "role", said[found - letters][0], "content", said[found - letters][1]);
    if (*letter == 'T')
        return json_pack("{ssssss}", "role", "tool", "tool_call_id", letter[-1] == 'T' ? "second" : "first", "content",
                         SAMPLE_RESULT);
    json_t *calls = *letter == 'P' ? json_pack("[oo]", sample_call("first"), sample_call("second"))
                                   : json_pack("[o]", sample_call("first"));
    return json_pack("{ssssso}", "role", "assistant", "content", *letter == 'W' ? "Wait." : "", "tool_calls", calls);
}

/* Call chat_variables_free either way. */
static bool make_sample(survey *s, const char *sample, chat_variables *out) {
    *out = (chat_variables){0};
    json_t *chat = json_pack("{s[]s[]sO*}", "messages", "tools", "chat_template_kwargs", s->kwargs);
    for (const char *letter = sample; *letter; letter++) {
        json_t *item = *letter == '+' ? json_pack("{ssso}", "type", "function", "function", sample_function())
                                      : sample_message(letter);
        s->failed |= json_array_append_new(json_object_get(chat, *letter == '+' ? "tools" : "messages"), item) != 0;
    }
    if (!s->failed) s->failed = chat_variables_make(chat, s->dialect, out, NULL) != PL_OK;
    json_decref(chat);
    return !s->failed;
}

char *sample_render(survey *s, const char *sample, mend_set mends) {
    chat_variables given, mended = {0};
    jinja_output prompt = {0};
    if (make_sample(s, sample, &given))
        s->failed = mend_conversation(&given, s->dialect->format, mends, &mended, NULL) != PL_OK ||
                    chat_variables_render(&mended, s->dialect, 0, &prompt, NULL) == PL_ERR_MEMORY;
    chat_variables_free(&given);
    chat_variables_free(&mended);
    mem_free(prompt.user_ranges);
    return prompt.text;
}

outline_result sample_outline(survey *s, const char *sample, mend_set mends) {
    chat_variables given;
    outline_result result = {0};
    if (make_sample(s, sample, &given)) s->failed = outline_check(&given, s->dialect, mends, &result, NULL) != PL_OK;
    chat_variables_free(&given);
    return result;
}

bool template_mentions(const survey *s, const char *text) {
    return s->source.length && os_memmem(s->source.data, s->source.length, text, strlen(text));
}

bool template_quotes(const survey *s, const char *word) {
    char single[32], twice[32];
    snprintf(single, sizeof single, "'%s'", word);
    snprintf(twice, sizeof twice, "\"%s\"", word);
    return template_mentions(s, single) || template_mentions(s, twice);
}
