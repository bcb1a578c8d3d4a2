#include "hub/select.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "base/os.h"
#include "loader/preflight.h"

#define WEIGHTS "model.safetensors"
#define WEIGHTS_INDEX "model.safetensors.index.json"

static const char *const optional_files[] = {"generation_config.json",  "tokenizer_config.json",
                                             "special_tokens_map.json", "chat_template.jinja",
                                             "chat_template.json",      "additional_chat_templates/tool_use.jinja"};

static const char *const default_quants[] = {"Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0"};

typedef struct {
    const revision *revision;
    json_t *files;
    const char *folder; /* which the names below are relative to */
    bool wants_head;
    select_need need;
    void *user;
} selection;

static cache_path in_folder(const selection *s, const char *file) {
    cache_path path;
    snprintf(path.text, sizeof path.text, "%s%s", s->folder, file);
    return path;
}

static bool is_listed(const selection *s, const char *file) {
    return json_object_get(s->files, in_folder(s, file).text) != NULL;
}

static pl_status require(const selection *s, const char *file, file_role role, pl_error *error) {
    cache_path path = in_folder(s, file);
    if (!hub_name_is_safe_path(path.text))
        return error_set(error, PL_ERR_FORMAT, "refusing the unsafe file name '%s'", path.text);
    if (!is_listed(s, file)) return error_set(error, PL_ERR_UNSUPPORTED, "the repository has no %s", path.text);
    return s->need(s->user, path.text, role, error);
}

/* ---- safetensors ---- */

static pl_status select_shards(const selection *s, pl_error *error) {
    TRY(require(s, WEIGHTS_INDEX, FILE_REQUIRED, error));
    json_t *index, *done = json_object(), *shard;
    pl_status status =
        json_read_file(cache_snapshot_file(s->revision, in_folder(s, WEIGHTS_INDEX).text).text, &index, error);
    if (status == PL_OK) {
        const char *tensor;
        json_object_foreach(json_object_get(index, "weight_map"), tensor, shard) {
            const char *file = json_string_value(shard);
            if (status != PL_OK || !file || json_object_get(done, file)) continue;
            status = require(s, file, FILE_WEIGHTS, error);
            if (json_object_set(done, file, shard) != 0) status = error_no_memory(error);
        }
        json_decref(index);
    }
    if (status == PL_OK && !json_object_size(done)) {
        status = error_set(error, PL_ERR_FORMAT, WEIGHTS_INDEX " names no file of weights");
    }
    json_decref(done);
    return status;
}

