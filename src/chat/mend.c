/* Runs the mending passes in order, and holds those that concern roles and the order of messages. */
#include "chat/mend.h"

#include "chat/mender.h"

static bool is_instruction(const json_t *message) {
    return chat_role_of(message) <= ROLE_DEVELOPER;
}

static bool has_calls(const json_t *message) {
    return json_object_get(message, "tool_calls");
}

/* Appends the text of `message` to that of `earlier`, after a blank line. */
static void join(mender *m, json_t *earlier, const json_t *message) {
    if (message_has_text(earlier) && message_has_text(message)) content_add_own(m, earlier, "\n\n");
    content_add_content(m, earlier, message);
}

/* ---- Messages in a row ---- */

static void visit_to_join(mender *m, json_t *messages, size_t *index) {
    static const char *const carried[] = {"tool_calls", "reasoning_content", "thinking"};
    json_t *message = json_array_get(messages, *index), *earlier = mender_last(m);
    chat_role role = chat_role_of(message);
    bool is_empty = role == ROLE_ASSISTANT && !message_has_text(message) && !has_calls(message);
    if (is_empty && m->mends & MEND_DROP_EMPTY) return;
    bool repeats_role = role == chat_role_of(earlier) && (role == ROLE_USER || role == ROLE_ASSISTANT);
    bool adds_instructions = json_array_size(m->output) == 1 && is_instruction(earlier) && is_instruction(message);
    if ((repeats_role && !has_calls(earlier) && m->mends & MEND_JOIN_TURNS) ||
        (adds_instructions && m->mends & MEND_ONE_SYSTEM)) {
        join(m, earlier, message);
        for (size_t i = 0; i < sizeof carried / sizeof *carried; i++)
            if (json_object_get(message, carried[i]))
                mender_set(m, earlier, carried[i], json_incref(json_object_get(message, carried[i])));
    } else {
        mender_keep(m, message);
    }
}

/* ---- What the template has no role for ---- */

static bool becomes_the_users(const mender *m, const json_t *messages, size_t index) {
    const json_t *message = json_array_get(messages, index);
    chat_role role = chat_role_of(message);
    if (role == ROLE_TOOL) return m->mends & MEND_RESULTS_AS_USER;
    if (!is_instruction(message)) return false;
    mend_set late = MEND_LATE_SYSTEM_AS_USER | (role == ROLE_DEVELOPER ? MEND_LATE_DEVELOPER_AS_USER : 0);
    return m->mends & (MEND_SYSTEM_AS_USER | (index ? late : 0));
}

/* Many templates insist that roles alternate, so what becomes the user's joins the user's messages next to it. */
static void visit_roles(mender *m, json_t *messages, size_t *index) {
    json_t *message = json_array_get(messages, *index);
    if (!becomes_the_users(m, messages, *index)) {
        if (chat_role_of(message) == ROLE_DEVELOPER && m->mends & MEND_DEVELOPER_AS_SYSTEM)
            mender_set_role(m, message, ROLE_SYSTEM);
        mender_keep(m, message);
        return;
    }
    json_t *turn = chat_role_of(mender_last(m)) == ROLE_USER ? mender_last(m) : mender_add(m, ROLE_USER);
    if (!json_object_get(turn, "content")) mender_set(m, turn, "content", json_string(""));
    for (;; ++*index) {
        message = json_array_get(messages, *index);
        if (chat_role_of(message) == ROLE_TOOL) {
            if (message_has_text(turn)) content_add_own(m, turn, "\n");
            content_add_result(m, turn, message);
        } else {
            join(m, turn, message);
        }
        if (chat_role_of(json_array_get(messages, *index + 1)) != ROLE_USER &&
            !becomes_the_users(m, messages, *index + 1))
            return;
    }
}

/* ---- Turns that the template needs and the conversation lacks ---- */

static void add_turn(mender *m, chat_role role, const char *words) {
    mender_set(m, mender_add(m, role), "content", json_string(words));
}

static void visit_to_fill(mender *m, json_t *messages, size_t *index) {
    json_t *message = json_array_get(messages, *index), *earlier = mender_last(m);
    chat_role role = chat_role_of(message), before = chat_role_of(earlier);
    bool lacks_user = m->mends & MEND_USER_FIRST && *index <= 1 && (!earlier || is_instruction(earlier));
    if (lacks_user && role == ROLE_ASSISTANT) add_turn(m, ROLE_USER, "");
    if (m->mends & MEND_USER_BEFORE_CALLS && before == ROLE_ASSISTANT && !has_calls(earlier) && has_calls(message))
        add_turn(m, ROLE_USER, "Go on.");
    if (m->mends & MEND_ASSISTANT_AFTER_RESULTS && before == ROLE_TOOL && role == ROLE_USER)
        add_turn(m, ROLE_ASSISTANT, "OK.");
    mender_keep(m, message);
    if (lacks_user && is_instruction(message) && json_array_size(messages) == 1) add_turn(m, ROLE_USER, "");
}

/* ---- The members of a message ---- */

static void visit_members(mender *m, json_t *messages, size_t *index) {
    json_t *message = json_array_get(messages, *index);
    if (m->mends & MEND_EMPTY_CONTENT && !json_object_get(message, "content"))
        mender_set(m, message, "content", json_string(""));
    if (m->mends & MEND_EMPTY_REASONING && chat_role_of(message) == ROLE_ASSISTANT &&
        !json_object_get(message, "reasoning_content"))
        mender_set(m, message, "reasoning_content", json_string(""));
    json_t *content = json_object_get(message, "content");
    if (m->mends & MEND_CONTENT_AS_PARTS && content)
        mender_set(m, message, "content", json_pack("[{sssO}]", "type", "text", "text", content));
    mender_keep(m, message);
}

pl_status mend_conversation(const chat_variables *given, const reply_format *format, mend_set mends,
                            chat_variables *out, pl_error *error) {
    TRY(chat_variables_copy(given, out, error));
    mender m = {.format = format, .mends = mends, .variables = out};
    mend_call_ids(&m);
    mender_run(&m, visit_to_join);
    mend_calls(&m);
    mend_tools(&m);
    mender_run(&m, visit_roles);
    if (mends & MEND_SPELL_CALLS) mender_run(&m, visit_to_join); /* spelled calls and examples may be joined too */
    mender_run(&m, visit_to_fill);
    mender_run(&m, visit_members);
    return m.failed ? error_no_memory(error) : PL_OK;
}
