/* The --prompts file: JSON Lines, one prompt a line. */
#include <stdio.h>
#include <string.h>

#include "bench/plan.h"

#define NAME_PREFIX "user:"

static bool is_text(const json_t *value) {
    return json_string_length(value) > 0;
}

static pl_status check_messages(const json_t *messages, pl_error *error) {
    if (!json_array_size(messages)) return error_set(error, PL_ERR_INVALID, "\"messages\" must be a list of messages");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (!is_text(json_object_get(message, "role")) || !json_is_string(json_object_get(message, "content")))
            return error_set(error, PL_ERR_INVALID, "message %zu needs \"role\" and \"content\" as strings", i + 1);
    }
    return PL_OK;
}

static pl_status read_messages(json_t *entry, json_t **out, pl_error *error) {
    json_t *prompt = json_is_string(entry) ? entry : json_read_member(entry, "prompt");
    json_t *messages = json_read_member(entry, "messages"), *turns = json_read_member(entry, "turns");
    if (!!prompt + !!messages + !!turns != 1)
        return error_set(error, PL_ERR_INVALID,
                         "expected an object with one of \"prompt\", \"messages\" and \"turns\"");
    if (messages) {
        TRY(check_messages(messages, error));
        *out = json_incref(messages);
        return PL_OK;
    }
    if (turns) prompt = json_array_get(turns, 0);
    if (!is_text(prompt))
        return error_set(error, PL_ERR_INVALID, "%s must be a string that is not empty",
                         turns ? "the first of \"turns\"" : "\"prompt\"");
    *out = json_pack("[{ss sO}]", "role", "user", "content", prompt);
    return *out ? PL_OK : error_no_memory(error);
}

/* The prefix keeps a user's names apart from the built-in rows. */
static pl_status read_name(const json_t *entry, size_t number, char name[BENCH_NAME_SIZE], pl_error *error) {
    json_t *label = json_read_member(entry, "name");
    if (!label) label = json_read_member(entry, "category");
    if (!label) {
        snprintf(name, BENCH_NAME_SIZE, NAME_PREFIX "#%zu", number);
        return PL_OK;
    }
    bool usable = is_text(label);
    for (size_t i = 0; i < json_string_length(label); i++) usable &= (unsigned char)json_string_value(label)[i] >= ' ';
    if (usable && snprintf(name, BENCH_NAME_SIZE, NAME_PREFIX "%s", json_string_value(label)) < BENCH_NAME_SIZE)
        return PL_OK;
    return error_set(error, PL_ERR_INVALID,
                     "a \"name\" or \"category\" must be text of 1 to %zu bytes with no control characters",
                     BENCH_NAME_SIZE - sizeof NAME_PREFIX);
}

static pl_status add_entry(bench_plan *plan, json_t *entry, size_t number, pl_error *error) {
    workload work = {.kind = WORK_CHAT, .decode_tokens = plan->decode_tokens, .streams = 1, .reps = plan->decode_reps};
    TRY(read_name(entry, number, work.name, error));
    workload *group = plan_find(plan, work.name);
    if (!group) {
        work.conversations = json_array();
        TRY(plan_add(plan, work, error));
        group = &plan->workloads[plan->workload_count - 1];
    }
    json_t *messages;
    TRY(read_messages(entry, &messages, error));
    return json_array_append_new(group->conversations, messages) == 0 ? PL_OK : error_no_memory(error);
}

static pl_status add_line(bench_plan *plan, const char *line, size_t length, size_t number, pl_error *error) {
    json_t *entry;
    pl_error why;
    if (json_read_text(line, length, JSON_DEFAULT_MAX_DEPTH, &entry, &why) != PL_OK) {
        const char *column = strstr(why.message, "column");
        return error_set(error, why.status, "expected one whole JSON object a line; %s", column ? column : why.message);
    }
    pl_status status = add_entry(plan, entry, number, error);
    json_decref(entry);
    return status;
}

pl_status plan_add_prompts(bench_plan *plan, const char *text, size_t length, pl_error *error) {
    size_t prompts = 0;
    for (size_t at = 0, line = 1; at < length; line++) {
        const char *stop = memchr(text + at, '\n', length - at);
        size_t end = stop ? (size_t)(stop - text) : length;
        while (at < end && (text[at] == ' ' || text[at] == '\t' || text[at] == '\r')) at++;
        pl_status status = at < end ? add_line(plan, text + at, end - at, ++prompts, error) : PL_OK;
        if (status != PL_OK) {
            error_prefix(error, "line %zu", line);
            return status;
        }
        at = end + 1;
    }
    return prompts ? PL_OK : error_set(error, PL_ERR_INVALID, "there are no prompts in it");
}