static pl_status select_folder(const selection *s, pl_error *error) {
    TRY(require(s, "config.json", FILE_CONFIG, error));
    for (size_t i = 0; i < COUNT_OF(optional_files); i++)
        if (is_listed(s, optional_files[i])) TRY(require(s, optional_files[i], FILE_OPTIONAL, error));
    if (!preflight_is_head(cache_snapshot_file(s->revision, s->folder).text))
        TRY(require(s, "tokenizer.json", FILE_REQUIRED, error));
    return is_listed(s, WEIGHTS) ? require(s, WEIGHTS, FILE_WEIGHTS, error) : select_shards(s, error);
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

typedef enum { GGUF_MODEL, GGUF_DFLASH_HEAD, GGUF_OTHER_HEAD, GGUF_COMPANION } gguf_kind;

/* Whether `word` stands apart somewhere in the path, or with `leading` at the start of a folder's or the file's name.
 */
static bool has_word(const char *file, const char *word, bool leading) {
    for (const char *at = file; (at = os_strcasestr(at, word)); at++)
        if ((at == file || strchr(leading ? "/" : "/-_.", at[-1])) && strchr("/-_.", at[strlen(word)])) return true;
    return false;
}

/* Drafters, image projectors and calibration data are published beside the model, under the names of its quants. Inside
 * a name, MTP and imatrix describe a whole model: one that has its head, or that was calibrated. */
static gguf_kind kind_of(const char *file) {
    const char *slash = strrchr(file, '/'), *base = slash ? slash + 1 : file;
    if (os_strcasestr(file, "mmproj") || strncasecmp(base, "imatrix", 7) == 0) return GGUF_COMPANION;
    if (has_word(file, "mtp", true) || has_word(file, "eagle3", false) || has_word(file, "dspark", false))
        return GGUF_OTHER_HEAD;
    return has_word(file, "dflash", false) || has_word(file, "dflash2", false) ? GGUF_DFLASH_HEAD : GGUF_MODEL;
}

/* A whole file in the folder, or the first shard of one. */
static bool starts_gguf(const selection *s, const char *file) {
    const char *number = shard_number(file);
    return hub_name_is_gguf(file) && strncmp(file, s->folder, strlen(s->folder)) == 0 &&
           (!number || strncmp(number, "00001", 5) == 0);
}

static bool has_kind(const selection *s, gguf_kind kind) {
    const char *file;
    json_t *entry;
    json_object_foreach(s->files, file, entry) {
        if (starts_gguf(s, file) && kind_of(file) == kind) return true;
    }
    return false;
}

/* A head's own repository need not mark its files as heads. */
static gguf_kind wanted_kind(const selection *s) {
    bool needs_head = s->revision->hub->options.purpose == HUB_FOR_DRAFTING && !has_kind(s, GGUF_MODEL);
    if ((s->wants_head || needs_head) && has_kind(s, GGUF_DFLASH_HEAD)) return GGUF_DFLASH_HEAD;
    return needs_head && has_kind(s, GGUF_OTHER_HEAD) ? GGUF_OTHER_HEAD : GGUF_MODEL;
}

/* These words mark a drafter or a projector, unless the model's own name has them too. */
static size_t count_marks(const selection *s, const char *file) {
    static const char *const marks[] = {"draft",  "drafter",    "mtp",    "eagle",    "eagle2",
                                        "medusa", "speculator", "vision", "projector"};
    size_t count = 0;
    for (size_t i = 0; !s->wants_head && i < COUNT_OF(marks); i++) count += has_word(file, marks[i], false);
    return count;
}

static size_t fewest_marks(const selection *s, gguf_kind kind) {
    size_t fewest = SIZE_MAX;
    const char *file;
    json_t *entry;
    json_object_foreach(s->files, file, entry) {
        if (starts_gguf(s, file) && kind_of(file) == kind) fewest = MIN(fewest, count_marks(s, file));
    }
    return fewest;
}

/* As a whole word: Q4_K is not in Q4_K_M, nor F16 in BF16. */
static bool has_quant(const char *file, const char *quant) {
    for (const char *at = file; (at = os_strcasestr(at, quant)); at++)
        if ((at == file || !isalnum((unsigned char)at[-1])) && strchr("-./", at[strlen(quant)])) return true;
    return false;
}

/* The shortest name wins, since variants add words to it. A NULL `quant` matches all. */
static const char *find_gguf(const selection *s, const char *quant, size_t *matches) {
    const char *best = NULL, *file;
    json_t *entry;
    gguf_kind kind = wanted_kind(s);
    size_t marks = fewest_marks(s, kind);
    *matches = 0;
    json_object_foreach(s->files, file, entry) {
        if (!starts_gguf(s, file) || kind_of(file) != kind || (quant && !has_quant(file, quant))) continue;
        if (count_marks(s, file) > marks) continue;
        if (!best || strlen(file) < strlen(best)) best = file;
        ++*matches;
    }
    return best;
}

static pl_status no_such_gguf(const selection *s, const char *wanted, pl_error *error) {
    buf choices = {0};
    const char *file, *companion = NULL;
    json_t *entry;
    gguf_kind kind = wanted_kind(s);
    json_object_foreach(s->files, file, entry) {
        if (!starts_gguf(s, file)) continue;
        if (kind_of(file) == kind)
            buf_printf(&choices, "%s%s", choices.length ? ", " : "", file);
        else
            companion = file;
    }
    if (choices.length)
        error_write(error, PL_ERR_INVALID, "the repository has no %s; choose with :QUANT or --hf-file from %s", wanted,
                    choices.data);
    else if (is_listed(s, WEIGHTS) || is_listed(s, WEIGHTS_INDEX))
        error_write(error, PL_ERR_INVALID,
                    "the repository holds safetensors and no GGUF; leave out '%s', and use --quant", wanted);
    else if (companion)
        error_write(
            error, PL_ERR_INVALID,
            "the repository holds no model, only drafters or projectors such as %s; --hf-file takes one by name",
            companion);
    else
        error_write(error, PL_ERR_INVALID, "the repository holds neither " WEIGHTS " nor a GGUF file");
    buf_free(&choices);
    return PL_ERR_INVALID;
}

static pl_status choose_gguf(const selection *s, const hub_name *name, const char **file, pl_error *error) {
    size_t matches;
    if (*name->file) {
        *file = name->file;
        return json_object_get(s->files, *file) ? PL_OK : no_such_gguf(s, *file, error);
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
        if (strcmp(name, file) != 0) TRY(require(s, name, FILE_WEIGHTS, error));
    }
    return require(s, file, FILE_WEIGHTS, error);
}

pl_status select_model_files(const revision *r, json_t *files, const hub_name *name, select_need need, void *user,
                             const char **model, pl_error *error) {
    selection s = {r, files, name->folder, r->hub->options.purpose == HUB_FOR_HEAD, need, user};
    *model = name->folder;
    if (!*name->file && !*name->quant && (is_listed(&s, WEIGHTS) || is_listed(&s, WEIGHTS_INDEX)))
        return select_folder(&s, error);
    TRY(choose_gguf(&s, name, model, error));
    s.folder = ""; /* the choice is a whole path */
    return select_gguf(&s, *model, error);
}

/* ---- A head beside the model ---- */

/* Lower is better. The kinds that draft token by token come first, since a CPU verifies only a few proposals. A head's
 * errors cost only acceptance, so the quants rank as they do for a model. */
static size_t rank_head(const char *file) {
    static const char *const kinds[] = {"mtp", "eagle3", "dflash2", "dflash", "dspark"};
    size_t kind = 0, quant = 0;
    while (kind < COUNT_OF(kinds) && !has_word(file, kinds[kind], kind == 0)) kind++;
    while (quant < COUNT_OF(default_quants) && !has_quant(file, default_quants[quant])) quant++;
    bool is_head = kind < COUNT_OF(kinds) && !os_strcasestr(file, "mmproj");
    return is_head ? kind * (COUNT_OF(default_quants) + 1) + quant : SIZE_MAX;
}

const char *select_head(json_t *files, const char *model) {
    const char *best = NULL, *file;
    json_t *entry;
    size_t best_rank = SIZE_MAX;
    if (kind_of(model) != GGUF_MODEL) return NULL;
    json_object_foreach(files, file, entry) {
        if (!starts_gguf(&(selection){.folder = ""}, file) || rank_head(file) >= best_rank) continue;
        best = file;
        best_rank = rank_head(file);
    }
    return best;
}
