#include "models/head_kind.h"

#include <string.h>

#include "base/mem.h"
#include "base/os.h"
#include "base/text.h"

static const struct {
    const char *name, *title;
} kinds[NOT_A_HEAD] = {
    [HEAD_DFLASH] = {"dflash", "DFlash head"},
    [HEAD_DSPARK] = {"dspark", "DSpark head"},
    [HEAD_MTP] = {"mtp", "MTP head"},
    [HEAD_EAGLE3] = {"eagle3", "EAGLE-3 head"},
    [HEAD_ASSISTANT] = {"assistant", "Gemma 4 assistant"},
};

const char *head_name(head_kind kind) {
    return kinds[kind].name;
}

const char *head_title(head_kind kind) {
    return kinds[kind].title;
}

static bool has_markov_head(const json_t *config) {
    const json_t *levels[] = {config, json_object_get(config, "dflash_config"),
                              json_object_get(config, "dspark_config")};
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (json_integer_value(json_object_get(levels[i], "markov_rank"))) return true;
    return false;
}

/* Most heads keep the model_type of the model that their layers were taken from. Every method of vLLM's speculators
 * library that is not DFlash is left to EAGLE-3's description, which refuses the others by name. */
head_kind head_kind_of_json(const json_t *config) {
    const json_t *type = json_object_get(config, "model_type"),
                 *method = json_read_member(config, "speculators_model_type");
    const char *architecture = json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    if (json_read_equals(type, "gemma4_assistant") || json_read_equals(type, "gemma4_unified_assistant"))
        return HEAD_ASSISTANT;
    if (has_markov_head(config)) return HEAD_DSPARK;
    if (json_read_member(config, "dflash_config") || json_read_equals(method, "dflash") ||
        json_read_equals(method, "dspark") || json_read_equals(type, "muse_glimmer_assistant"))
        return HEAD_DFLASH;
    bool is_eagle3 =
        json_read_member(config, "draft_vocab_size") || (architecture && os_strcasestr(architecture, "Eagle3"));
    return is_eagle3 || method ? HEAD_EAGLE3 : NOT_A_HEAD;
}

/* Such a file has its model's architecture and settings, but of the blocks only the head's. */
static bool holds_only_mtp(const tensor_table *table) {
    bool has_head = false;
    for (size_t i = 0; i < table->count; i++) {
        if (text_starts_with(text_from(table->tensors[i].name), text_from("blk.0."))) return false;
        has_head |= strstr(table->tensors[i].name, ".nextn.eh_proj.") != NULL;
    }
    return has_head;
}

head_kind head_kind_of_gguf(const gguf_file *gguf) {
    pl_string name = {"", 0};
    if (gguf_get_string(gguf, "general.architecture", &name, NULL) != PL_OK) return NOT_A_HEAD;
    if (text_is(name, "dflash"))
        return tensor_table_find(gguf_tensors(gguf), "markov_w1.weight") ? HEAD_DSPARK : HEAD_DFLASH;
    if (text_is(name, "eagle3")) return HEAD_EAGLE3;
    if (text_is(name, "gemma4-assistant")) return HEAD_ASSISTANT;
    return holds_only_mtp(gguf_tensors(gguf)) ? HEAD_MTP : NOT_A_HEAD;
}
