#include "config/reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "config/members.h"

void config_fail(config_reader *r, pl_status status, const char *format, ...) {
    if (r->status != PL_OK) return;
    char message[sizeof r->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    r->status = error_set(r->error, status, "%s", message);
    if (r->gguf) error_prefix(r->error, "%s", gguf_path(r->gguf));
}

void config_accept(config_reader *r, const char *names) {
    buf_printf(&r->understood, "%s ", names);
}

gguf_key config_gguf_key(config_reader *r, const char *name) {
    gguf_key key;
    snprintf(key.text, sizeof key.text, "%s.%s", r->model->family->gguf_name, name);
    if (r->gguf) config_accept(r, name);
    return key;
}

/* The setting's name in the file at hand. It is empty if the setting is not to be read. */
static gguf_key name_in_file(config_reader *r, setting name) {
    gguf_key key = {""};
    if (r->status != PL_OK) return key;
    if (r->gguf) return name.gguf ? config_gguf_key(r, name.gguf) : key;
    if (!name.json) return key;
    config_accept(r, name.json);
    snprintf(key.text, sizeof key.text, "%s", name.json);
    return key;
}

bool config_has(config_reader *r, setting name) {
    gguf_key key = name_in_file(r, name);
    if (!*key.text) return false;
    return r->gguf ? gguf_find(r->gguf, key.text) != NULL : json_read_member(r->json, key.text) != NULL;
}

/* ---- Values that differ from block to block ---- */

block_set blocks_but_every(uint32_t period) {
    block_set blocks;
    for (uint32_t block = 0; block < MAX_BLOCKS; block++) blocks.has[block] = !period || (block + 1) % period != 0;
    return blocks;
}

uint32_t period_of_blocks(const config_reader *r, const block_set *blocks) {
    uint32_t count = r->model->config.blocks, period = 1;
    while (period <= count && blocks->has[period - 1]) period++;
    const block_set periodic = blocks_but_every(period);
    return memcmp(periodic.has, blocks->has, count) == 0 ? period : 0;
}

/* The key's value if it is an array, which must then have a whole number for each block. Otherwise NULL. */
static const gguf_value *find_gguf_list(config_reader *r, const char *key) {
    const gguf_value *list = gguf_find(r->gguf, key);
    uint32_t blocks = r->model->config.blocks;
    if (!list || !list->is_array) return NULL;
    if (list->type == GGUF_STRING || list->type == GGUF_F32 || list->type == GGUF_F64 || list->count < blocks) {
        config_fail(r, PL_ERR_FORMAT, "%s must have a whole number for each layer", key);
        return NULL;
    }
    if (r->writer && !r->keeps_head) gguf_put_array(r->writer, key, list->type, list->stored.data, blocks);
    return list;
}

static bool read_json_blocks(config_reader *r, const char *key, block_set *blocks) {
    const json_t *list = json_read_member(r->json, key);
    for (uint32_t block = 0; list && block < r->model->config.blocks; block++) {
        const json_t *entry = json_array_get(list, block);
        json_int_t number = json_is_boolean(entry) ? json_is_true(entry) : json_integer_value(entry);
        if (!(json_is_boolean(entry) || json_is_integer(entry)) || number < 0 || number > 1)
            config_fail(r, PL_ERR_FORMAT, "%s must have a 0 or a 1 for each layer", key);
        blocks->has[block] = number;
    }
    return list;
}

bool config_blocks(config_reader *r, setting name, block_set *blocks) {
    gguf_key key = name_in_file(r, name);
    if (!*key.text) return false;
    if (r->json) return read_json_blocks(r, key.text, blocks);
    const gguf_value *list = find_gguf_list(r, key.text);
    for (uint32_t block = 0; list && block < r->model->config.blocks; block++)
        blocks->has[block] = gguf_int_at(list, block) != 0;
    return list;
}

void config_layer_types(config_reader *r, const char *other, block_set *blocks) {
    const json_t *types = json_read_member(r->json, "layer_types");
    for (uint32_t block = 0; types && block < r->model->config.blocks; block++) {
        const char *type = json_string_value(json_array_get(types, block));
        if (!type) {
            config_fail(r, PL_ERR_FORMAT, "layer_types must name a type for every layer");
            return;
        }
        blocks->has[block] = strcmp(type, other) == 0;
        bool is_alias = r->full_attention_alias && strcmp(type, r->full_attention_alias) == 0;
        if (!blocks->has[block] && !is_alias && strcmp(type, "full_attention") != 0)
            config_fail(r, PL_ERR_UNSUPPORTED, "the layer type %s is not supported", type);
    }
}

block_counts counts_for_every_block(uint32_t count) {
    block_counts counts;
    for (uint32_t block = 0; block < MAX_BLOCKS; block++) counts.of[block] = count;
    return counts;
}

block_counts config_gguf_block_sizes(config_reader *r, const char *gguf_name, uint32_t max) {
    gguf_key key = config_gguf_key(r, gguf_name);
    const gguf_value *list = find_gguf_list(r, key.text);
    block_counts sizes = counts_for_every_block(list ? 1 : config_size(r, SETTING(NULL, gguf_name), max, 0));
    for (uint32_t block = 0; list && block < r->model->config.blocks; block++) {
        int64_t size = gguf_int_at(list, block);
        if (size >= 1 && size <= max)
            sizes.of[block] = (uint32_t)size;
        else
            config_fail(r, PL_ERR_FORMAT, "%s must be from 1 to %" PRIu32 " in every layer", key.text, max);
    }
    return sizes;
}

void config_put_block_counts(config_reader *r, const char *gguf_name, const block_counts *counts) {
    uint32_t blocks = r->model->config.blocks, alike = 1;
    while (alike < blocks && counts->of[alike] == counts->of[0]) alike++;
    if (alike < blocks)
        config_put_array(r, gguf_name, GGUF_I32, counts->of, blocks);
    else
        config_put_count(r, gguf_name, counts->of[0]);
}

bool config_block_has_tensor(const config_reader *r, uint32_t block, const char *name) {
    char whole[64];
    snprintf(whole, sizeof whole, "blk.%" PRIu32 ".%s", block, name);
    return tensor_table_find(gguf_tensors(r->gguf), whole);
}

/* ---- Single values ---- */

/* A count may be listed for each block, if they agree. */
static uint32_t agreed_count(config_reader *r, const char *key, const gguf_value *list, bool skips, uint32_t max) {
    uint32_t count = 0;
    for (size_t block = 0; block < list->count; block++) {
        int64_t value = gguf_int_at(list, block);
        if (!value && skips) continue;
        if (value < 1 || value > max || (count && count != value))
            config_fail(r, PL_ERR_UNSUPPORTED, "%s must be the same in every layer, from 1 to %" PRIu32, key, max);
        count = (uint32_t)value;
    }
    return count;
}

/* Converters write 0 for a count that does not apply, so that is the same as absent. */
static uint32_t read_gguf_count(config_reader *r, const char *key, bool skips_blocks, uint32_t max) {
    const gguf_value *list = r->model->config.blocks ? find_gguf_list(r, key) : NULL;
    if (list) return agreed_count(r, key, list, skips_blocks, max);
    int64_t value = 0;
    CONFIG_TRY(r, gguf_get_int(r->gguf, key, &value, r->error));
    if (value < 0 || value > max) config_fail(r, PL_ERR_FORMAT, "%s must be from 1 to %" PRIu32, key, max);
    return (uint32_t)value;
}

uint32_t config_count(config_reader *r, setting name, uint32_t max, uint32_t fallback) {
    gguf_key key = name_in_file(r, name);
    uint32_t count = 0;
    if (*key.text && r->gguf) count = read_gguf_count(r, key.text, name.skips_blocks, max);
    if (*key.text && r->json) CONFIG_TRY(r, member_count(r->json, key.text, max, &count, r->error));
    if (!count || r->status != PL_OK) count = fallback;
    if (count && name.gguf) config_put_count(r, name.gguf, count);
    return count;
}

uint32_t config_size(config_reader *r, setting name, uint32_t max, uint32_t usual) {
    uint32_t size = config_count(r, name, max, r->json ? usual : 0);
    if (!size) config_fail(r, PL_ERR_FORMAT, "%s is missing", name_in_file(r, name).text);
    return MAX(size, 1);
}

uint32_t config_count_or_zero(config_reader *r, setting name, uint32_t max, uint32_t usual) {
    if (r->gguf) return config_count(r, name, max, 0);
    const json_t *value = config_has(r, name) ? json_object_get(r->json, name.json) : NULL;
    return json_is_integer(value) && json_integer_value(value) == 0 ? 0 : config_count(r, name, max, usual);
}

float config_float(config_reader *r, setting name, float fallback) {
    gguf_key key = name_in_file(r, name);
    if (*key.text)
        r->status = r->gguf ? gguf_get_float(r->gguf, key.text, &fallback, r->error)
                            : member_float(r->json, key.text, &fallback, r->error);
    return fallback;
}

float config_positive(config_reader *r, setting name, float fallback) {
    float value = config_float(r, name, fallback);
    if (value > 0 || !config_has(r, name)) return value;
    config_fail(r, PL_ERR_FORMAT, "%s must be above 0", name_in_file(r, name).text);
    return fallback;
}

bool config_bool(config_reader *r, setting name, bool fallback) {
    gguf_key key = name_in_file(r, name);
    if (*key.text)
        r->status = r->gguf ? gguf_get_bool(r->gguf, key.text, &fallback, r->error)
                            : member_bool(r->json, key.text, &fallback, r->error);
    return fallback;
}

void config_expect(config_reader *r, const char *gguf_name, double value) {
    gguf_key key = name_in_file(r, SETTING(NULL, gguf_name));
    const gguf_value *found = *key.text ? gguf_find(r->gguf, key.text) : NULL;
    if (found && (found->is_array || found->type == GGUF_STRING || gguf_float_at(found, 0) != value))
        config_fail(r, PL_ERR_UNSUPPORTED, "%s other than %g is not supported", key.text, value);
}

/* ---- Writing ---- */

static bool is_converting(const config_reader *r) {
    return r->writer && r->json;
}

void config_put_count(config_reader *r, const char *gguf_name, uint32_t value) {
    if (is_converting(r)) gguf_put_u32(r->writer, config_gguf_key(r, gguf_name).text, value);
}

void config_put_float(config_reader *r, const char *gguf_name, float value) {
    if (is_converting(r)) gguf_put_float(r->writer, config_gguf_key(r, gguf_name).text, value);
}

void config_put_bool(config_reader *r, const char *gguf_name, bool value) {
    if (is_converting(r)) gguf_put_bool(r->writer, config_gguf_key(r, gguf_name).text, value);
}

void config_put_text(config_reader *r, const char *gguf_name, const char *value) {
    if (is_converting(r)) gguf_put_text(r->writer, config_gguf_key(r, gguf_name).text, value);
}

void config_put_array(config_reader *r, const char *gguf_name, gguf_type type, const void *values, size_t count) {
    if (is_converting(r)) gguf_put_array(r->writer, config_gguf_key(r, gguf_name).text, type, values, count);
}
