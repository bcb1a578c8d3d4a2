/* The mends that concern calls and their results. */
#include <ctype.h>

#include "chat/mender.h"

static json_t *calls_of(const json_t *message) {
    return json_object_get(message, "tool_calls");
}

static json_t *name_of(const json_t *call) {
    return json_object_get(json_object_get(call, "function"), "name");
}

/* The request's calls are shared, so a pass changes copies of them. */
static json_t *own_calls(mender *m, json_t *message) {
    json_t *copies = json_array(), *call;
    size_t i;
    json_array_foreach(calls_of(message), i, call) {
        json_t *copy = json_object(), *function = json_object();
        m->failed |= json_object_update(copy, call) != 0;
        m->failed |= json_object_update(function, json_object_get(call, "function")) != 0;
        mender_set(m, copy, "function", function);
        m->failed |= json_array_append_new(copies, copy) != 0;
    }
    mender_set(m, message, "tool_calls", copies);
    return m->failed ? NULL : copies;
}

/* ---- Ids ---- */

static bool is_nine_characters(const json_t *id) {
    size_t count = 0;
    while (count < json_string_length(id) && isalnum((unsigned char)json_string_value(id)[count])) count++;
    return count == 9 && json_string_length(id) == 9;
}

/* `number` counts the conversation's calls, so an id stays the same in later turns. NULL keeps the call's own. */
static json_t *new_id(mender *m, const json_t *call, size_t number) {
    const json_t *id = json_object_get(call, "id");
    id_style style = m->format->ids;
    if (style == IDS_AS_GIVEN && (id || !(m->mends & MEND_LINK_RESULTS))) return NULL;
    if (style == IDS_NINE_CHARACTERS && is_nine_characters(id)) return NULL;
    json_t *made = style == IDS_NAME_AND_NUMBER
                       ? json_sprintf("functions.%s:%zu", json_string_value(name_of(call)), number)
                       : json_sprintf("call%05zu", number % 100000);
    m->failed |= !made;
    return made;
}

/* A result without an id answers the next call in order. */
static void link_result(mender *m, json_t *result, const json_t *call_by_id, const json_t *next_call) {
    pl_string id = json_read_string(json_object_get(result, "tool_call_id"));
    const json_t *call = id.length ? json_object_getn(call_by_id, id.data, id.length) : next_call;
    bool completes = m->mends & (MEND_LINK_RESULTS | MEND_SPELL_CALLS);
    if (json_object_get(call, "id") && (completes || m->format->ids != IDS_AS_GIVEN))
        mender_set(m, result, "tool_call_id", json_incref(json_object_get(call, "id")));
    if (call && completes && !json_object_get(result, "name"))
        mender_set(m, result, "name", json_incref(name_of(call)));
}

void mend_call_ids(mender *m) {
    json_t *call_by_id = json_object(), *calls = NULL, *message, *call;
    size_t index, i, number = 0, answered = 0;
    json_array_foreach(json_object_get(m->variables->values, "messages"), index, message) {
        if (chat_role_of(message) == ROLE_TOOL) link_result(m, message, call_by_id, json_array_get(calls, answered++));
        if (!calls_of(message)) continue;
        calls = own_calls(m, message);
        answered = 0;
        json_array_foreach(calls, i, call) {
            pl_string given = json_read_string(json_object_get(call, "id"));
            m->failed |= json_object_setn_nocheck(call_by_id, given.data, given.length, call) != 0;
            json_t *id = new_id(m, call, number++);
            if (id) mender_set(m, call, "id", id);
        }
    }
    json_decref(call_by_id);
}

/* ---- Calls ---- */

static void spell_calls(mender *m, json_t *message) {
    content_add_calls(m, message, calls_of(message));
    json_object_del(message, "tool_calls");
}

static void write_arguments_as_text(mender *m, const json_t *calls) {
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *function = json_object_get(json_array_get(calls, i), "function");
        buf text = {0};
        json_write_spaced(&text, json_object_get(function, "arguments"));
        mender_set(m, function, "arguments", text.failed ? NULL : json_stringn_nocheck(buf_text(&text), text.length));
        buf_free(&text);
    }
}

static void put_text_apart(mender *m, json_t *message) {
    content_add_content(m, mender_add(m, ROLE_ASSISTANT), message);
    mender_set(m, message, "content", json_string(""));
}

/* Results may come in any order, and each goes behind its own call. One whose call is unknown stays where it is. */
static void pair_calls_with_results(mender *m, json_t *messages, size_t *index) {
    json_t *message = json_array_get(messages, *index), *calls = json_incref(calls_of(message));
    json_t *results = json_object(), *strays = json_array(), *item;
    size_t i;
    json_array_foreach(calls, i, item) {
        pl_string id = json_read_string(json_object_get(item, "id"));
        m->failed |= json_object_setn_new_nocheck(results, id.data, id.length, json_array()) != 0;
    }
    while (chat_role_of(item = json_array_get(messages, *index + 1)) == ROLE_TOOL) {
        pl_string id = json_read_string(json_object_get(item, "tool_call_id"));
        json_t *own = json_object_getn(results, id.data, id.length);
        m->failed |= json_array_append(own ? own : strays, item) != 0;
        ++*index;
    }
    json_array_foreach(calls, i, item) {
        if (i) message = mender_add(m, ROLE_ASSISTANT);
        if (i) mender_set(m, message, "content", json_string(""));
        mender_set(m, message, "tool_calls", json_pack("[O]", item));
        pl_string id = json_read_string(json_object_get(item, "id"));
        json_t *own = json_object_getn(results, id.data, id.length);
        m->failed |= json_array_extend(m->output, own) != 0;
        json_array_clear(own);
    }
    m->failed |= json_array_extend(m->output, strays) != 0;
    json_decref(strays);
    json_decref(results);
    json_decref(calls);
}

static void visit_calls(mender *m, json_t *messages, size_t *index) {
    json_t *message = json_array_get(messages, *index);
    bool follows_text = calls_of(message) && message_has_text(message);
    if (calls_of(message) && (m->mends & MEND_SPELL_CALLS || (follows_text && m->mends & MEND_SPELL_CALLS_AFTER_TEXT)))
        spell_calls(m, message);
    else if (follows_text && m->mends & MEND_TEXT_APART)
        put_text_apart(m, message);
    if (m->mends & MEND_ARGUMENTS_AS_TEXT) write_arguments_as_text(m, calls_of(message));
    mender_keep(m, message);
    if (m->mends & MEND_ONE_CALL_EACH && json_array_size(calls_of(message)) > 1)
        pair_calls_with_results(m, messages, index);
}

void mend_calls(mender *m) {
    mender_run(m, visit_calls);
}
