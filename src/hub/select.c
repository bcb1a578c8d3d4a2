#include "hub/select.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/mem.h"

#define WEIGHTS "model.safetensors"
#define WEIGHTS_INDEX "model.safetensors.index.json"

static const char *const optional_files[] = {"generation_config.json",  "tokenizer_config.json",
                                             "special_tokens_map.json", "chat_template.jinja",
                                             "chat_template.json",      "additional_chat_templates/tool_use.jinja"};

static const char *const default_quants[] = {"Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0"};

typedef struct {
    const revision *revision;
    json_t *files;
    select_need need;
    void *user;
} selection;

static bool is_listed(const selection *s, const char *file) {
    return json_object_get(s->files, file) != NULL;
}

static pl_status require(const selection *s, const char *file, pl_error *error) {
    if (!cache_is_safe_name(file)) return error_set(error, PL_ERR_FORMAT, "refusing the unsafe file name '%s'", file);
    if (!is_listed(s, file)) return error_set(error, PL_ERR_UNSUPPORTED, "the repository has no %s", file);
    return s->need(s->user, file, true, error);
}

/* ---- safetensors ---- */

static pl_status select_shards(const selection *s, pl_error *error) {
    TRY(require(s, WEIGHTS_INDEX, error));
    json_t *index, *done = json_object(), *shard;
    pl_status status = json_read_file(cache_snapshot_file(s->revision, WEIGHTS_INDEX).text, &index, error);
    if (status == PL_OK) {
        const char *tensor;
        json_object_foreach(json_object_get(index, "weight_map"), tensor, shard) {
            const char *file = json_string_value(shard);
            if (status != PL_OK || !file || json_object_get(done, file)) continue;
            status = require(s, file, error);
            json_object_set(done, file, shard);
        }
        json_decref(index);
    }
    json_decref(done);
    return status;
}

static pl_status select_folder(const selection *s, bool has_tokenizer, pl_error *error) {
    TRY(require(s, "config.json", error));
    for (size_t i = 0; i < COUNT_OF(optional_files); i++)
        if (is_listed(s, optional_files[i])) TRY(s->need(s->user, optional_files[i], false, error));
    if (has_tokenizer) TRY(require(s, "tokenizer.json", error));
    return is_listed(s, WEIGHTS) ? require(s, WEIGHTS, error) : select_shards(s, error);
}

/* ---- GGUF ---- */

/* In "NAME-00002-of-00003.gguf", where the first number starts. Otherwise NULL. */
static const char *shard_number(const char *file) {
    size_t length = strlen(file), tail = strlen("-00002-of-00003.gguf");
    if (length < tail) return NULL;
    const char *number = file + length - tail + 1;
    bool numbered = number[-1] == '-' && strspn(number, "0123456789") == 5 && strncmp(number + 5, "-of-", 4) == 0 &&
                    strspn(number + 9, "0123456789") == 5;
    return numbered ? number : NULL;
}

/* A whole model or the first shard of one, and not a vision tower or calibration data. */
static bool starts_gguf_model(const char *file) {
    const char *extension = strrchr(file, '.'), *number = shard_number(file), *slash = strrchr(file, '/');
    return extension && strcasecmp(extension, ".gguf") == 0 && !strcasestr(file, "mmproj") &&
           strncasecmp(slash ? slash + 1 : file, "imatrix", 7) != 0 && (!number || strncmp(number, "00001", 5) == 0);
}

/* As a whole word: Q4_K is not in Q4_K_M, nor F16 in BF16. */
static bool has_quant(const char *file, const char *quant) {
    for (const char *at = file; (at = strcasestr(at, quant)); at++)
        if ((at == file || !isalnum((unsigned char)at[-1])) && strchr("-./", at[strlen(quant)])) return true;
    return false;
}

/* The shortest name wins, since variants add words to it. A NULL `quant` matches all. */
static const char *find_gguf(const selection *s, const char *quant, size_t *matches) {
    const char *best = NULL, *file;
    json_t *entry;
    *matches = 0;
    json_object_foreach(s->files, file, entry) {
        if (!starts_gguf_model(file) || (quant && !has_quant(file, quant))) continue;
        if (!best || strlen(file) < strlen(best)) best = file;
        ++*matches;
    }
    return best;
}

static pl_status no_such_gguf(const selection *s, const char *wanted, pl_error *error) {
    buf choices = {0};
    const char *file;
    json_t *entry;
    json_object_foreach(s->files, file, entry) {
        if (starts_gguf_model(file)) buf_printf(&choices, "%s%s", choices.length ? ", " : "", file);
    }
    if (choices.length)
        error_write(error, PL_ERR_INVALID, "the repository has no %s; choose with :QUANT or --hf-file from %s", wanted,
                    choices.data);
    else if (is_listed(s, WEIGHTS) || is_listed(s, WEIGHTS_INDEX))
        error_write(error, PL_ERR_INVALID,
                    "the repository holds safetensors and no GGUF; leave out '%s', and use --quant", wanted);
    else
        error_write(error, PL_ERR_INVALID, "the repository holds neither " WEIGHTS " nor a GGUF file");
    buf_free(&choices);
    return PL_ERR_INVALID;
}

static pl_status choose_gguf(const selection *s, const hub_name *name, const char **file, pl_error *error) {
    size_t matches;
    if (name->file) {
        *file = name->file;
        return is_listed(s, *file) ? PL_OK : no_such_gguf(s, *file, error);
    }
    if (*name->quant) {
        *file = find_gguf(s, name->quant, &matches);
        return *file ? PL_OK : no_such_gguf(s, name->quant, error);
    }
    for (size_t i = 0; i < COUNT_OF(default_quants); i++)
        if ((*file = find_gguf(s, default_quants[i], &matches))) return PL_OK;
    *file = find_gguf(s, NULL, &matches);
    return *file && matches == 1 ? PL_OK : no_such_gguf(s, default_quants[0], error);
}

static pl_status select_gguf(const selection *s, const char *file, pl_error *error) {
    const char *number = shard_number(file);
    unsigned long count = number ? strtoul(number + 9, NULL, 10) : 0;
    for (unsigned long shard = 1; shard <= count; shard++) {
        char name[MAX_FILE_NAME + 2];
        snprintf(name, sizeof name, "%.*s%05lu%s", (int)(number - file), file, shard, number + 5);
        if (strcmp(name, file) != 0) TRY(require(s, name, error));
    }
    return require(s, file, error);
}

pl_status select_model_files(const revision *r, json_t *files, const hub_name *name, select_need need, void *user,
                             cache_path *path, pl_error *error) {
    const selection s = {r, files, need, user};
    const char *file = "";
    if (!name->file && !*name->quant && (is_listed(&s, WEIGHTS) || is_listed(&s, WEIGHTS_INDEX))) {
        TRY(select_folder(&s, !name->is_head, error));
    } else {
        TRY(choose_gguf(&s, name, &file, error));
        TRY(select_gguf(&s, file, error));
    }
    *path = cache_snapshot_file(r, file);
    return PL_OK;
}
