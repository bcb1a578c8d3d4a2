#include "chat/plain_turns.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char before_tools[] = "You can call these tools:\n<tools>\n";
static const char after_tools[] =
    "</tools>\n\n"
    "To call a tool, write its name and arguments as JSON between these tags, once for each call:\n" CALL_OPEN
    "\n{\"name\": \"tool name\", \"arguments\": {\"parameter\": \"value\"}}\n" CALL_CLOSE "\n"
    "Each result comes back between <tool_response> tags. Use the results to answer in plain words. "
    "If no tool is needed, just answer.";

typedef struct {
    const json_t *roles;
    json_t *messages;
    buf pending;      /* the text of a user's turn that is still being gathered */
    bool has_pending; /* it may be empty */
    bool failed;
} turns;

/* In the layout of constrained output, and with no more digits than the numbers need. */
static void write_spaced(buf *out, const json_t *value) {
    bool exact = false;
    for (int digits = 15; !exact; digits++) {
        char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        json_t *back = NULL;
        out->failed |= !text || json_read_text(text, strlen(text), UINT_MAX, &back, NULL) == PL_ERR_MEMORY;
        exact = !text || digits == 17 || json_equal(back, value);
        if (text && exact) buf_puts(out, text);
        json_decref(back);
        free(text);
    }
}

static void write_string(buf *out, const json_t *string) {
    if (string) buf_append(out, json_string_value(string), json_string_length(string));
}

static void set_content(turns *t, json_t *message, buf *text) {
    json_t *content = text->failed ? NULL : json_stringn_nocheck(buf_text(text), text->length);
    t->failed |= json_object_set_new(message, "content", content) != 0;
    buf_free(text);
}

static void insert_message(turns *t, size_t index, chat_role role, buf *text) {
    json_t *message = json_pack("{sO}", "role", json_array_get(t->roles, role));
    set_content(t, message, text);
    t->failed |= json_array_insert_new(t->messages, index, message) != 0;
}

static void end_pending(turns *t) {
    if (t->has_pending) insert_message(t, json_array_size(t->messages), ROLE_USER, &t->pending);
    t->has_pending = false;
}

/* Many templates insist that roles alternate, so what becomes the user's joins the user's messages next to it. */
static void add_to_users_turn(turns *t, const json_t *message) {
    size_t last = json_array_size(t->messages) - 1;
    if (!t->has_pending && chat_role_of(json_array_get(t->messages, last)) == ROLE_USER) {
        write_string(&t->pending, json_object_get(json_array_get(t->messages, last), "content"));
        json_array_remove(t->messages, last);
    }
    bool is_result = chat_role_of(message) == ROLE_TOOL;
    if (t->pending.length) buf_puts(&t->pending, is_result ? "\n" : "\n\n");
    if (is_result) buf_puts(&t->pending, "<tool_response>\n");
    write_string(&t->pending, json_object_get(message, "content"));
    if (is_result) buf_puts(&t->pending, "\n</tool_response>");
    t->has_pending = true;
}

/* As the model wrote them: the content that came before a call kept its whitespace. */
static void spell_calls(turns *t, json_t *message, const call_style *style) {
    const call_spelling *spelling = call_spelling_of(style->form);
    const json_t *calls = json_object_get(message, "tool_calls");
    buf text = {0};
    write_string(&text, json_object_get(message, "content"));
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = json_object_get(json_array_get(calls, i), "function");
        buf_printf(&text, "%s%s", i ? style->between : "", spelling->openings[0]);
        write_string(&text, json_object_get(function, "name"));
        buf_puts(&text, spelling->after_name);
        write_spaced(&text, json_object_get(function, "arguments"));
        buf_puts(&text, spelling->closing);
    }
    json_object_del(message, "tool_calls");
    set_content(t, message, &text);
}

static void write_description(buf *out, const json_t *tools) {
    buf_puts(out, before_tools);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        write_spaced(out, json_object_get(json_array_get(tools, i), "function"));
        buf_putc(out, '\n');
    }
    buf_puts(out, after_tools);
}

/* After the system message, or else as one, or else before the user's first words. */
static void describe_tools(turns *t, const json_t *tools, bool shows_system) {
    json_t *first = json_array_get(t->messages, 0);
    chat_role role = chat_role_of(first);
    bool follows = role == ROLE_SYSTEM || role == ROLE_DEVELOPER, precedes = role == ROLE_USER && !shows_system;
    buf text = {0};
    if (follows) write_string(&text, json_object_get(first, "content"));
    if (text.length) buf_puts(&text, "\n\n");
    write_description(&text, tools);
    if (precedes) {
        buf_puts(&text, "\n\n");
        write_string(&text, json_object_get(first, "content"));
    }
    if (follows || precedes)
        set_content(t, first, &text);
    else
        insert_message(t, 0, shows_system ? ROLE_SYSTEM : ROLE_USER, &text);
}

pl_status plain_turns_rewrite(const json_t *request, const chat_dialect *dialect, chat_variables *variables,
                              pl_error *error) {
    const json_t *given = json_object_get(request, "messages");
    const json_t *messages = json_object_get(variables->values, "messages");
    bool generic = dialect->calls.form == CALL_FORM_GENERIC;
    turns t = {.roles = variables->trusted, .messages = json_array()};
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        chat_role role = chat_role_of(json_array_get(given, i));
        if ((role == ROLE_TOOL && generic) || (role == ROLE_DEVELOPER && i && !dialect->shows_late_developer) ||
            (role == ROLE_USER && t.has_pending)) {
            add_to_users_turn(&t, message);
            continue;
        }
        end_pending(&t);
        if (generic && json_object_get(message, "tool_calls")) spell_calls(&t, message, &dialect->calls);
        t.failed |= json_array_append(t.messages, message) != 0;
    }
    end_pending(&t);
    const json_t *tools = json_read_member(variables->values, "tools");
    if (generic && tools) {
        describe_tools(&t, tools, dialect->shows_system);
        t.failed |= json_object_set_new(variables->values, "tools", json_null()) != 0;
    }
    t.failed |= json_object_set_new(variables->values, "messages", t.messages) != 0;
    return t.failed ? error_no_memory(error) : PL_OK;
}
