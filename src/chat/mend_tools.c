/* Tools and results in words, for a template that has none for them. The wording was chosen by measurement
 * (docs/agent-check.md), and small changes to it have large effects on small models. */
#include "base/mem.h"
#include "chat/mender.h"

void content_add_result(mender *m, json_t *message, const json_t *result) {
    pl_string name = json_read_string(json_object_get(result, "name"));
    content_add_own(m, message, name.length ? "Result of " : "Result");
    content_add_text(m, message, name);
    content_add_own(m, message, ": ");
    content_add_content(m, message, result);
}

/* Takes over `calls`. */
static void add_example_calls(mender *m, json_t *message, json_t *calls) {
    m->failed |= !calls;
    content_add_calls(m, message, calls);
    json_decref(calls);
}

static json_t *one_call(const char *name, const char *key, const char *value) {
    return json_pack("[{s{sss{ss}}}]", "function", "name", name, "arguments", key, value);
}

static void add_description(mender *m, json_t *message, const json_t *tools) {
    buf list = {0};
    for (size_t i = 0; i < json_array_size(tools); i++) {
        buf_putc(&list, '\n');
        json_write_spaced(&list, json_object_get(json_array_get(tools, i), "function"));
    }
    m->failed |= list.failed;
    content_add_own(m, message,
                    "Answer the user in plain words. When you need information that only a tool can give, call that "
                    "tool by writing\n");
    add_example_calls(m, message, one_call("tool name", "parameter", "value"));
    content_add_own(m, message, "\n\nThe tools:");
    content_add_text(m, message, buf_string(&list));
    buf_free(&list);
}

/* A small model learns far more from turns than from a description: above all when to stop calling, and when not to
 * start. It repeats what it saw last, so the last example needs no call. */
static void add_example_turns(mender *m, json_t *system) {
    static const struct {
        const char *user, *assistant;
        const char *tool, *key, *value; /* a call, in place of the assistant's words */
    } exchanges[] = {
        {"What does the cheapest lamp weigh?", NULL, "cheapest_item", "kind", "lamp"},
        {"Result of cheapest_item: {\"item_id\": \"L-17\"}", NULL, "item_weight", "item_id", "L-17"},
        {"Result of item_weight: {\"kg\": 2}", .assistant = "The cheapest lamp weighs 2 kg."},
        {"How many legs does a spider have?", .assistant = "A spider has eight legs."},
        {"Find the owner of the dog Rex and tell me how old they are.", NULL, "dog_owner", "dog", "Rex"},
        {"Result of dog_owner: {\"owner\": \"Sam\"}", NULL, "person_age", "person", "Sam"},
        {"Result of person_age: {\"age\": 52}", .assistant = "Rex's owner, Sam, is 52 years old."},
        {"What is the capital of Peru?", .assistant = "The capital of Peru is Lima."},
    };
    content_add_own(
        m, system,
        "\n\nThe first four questions below are only examples, with made-up tools. They are not part of the "
        "conversation, so never mention them.");
    for (size_t i = 0; i < COUNT_OF(exchanges); i++) {
        content_add_own(m, mender_add(m, ROLE_USER), exchanges[i].user);
        json_t *reply = mender_add(m, ROLE_ASSISTANT);
        if (exchanges[i].tool)
            add_example_calls(m, reply, one_call(exchanges[i].tool, exchanges[i].key, exchanges[i].value));
        else
            content_add_own(m, reply, exchanges[i].assistant);
    }
}

/* The description follows the instructions at the start, or else is a system message of its own. */
static void visit_to_describe(mender *m, json_t *messages, size_t *index) {
    while (chat_role_of(json_array_get(messages, *index)) <= ROLE_DEVELOPER)
        mender_keep(m, json_array_get(messages, (*index)++));
    json_t *system = *index ? json_array_get(messages, 0) : mender_add(m, ROLE_SYSTEM);
    if (message_has_text(system)) content_add_own(m, system, "\n\n");
    add_description(m, system, json_object_get(m->variables->values, "tools"));
    if (m->mends & MEND_EXAMPLE_TURNS) add_example_turns(m, system);
    while (*index < json_array_size(messages)) mender_keep(m, json_array_get(messages, (*index)++));
}

static json_t *functions_as_text(mender *m, const json_t *tools) {
    buf list = {0};
    buf_putc(&list, '[');
    for (size_t i = 0; i < json_array_size(tools); i++) {
        if (i) buf_puts(&list, ", ");
        json_write_spaced(&list, json_object_get(json_array_get(tools, i), "function"));
    }
    buf_putc(&list, ']');
    m->failed |= list.failed;
    json_t *text = json_stringn_nocheck(buf_text(&list), list.length);
    buf_free(&list);
    return text;
}

/* A conversation without instructions gets those of Microsoft's example for Phi-4-mini. */
static void visit_to_attach(mender *m, json_t *messages, size_t *index) {
    json_t *system = json_array_get(messages, 0);
    if (chat_role_of(system) > ROLE_DEVELOPER) {
        system = mender_add(m, ROLE_SYSTEM);
        content_add_own(m, system, "You are a helpful assistant with some tools.");
    }
    mender_set(m, system, "tools", functions_as_text(m, json_object_get(m->variables->values, "tools")));
    while (*index < json_array_size(messages)) mender_keep(m, json_array_get(messages, (*index)++));
}

static json_t *completed_tool(mender *m, json_t *tool) {
    json_t *given = json_object_get(tool, "function"), *copy = json_object(), *function = json_object();
    m->failed |= json_object_update(copy, tool) != 0 || json_object_update(function, given) != 0;
    if (!json_read_member(given, "description")) mender_set(m, function, "description", json_string(""));
    if (!json_read_member(given, "parameters"))
        mender_set(m, function, "parameters", json_pack("{sss{}}", "type", "object", "properties"));
    if (!json_read_member(tool, "type")) mender_set(m, copy, "type", json_string("function"));
    mender_set(m, copy, "function", function);
    return copy;
}

void mend_tools(mender *m) {
    json_t *tools = json_read_member(m->variables->values, "tools");
    if (tools && m->mends & MEND_DESCRIBE_TOOLS) {
        mender_run(m, visit_to_describe);
        mender_set(m, m->variables->values, "tools", json_null());
    } else if (tools && m->mends & MEND_TOOLS_IN_SYSTEM) {
        mender_run(m, visit_to_attach);
        mender_set(m, m->variables->values, "tools", json_null());
    } else if (tools && m->mends & MEND_COMPLETE_TOOLS) {
        json_t *completed = json_array();
        for (size_t i = 0; i < json_array_size(tools); i++)
            m->failed |= json_array_append_new(completed, completed_tool(m, json_array_get(tools, i))) != 0;
        mender_set(m, m->variables->values, "tools", completed);
    }
    if (m->mends & MEND_TOOLS_AS_LIST && !json_read_member(m->variables->values, "tools"))
        mender_set(m, m->variables->values, "tools", json_array());
}
