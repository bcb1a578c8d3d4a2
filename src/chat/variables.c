#include "chat/variables.h"

#include "base/mem.h"

static const char *const role_names[] = {"system", "developer", "user", "assistant", "tool"};

chat_role chat_role_of(const json_t *message) {
    chat_role role = ROLE_SYSTEM;
    while (role < ROLE_UNKNOWN && !json_read_equals(json_object_get(message, "role"), role_names[role])) role++;
    return role;
}

/* An error below starts with the rest of a field's path; each caller puts its own part in front. */
#define invalid(error, ...) error_set(error, PL_ERR_INVALID, __VA_ARGS__)

/* Takes over `member`, which may be the NULL of a failed allocation. */
static pl_status put(json_t *object, const char *key, json_t *member, pl_error *error) {
    return json_object_set_new(object, key, member) == 0 ? PL_OK : error_no_memory(error);
}

/* Copies the members that are not null into `to`, in order. */
static pl_status copy_members(json_t *from, json_t *to, pl_error *error) {
    for (void *at = json_object_iter(from); at; at = json_object_iter_next(from, at)) {
        json_t *member = json_object_iter_value(at);
        if (!json_is_null(member) &&
            json_object_setn_nocheck(to, json_object_iter_key(at), json_object_iter_key_len(at), member) != 0)
            return error_no_memory(error);
    }
    return PL_OK;
}

/* Appends a new, empty object. */
static pl_status add_object(json_t *array, json_t **out, pl_error *error) {
    *out = json_object();
    return json_array_append_new(array, *out) == 0 ? PL_OK : error_no_memory(error);
}

/* A tool cannot know that the model takes no images, and refusing its picture would end the conversation for good. So
 * if `pictures` is given, it counts them, and the model gets a note in their place. */
static pl_status append_part(const json_t *part, buf *text, size_t *pictures, pl_error *error) {
    if (!json_is_object(part)) return invalid(error, " must be an object");
    const json_t *type = json_object_get(part, "type"), *words = json_object_get(part, "text");
    if (!json_is_string(type)) return invalid(error, ".type must be a string");
    if (pictures && (json_read_equals(type, "image_url") || json_read_equals(type, "image"))) {
        buf_puts(text, "[A picture was left out here, because you cannot see pictures.]");
        ++*pictures;
        return PL_OK;
    }
    if (!json_read_equals(type, "text"))
        return invalid(error, " has the type \"%.40s\", and only text is supported", json_string_value(type));
    if (!json_is_string(words)) return invalid(error, ".text must be a string");
    buf_append(text, json_string_value(words), json_string_length(words));
    return PL_OK;
}

static pl_status flatten_content(json_t *message, size_t *pictures, pl_error *error) {
    const json_t *content = json_object_get(message, "content");
    if (!content || json_is_string(content)) return PL_OK;
    if (!json_is_array(content)) return invalid(error, ".content must be a string or an array of text parts");
    buf text = {0};
    pl_status status = PL_OK;
    for (size_t i = 0; status == PL_OK && i < json_array_size(content); i++) {
        if (i) buf_putc(&text, '\n');
        status =
            chat_error_within(append_part(json_array_get(content, i), &text, pictures, error), error, ".content", i);
    }
    if (status == PL_OK)
        status =
            put(message, "content", text.failed ? NULL : json_stringn_nocheck(buf_text(&text), text.length), error);
    buf_free(&text);
    return status;
}

/* Clients send arguments as JSON text, and templates expect an object. Text that is not one, such as a call that was
 * cut at the token limit, is shown whole as the value of one key. */
