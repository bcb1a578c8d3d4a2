/* Loads the tokenizer of a Hugging Face folder. */
#include <stdlib.h>

#include "base/file.h"
#include "base/mem.h"
#include "format/folder.h"
#include "tokenizer/internal.h"
#include "tokenizer/json_tables.h"
#include "tokenizer/tokenizer.h"

#define MAX_FILE_BYTES ((size_t)512 << 20)

/* The files around tokenizer.json; NULL for one that is absent. */
typedef struct {
    json_t *tokenizer_config, *special_tokens, *model_config;
} side_files;

static pl_status read_side_files(const char *folder, side_files *side, pl_error *error) {
    TRY(folder_read_json(folder, "tokenizer_config.json", &side->tokenizer_config, error));
    TRY(folder_read_json(folder, "special_tokens_map.json", &side->special_tokens, error));
    return folder_read_json(folder, "config.json", &side->model_config, error);
}

/* The token that the tokenizer's files call `name`, or else the one whose id config.json gives as `id_name`. */
static pl_token find_named_token(const vocab *v, const side_files *side, const char *name, const char *id_name) {
    const json_t *named = json_object_get(side->tokenizer_config, name);
    if (!named || json_is_null(named)) {
        const json_t *mapped = json_object_get(side->special_tokens, name);
        if (mapped) named = mapped;
    }
    if (named) {
        pl_string spelling = json_read_string(json_is_object(named) ? json_object_get(named, "content") : named);
        return vocab_find(v, spelling.data, spelling.length);
    }
    const json_t *id = json_object_get(side->model_config, id_name);
    if (json_is_array(id)) id = json_array_get(id, 0);
    bool known = json_is_integer(id) && (uint64_t)json_integer_value(id) < v->size;
    return known ? (pl_token)json_integer_value(id) : TOKEN_NONE;
}

/* tokenizer_config.json may list added tokens after those of tokenizer.json. */
static pl_status append_late_tokens(json_t *root, const vocab *v, const json_t *config, pl_error *error) {
    json_t *list = json_object_get(root, "added_tokens"), *item;
    if (!json_is_array(list)) return PL_OK;
    json_int_t last = (json_int_t)v->size - 1;
    for (size_t i = 0; i < json_array_size(list); i++)
        last = MAX(last, json_integer_value(json_object_get(json_array_get(list, i), "id")));
    const char *key;
    json_object_foreach(json_object_get(config, "added_tokens_decoder"), key, item) {
        json_int_t id = strtoll(key, NULL, 10);
        if (id <= last || !json_is_object(item)) continue;
        if (json_object_set_new(item, "id", json_integer(id)) || json_array_append(list, item))
            return error_no_memory(error);
    }
    return PL_OK;
}

static pl_status keep_description(tokenizer *t, const json_t *root, pl_error *error) {
    buf text = {0};
    json_write_value(&text, root);
    t->description = buf_take(&text);
    return t->description ? PL_OK : error_no_memory(error);
}

static pl_status build(tokenizer *t, json_t *root, const json_tables *tables, const side_files *side, pl_error *error) {
    TRY(tokenizer_check_model(root, error));
    TRY(json_tables_read_vocab(tables, &t->vocab, error));
    TRY(append_late_tokens(root, &t->vocab, side->tokenizer_config, error));
    TRY(tokenizer_read_pipeline(t, root, error));
    TRY(json_tables_read_merges(tables, &t->vocab, error));
    tokenizer_set_ends(t, find_named_token(&t->vocab, side, "bos_token", "bos_token_id"),
                       find_named_token(&t->vocab, side, "eos_token", "eos_token_id"),
                       json_is_true(json_object_get(side->tokenizer_config, "add_bos_token")),
                       json_is_true(json_object_get(side->tokenizer_config, "add_eos_token")));
    TRY(keep_description(t, root, error));
    return tokenizer_finish(t, error);
}

static pl_status parse(tokenizer *t, const buf *text, const side_files *side, pl_error *error) {
    json_tables tables;
    buf rest = {0};
    json_t *root = NULL;
    json_tables_extract(text_of(text), &tables, &rest);
    pl_status status = rest.failed ? error_no_memory(error)
                                   : json_read_text(rest.data, rest.length, JSON_DEFAULT_MAX_DEPTH, &root, error);
    if (status == PL_OK) status = build(t, root, &tables, side, error);
    json_decref(root);
    buf_free(&rest);
    if (status == PL_ERR_INVALID) status = PL_ERR_FORMAT;
    if (status != PL_OK && error) error->status = status;
    return status;
}

static pl_status load(tokenizer *t, const char *folder, const side_files *side, pl_error *error) {
    char path[PATH_MAX];
    bool found;
    TRY(folder_find_file(folder, "tokenizer.json", path, &found, error));
    if (!found)
        return error_set(error, PL_ERR_IO, "%s is missing; transformers writes it with the tokenizer's save_pretrained",
                         path);
    buf text = {0};
    pl_status status = file_read_all(path, MAX_FILE_BYTES, &text, error);
    if (status == PL_OK) {
        status = parse(t, &text, side, error);
        if (status != PL_OK) error_prefix(error, "%s", path);
    }
    buf_free(&text);
    return status;
}

pl_status tokenizer_from_folder(const char *folder, tokenizer **out, pl_error *error) {
    TRY(tokenizer_create(out, error));
    side_files side = {0};
    pl_status status = read_side_files(folder, &side, error);
    if (status == PL_OK) status = load(*out, folder, &side, error);
    json_decref(side.tokenizer_config);
    json_decref(side.special_tokens);
    json_decref(side.model_config);
    if (status != PL_OK) {
        tokenizer_destroy(*out);
        *out = NULL;
    }
    return status;
}
