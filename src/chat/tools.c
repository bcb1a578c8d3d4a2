#include "chat/tools.h"

#include <string.h>

#define invalid(error, ...) error_set(error, PL_ERR_INVALID, __VA_ARGS__)

enum { MAX_NAME_BYTES = 256 };

pl_status chat_error_within(pl_status status, pl_error *error, const char *array, size_t index) {
    if (status != PL_ERR_INVALID || !error) return status;
    pl_error inner = *error;
    return error_set(error, status, "%s[%zu]%s", array, index, inner.message);
}

pl_status tool_check_function(const json_t *holder, pl_error *error) {
    if (!json_is_object(holder)) return invalid(error, " must be an object");
    const json_t *type = json_read_member(holder, "type"), *function = json_object_get(holder, "function");
    if (type && !json_read_equals(type, "function")) return invalid(error, ".type must be \"function\"");
    if (!json_is_object(function)) return invalid(error, ".function must be an object");
    if (!json_is_string(json_object_get(function, "name"))) return invalid(error, ".function.name must be a string");
    return PL_OK;
}

/* Every form writes a name as it is, between quotes or angle brackets. */
static bool is_plain_name(const json_t *name) {
    size_t length = json_string_length(name);
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)json_string_value(name)[i];
        if (c < ' ' || strchr("\"\\<>", c)) return false;
    }
    return length && length <= MAX_NAME_BYTES;
}

static pl_status add_tool(const json_t *tool, json_t *by_name, pl_error *error) {
    TRY(tool_check_function(tool, error));
    json_t *function = json_object_get(tool, "function");
    const json_t *name = json_object_get(function, "name"), *description = json_read_member(function, "description");
    const json_t *parameters = json_read_member(function, "parameters"), *strict = json_read_member(function, "strict");
    if (!is_plain_name(name))
        return invalid(error, " must have a name of 1 to %d bytes, with no control character, \", \\, < or >",
                       MAX_NAME_BYTES);
    if (json_object_get(by_name, json_string_value(name)))
        return invalid(error, " repeats the name \"%s\"", json_string_value(name));
    if (description && !json_is_string(description)) return invalid(error, ".function.description must be a string");
    if (parameters && !json_is_object(parameters)) return invalid(error, ".function.parameters must be an object");
    if (strict && !json_is_boolean(strict)) return invalid(error, ".function.strict must be true or false");
    return json_object_set(by_name, json_string_value(name), function) == 0 ? PL_OK : error_no_memory(error);
}

static pl_status add_chosen(const json_t *choice, const json_t *by_name, json_t *callable, pl_error *error) {
    pl_error why;
    if (tool_check_function(choice, &why) != PL_OK) return invalid(error, "tool_choice%s", why.message);
    const char *name = json_string_value(json_object_get(json_object_get(choice, "function"), "name"));
    json_t *function = json_object_get(by_name, name);
    if (!function) return invalid(error, "tool_choice names \"%.100s\", which is not among the tools", name);
    return json_object_set(callable, name, function) == 0 ? PL_OK : error_no_memory(error);
}

static pl_status read_mode(const json_t *mode, tool_use *use, pl_error *error) {
    if (!mode || json_read_equals(mode, "auto"))
        *use = TOOLS_OPTIONAL;
    else if (json_read_equals(mode, "required"))
        *use = TOOLS_REQUIRED;
    else if (json_read_equals(mode, "none"))
        *use = TOOLS_BANNED;
    else
        return invalid(error, "tool_choice must be \"auto\", \"none\" or \"required\", or name a tool");
    return PL_OK;
}

static pl_status read_choice(const json_t *choice, json_t *by_name, tool_offer *offer, pl_error *error) {
    if (!json_is_object(choice)) {
        TRY(read_mode(choice, &offer->use, error));
        return json_object_update(offer->callable, by_name) == 0 ? PL_OK : error_no_memory(error);
    }
    if (!json_read_equals(json_object_get(choice, "type"), "allowed_tools")) {
        offer->use = TOOLS_REQUIRED;
        offer->parallel = false;
        return add_chosen(choice, by_name, offer->callable, error);
    }
    const json_t *allowed = json_object_get(choice, "allowed_tools"), *tools = json_object_get(allowed, "tools");
    if (!json_is_array(tools)) return invalid(error, "tool_choice.allowed_tools.tools must be an array");
    for (size_t i = 0; i < json_array_size(tools); i++)
        TRY(add_chosen(json_array_get(tools, i), by_name, offer->callable, error));
    return read_mode(json_read_member(allowed, "mode"), &offer->use, error);
}

static pl_status read_offer(const json_t *chat, json_t *by_name, tool_offer *offer, pl_error *error) {
    const json_t *tools = json_read_member(chat, "tools"), *parallel = json_read_member(chat, "parallel_tool_calls");
    if (tools && !json_is_array(tools)) return invalid(error, "tools must be an array");
    if (parallel && !json_is_boolean(parallel)) return invalid(error, "parallel_tool_calls must be true or false");
    offer->parallel = !json_is_false(parallel);
    for (size_t i = 0; i < json_array_size(tools); i++)
        TRY(chat_error_within(add_tool(json_array_get(tools, i), by_name, error), error, "tools", i));
    TRY(read_choice(json_read_member(chat, "tool_choice"), by_name, offer, error));
    if (json_object_size(offer->callable)) return PL_OK;
    if (offer->use == TOOLS_REQUIRED)
        return invalid(error, "tool_choice requires a call, but there is no tool to call");
    offer->use = json_array_size(tools) ? TOOLS_BANNED : TOOLS_ABSENT;
    return PL_OK;
}

static void drop(json_t **value) {
    json_decref(*value);
    *value = NULL;
}

pl_status tool_offer_read(const json_t *chat, tool_offer *out, pl_error *error) {
    *out = (tool_offer){.offered = json_object(), .callable = json_object()};
    if (!out->offered || !out->callable) return error_no_memory(error);
    TRY(read_offer(chat, out->offered, out, error));
    if (out->use == TOOLS_ABSENT) drop(&out->offered);
    if (out->use == TOOLS_ABSENT || out->use == TOOLS_BANNED) drop(&out->callable);
    return PL_OK;
}

void tool_offer_retain(const tool_offer *offer) {
    json_incref(offer->offered);
    json_incref(offer->callable);
}

void tool_offer_release(const tool_offer *offer) {
    json_decref(offer->offered);
    json_decref(offer->callable);
}