static pl_status parse_arguments(json_t *function, pl_error *error) {
    json_t *given = json_object_get(function, "arguments"), *parsed = NULL;
    if (json_is_object(given)) return PL_OK;
    if (!given || json_read_equals(given, "")) return put(function, "arguments", json_object(), error);
    if (!json_is_string(given)) return invalid(error, ".function.arguments must be a JSON object, or the text of one");
    pl_string text = json_read_string(given);
    if (json_read_exact(text.data, text.length, JSON_DEFAULT_MAX_DEPTH, &parsed, NULL) == PL_ERR_MEMORY)
        return error_no_memory(error);
    if (json_is_object(parsed)) return put(function, "arguments", parsed, error);
    json_decref(parsed);
    return put(function, "arguments", json_pack("{sO}", "invalid_json", given), error);
}

static pl_status add_tool_call(json_t *given, json_t *calls, pl_error *error) {
    TRY(tool_check_function(given, error));
    const json_t *id = json_read_member(given, "id");
    if (id && !json_is_string(id)) return invalid(error, ".id must be a string");
    json_t *call;
    TRY(add_object(calls, &call, error));
    TRY(copy_members(given, call, error));
    TRY(put(call, "function", json_object(), error));
    json_t *function = json_object_get(call, "function");
    TRY(copy_members(json_object_get(given, "function"), function, error));
    return parse_arguments(function, error);
}

/* `given` is the request's own message, which keeps the original calls alive. */
static pl_status convert_tool_calls(const json_t *given, json_t *message, pl_error *error) {
    const json_t *calls = json_read_member(given, "tool_calls");
    if (calls && !json_is_array(calls)) return invalid(error, ".tool_calls must be an array");
    if (!json_array_size(calls)) {
        json_object_del(message, "tool_calls");
        return PL_OK;
    }
    TRY(put(message, "tool_calls", json_array(), error));
    for (size_t i = 0; i < json_array_size(calls); i++)
        TRY(chat_error_within(add_tool_call(json_array_get(calls, i), json_object_get(message, "tool_calls"), error),
                              error, ".tool_calls", i));
    return PL_OK;
}

static pl_status check_message(const json_t *message, pl_error *error) {
    static const char *const strings[] = {"name", "tool_call_id", "reasoning_content", "thinking", "reasoning"};
    static const char *const unsupported[] = {"audio", "function_call"};
    if (!json_is_object(message)) return invalid(error, " must be an object");
    if (!json_is_string(json_object_get(message, "role"))) return invalid(error, ".role must be a string");
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        const json_t *member = json_read_member(message, strings[i]);
        if (member && !json_is_string(member)) return invalid(error, ".%s must be a string", strings[i]);
    }
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (json_read_member(message, unsupported[i])) return invalid(error, ".%s is not supported", unsupported[i]);
    return PL_OK;
}

static json_t *reasoning_of(const json_t *message) {
    json_t *reasoning = json_read_member(message, "reasoning_content");
    if (!reasoning) reasoning = json_read_member(message, "thinking");
    return reasoning ? reasoning : json_read_member(message, "reasoning");
}

static pl_status add_message(json_t *given, chat_variables *v, pl_error *error) {
    TRY(check_message(given, error));
    json_t *message, *reasoning = reasoning_of(given);
    TRY(add_object(json_object_get(v->values, "messages"), &message, error));
    /* Templates read reasoning under either name. */
    if (reasoning) TRY(put(message, "thinking", json_incref(reasoning), error));
    TRY(copy_members(given, message, error));
    if (reasoning) TRY(put(message, "reasoning_content", json_incref(reasoning), error));
    chat_role role = chat_role_of(given);
    TRY(flatten_content(message, role == ROLE_TOOL ? &v->pictures_left_out : NULL, error));
    TRY(convert_tool_calls(given, message, error));
    if (!json_object_get(message, "content")) {
        if (role != ROLE_ASSISTANT) return invalid(error, ".content is required");
        if (!reasoning && !json_object_get(message, "tool_calls")) TRY(put(message, "content", json_string(""), error));
    }
    return role == ROLE_UNKNOWN ? PL_OK : put(message, "role", json_incref(json_array_get(v->trusted, role)), error);
}

