/* Reads a model's name, templates, end tokens and sampling defaults from the files of a Hugging Face folder. */
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "config/members.h"
#include "format/folder.h"
#include "loader/info.h"
#include "loader/unread_sampling.h"

enum { MAX_TEMPLATE_BYTES = 4 << 20 };

typedef pl_status (*json_reader)(const info_reader *r, const json_t *json);

static pl_status read_object(const info_reader *r, const char *folder, const char *name, const json_t *json,
                             json_reader read) {
    pl_status status = read(r, json);
    if (status != PL_OK) error_prefix(r->error, "%s/%s", folder, name);
    return status;
}

static pl_status read_json_file(const info_reader *r, const char *folder, const char *name, json_reader read) {
    json_t *json;
    TRY(folder_read_json(folder, name, &json, r->error));
    pl_status status = json ? read_object(r, folder, name, json, read) : PL_OK;
    json_decref(json);
    return status;
}

static pl_status read_ids(const info_reader *r, const json_t *json, const char *name, token_taker take) {
    const json_t *ids = json_read_member(json, name);
    size_t count = json_is_array(ids) ? json_array_size(ids) : ids != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *id = json_is_array(ids) ? json_array_get(ids, i) : ids;
        if (!json_is_integer(id)) return error_set(r->error, PL_ERR_FORMAT, "%s must be an id or a list of ids", name);
        TRY(take(r, json_integer_value(id)));
    }
    return PL_OK;
}

static pl_status read_end_tokens(const info_reader *r, const json_t *json) {
    return read_ids(r, json, "eos_token_id", info_add_end_token);
}

static pl_status read_generation_config(const info_reader *r, const json_t *json) {
    FOR_EACH_REQUEST_OPTION(option) {
        if (!option->generation_key || !json_read_member(json, option->generation_key)) continue;
        float value;
        TRY(member_float(json, option->generation_key, &value, r->error));
        TRY(info_set_sampling(r, option, value));
    }
    bool samples = true;
    TRY(member_bool(json, "do_sample", &samples, r->error));
    if (!samples) request_options_make_greedy(&r->info->sampling);
    TRY(read_end_tokens(r, json));
    TRY(read_ids(r, json, "suppress_tokens", info_suppress_token));
    return check_unread_generation_members(r, json);
}

static pl_status set_template(const info_reader *r, char **field, const json_t *text) {
    if (!json_is_string(text)) return error_set(r->error, PL_ERR_FORMAT, "chat_template must be text");
    return info_set_template(r, field, json_read_string(text));
}

static pl_status read_templates(const info_reader *r, const json_t *json) {
    const json_t *templates = json_read_member(json, "chat_template");
    if (!templates) return PL_OK;
    if (!json_is_array(templates)) return set_template(r, &r->info->chat_template, templates);
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *entry = json_array_get(templates, i), *text = json_object_get(entry, "template");
        const char *name = "";
        TRY(member_text(entry, "name", &name, r->error));
        if (strcmp(name, "default") == 0) TRY(set_template(r, &r->info->chat_template, text));
        if (strcmp(name, "tool_use") == 0) TRY(set_template(r, &r->info->tool_chat_template, text));
    }
    if (!r->info->chat_template) notice_send(r->notices, "none of the model's chat templates is named default");
    return PL_OK;
}

static pl_status read_template_file(const info_reader *r, const char *folder, const char *name, char **field) {
    char path[PATH_MAX];
    bool found;
    TRY(folder_find_file(folder, name, path, &found, r->error));
    if (!found) return PL_OK;
    buf text = {0};
    pl_status status = file_read_all(path, MAX_TEMPLATE_BYTES, &text, r->error);
    if (status == PL_OK) {
        status = info_set_template(r, field, (pl_string){text.data, text.length});
        if (status != PL_OK) error_prefix(r->error, "%s", path);
    }
    buf_free(&text);
    return status;
}

/* The folder's own name, or REPO for a snapshot in the Hugging Face cache: models--OWNER--REPO/snapshots/HASH. */
static pl_status read_name(const info_reader *r, const char *folder) {
    char path[PATH_MAX];
    if (!realpath(folder, path)) return info_set_name(r, text_from(folder));
    char *name = strrchr(path, '/') + 1, *cached = strstr(path, "/models--");
    char *snapshots = cached ? strstr(cached, "/snapshots/") : NULL;
    if (snapshots) {
        *snapshots = '\0';
        for (char *dashes = strstr(cached, "--"); dashes; dashes = strstr(name, "--")) name = dashes + 2;
    }
    return info_set_name(r, text_from(name));
}

pl_status info_from_folder(const info_reader *r, const char *folder, const json_t *config) {
    TRY(read_name(r, folder));
    TRY(read_object(r, folder, "config.json", config, read_end_tokens));
    TRY(read_object(r, folder, "config.json", json_object_get(config, "text_config"), read_end_tokens));
    TRY(read_json_file(r, folder, "generation_config.json", read_generation_config));
    TRY(info_add_known_end_tokens(r));
    /* In rising order of priority. */
    TRY(read_json_file(r, folder, "chat_template.json", read_templates));
    TRY(read_json_file(r, folder, "tokenizer_config.json", read_templates));
    TRY(read_template_file(r, folder, "chat_template.jinja", &r->info->chat_template));
    return read_template_file(r, folder, MORE_TEMPLATES_FOLDER "/tool_use.jinja", &r->info->tool_chat_template);
}
