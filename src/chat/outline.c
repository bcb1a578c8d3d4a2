#include "chat/outline.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/os.h"
#include "chat/mend.h"

/* It has no letters, since a template may change their case. */
#define WORD_START "~^~"

typedef struct {
    size_t message;
    bool shown;
} word;

typedef struct {
    word *words;
    size_t count, capacity;
    bool failed;
} outline;

static json_t *new_word(outline *o, size_t message) {
    if (!mem_reserve(&o->words, &o->capacity, o->count + 1, sizeof *o->words)) return NULL;
    o->words[o->count] = (word){message, false};
    return json_sprintf(WORD_START "%zu~", o->count++);
}

static void put(outline *o, json_t *object, const char *key, json_t *value) {
    o->failed |= json_object_set_new(object, key, value) != 0;
}

/* A template may drop a text that is only whitespace. */
static bool has_words(const json_t *message, const char *key) {
    pl_string text = json_read_string(json_object_get(message, key));
    return marker_space_before(text, text.length);
}

static void outline_message(outline *o, json_t *message, size_t index) {
    static const char *const reasoning[] = {"reasoning_content", "thinking", "reasoning"};
    if (has_words(message, "content")) put(o, message, "content", new_word(o, index));
    for (size_t i = 0; i < COUNT_OF(reasoning); i++)
        if (has_words(message, reasoning[i])) put(o, message, reasoning[i], json_string("Hm."));
    if (!json_object_get(message, "tool_calls")) return;
    json_t *calls = json_array(), *call;
    size_t i;
    json_array_foreach(json_object_get(message, "tool_calls"), i, call) {
        json_t *copy = json_object(), *name = json_object_get(json_object_get(call, "function"), "name");
        o->failed |= json_object_update(copy, call) != 0;
        put(o, copy, "function", json_pack("{sOs{so}}", "name", name, "arguments", "word", new_word(o, index)));
        o->failed |= json_array_append_new(calls, copy) != 0;
    }
    put(o, message, "tool_calls", calls);
}

static void make_outline(outline *o, json_t *values) {
    json_t *message, *tools = json_read_member(values, "tools");
    size_t i;
    json_array_foreach(json_object_get(values, "messages"), i, message) outline_message(o, message, i);
    if (!tools) return;
    /* One tool is as good as a hundred. */
    json_t *tool = json_deep_copy(json_array_get(tools, 0));
    put(o, json_object_get(tool, "function"), "description", new_word(o, OUTLINE_TOOLS));
    put(o, values, "tools", json_pack("[o]", tool));
}

static void read_words(outline *o, const jinja_output *prompt, outline_result *out) {
    size_t latest = 0, length = strlen(WORD_START);
    out->is_whole = out->is_in_order = true;
    for (char *at = prompt->text, *end = at + prompt->length;
         (at = os_memmem(at, (size_t)(end - at), WORD_START, length));) {
        size_t number = strtoul(at + length, &at, 10);
        if (number >= o->count || o->words[number].shown) continue;
        o->words[number].shown = true;
        out->runs_together |= *at && strncmp(at + 1, WORD_START, length) == 0;
        if (o->words[number].message == OUTLINE_TOOLS) continue;
        out->is_in_order &= o->words[number].message >= latest;
        latest = o->words[number].message;
    }
    for (size_t i = o->count; i--;)
        if (!o->words[i].shown) *out = (outline_result){.rendered = true, .first_hidden = o->words[i].message};
}

pl_status outline_check(const chat_variables *given, const chat_dialect *dialect, mend_set mends, outline_result *out,
                        pl_error *error) {
    outline o = {0};
    chat_variables outlined, mended = {0};
    jinja_output prompt = {0};
    pl_status status = chat_variables_copy(given, &outlined, NULL);
    if (status == PL_OK) make_outline(&o, outlined.values);
    if (o.failed) status = PL_ERR_MEMORY;
    if (status == PL_OK) status = mend_conversation(&outlined, dialect->format, mends, &mended, NULL);
    if (status == PL_OK) status = chat_variables_render(&mended, dialect, 0, &prompt, NULL);
    *out = (outline_result){.rendered = status == PL_OK};
    if (status == PL_OK) read_words(&o, &prompt, out);
    jinja_output_free(&prompt);
    chat_variables_free(&mended);
    chat_variables_free(&outlined);
    mem_free(o.words);
    return status == PL_ERR_MEMORY ? error_no_memory(error) : PL_OK;
}