static pl_status add_messages(const json_t *messages, chat_variables *v, pl_error *error) {
    if (!json_array_size(messages)) return invalid(error, "messages must be an array of at least one message");
    TRY(put(v->values, "messages", json_array(), error));
    for (size_t i = 0; i < json_array_size(messages); i++)
        TRY(chat_error_within(add_message(json_array_get(messages, i), v, error), error, "messages", i));
    return PL_OK;
}

static pl_status add_kwargs(json_t *kwargs, json_t *values, pl_error *error) {
    static const char *const reserved[] = {"messages", "tools", "add_generation_prompt"};
    if (kwargs && !json_is_object(kwargs)) return invalid(error, "chat_template_kwargs must be an object");
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (json_read_member(kwargs, reserved[i]))
            return invalid(error, "chat_template_kwargs.%s is not allowed: give %s beside chat_template_kwargs",
                           reserved[i], reserved[i]);
    return copy_members(kwargs, values, error);
}

static pl_status add_token(const char *name, pl_string text, chat_variables *v, pl_error *error) {
    if (!text.data) return PL_OK;
    json_t *token = json_stringn_nocheck(text.data, text.length);
    if (json_array_append_new(v->trusted, token) != 0) return error_no_memory(error);
    return put(v->values, name, json_incref(token), error);
}

pl_status chat_variables_make(const json_t *request, const chat_dialect *dialect, chat_variables *out,
                              pl_error *error) {
    *out = (chat_variables){.values = json_object(), .trusted = json_array(), .join_mark = json_array()};
    if (!out->join_mark) return error_no_memory(error);
    if (!json_is_object(request)) return invalid(error, "a chat must be a JSON object");
    for (size_t i = 0; i < COUNT_OF(role_names); i++)
        if (json_array_append_new(out->trusted, json_string(role_names[i])) != 0) return error_no_memory(error);
    const json_t *prompting = json_read_member(request, "add_generation_prompt");
    if (prompting && !json_is_boolean(prompting)) return invalid(error, "add_generation_prompt must be true or false");
    TRY(put(out->values, "add_generation_prompt", json_boolean(!json_is_false(prompting)), error));
    TRY(put(out->values, "documents", json_null(), error));
    TRY(add_token("bos_token", dialect->bos, out, error));
    TRY(add_token("eos_token", dialect->eos, out, error));
    TRY(add_messages(json_read_member(request, "messages"), out, error));
    json_t *tools = json_object_get(request, "tools");
    TRY(put(out->values, "tools", json_array_size(tools) ? json_incref(tools) : json_null(), error));
    return add_kwargs(json_read_member(request, "chat_template_kwargs"), out->values, error);
}

pl_status chat_variables_copy(const chat_variables *variables, chat_variables *out, pl_error *error) {
    *out = *variables;
    json_incref(out->trusted);
    json_incref(out->join_mark);
    out->values = json_object();
    if (json_object_update(out->values, variables->values) != 0) return error_no_memory(error);
    TRY(put(out->values, "messages", json_array(), error));
    const json_t *messages = json_object_get(variables->values, "messages");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message;
        TRY(add_object(json_object_get(out->values, "messages"), &message, error));
        TRY(copy_members(json_array_get(messages, i), message, error));
    }
    return PL_OK;
}

void chat_variables_free(chat_variables *variables) {
    json_decref(variables->values);
    json_decref(variables->trusted);
    json_decref(variables->join_mark);
    *variables = (chat_variables){0};
}

pl_status chat_variables_render(const chat_variables *variables, const chat_dialect *dialect, time_t now,
                                jinja_output *out, pl_error *error) {
    jinja_input input = {variables->values, variables->trusted, now, dialect->limits, variables->join_mark};
    pl_status status = jinja_render(dialect->compiled, &input, out, error);
    if (status != PL_OK) error_prefix(error, "chat template");
    return status;
}
