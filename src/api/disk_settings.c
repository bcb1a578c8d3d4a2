/* Hashes a model's files and settings into the key under which the disk tier stores its state. */
#include "api/disk_settings.h"

#include <stdio.h>
#include <string.h>

#include "kernels/kernels.h"
#include "options/engine.h"
#include "store/file_key.h"

/* A GGUF file holds its own rope settings and the like; a folder has them in config.json. */
static pl_status add_model(store_key *key, const model_source *source, const pl_engine_options *options, pool *threads,
                           pl_error *error) {
    size_t count;
    const file *const *files = source_files(source, &count);
    for (size_t i = 0; i < count; i++) TRY(key_add_file(key, files[i], options->cache_dir, threads, error));
    static const char reading[] = "settings 2", short_rope[] = "short rope";
    if (source_has_newly_read_setting(source)) TRY(key_add_text(key, reading, strlen(reading), error));
    if (model_config_uses_short_rope(source_config(source), options->context_size))
        TRY(key_add_text(key, short_rope, strlen(short_rope), error));
    for (uint32_t type = 0; type < QUANT_TYPE_END; type++) {
        const quant_traits *traits = quant_traits_of(type);
        if (source_info(source)->types[type].tensors && traits->was_widened)
            TRY(key_add_text(key, traits->name, strlen(traits->name), error));
    }
    const file *lora;
    for (size_t i = 0; (lora = source_lora_file(source, i)); i++) {
        TRY(key_add_text(key, "lora", strlen("lora"), error));
        TRY(key_add_file(key, lora, options->cache_dir, threads, error));
    }
    if (!source_config_file(source)) return PL_OK;
    const char *quant = ENGINE_CHOICE(options, quant);
    TRY(key_add_file(key, source_config_file(source), options->cache_dir, threads, error));
    return key_add_text(key, quant, strlen(quant), error);
}

pl_status disk_settings_choose(const pl_engine *engine, const pl_engine_options *options, store_settings *out,
                               pl_error *error) {
    *out = (store_settings){
        .folder = options->cache_dir,
        .budget_bytes = (uint64_t)ENGINE_NUMBER(options, cache_disk_mb) << 20,
        .log = {options->on_notice, options->user},
    };
    if (!options->cache_dir && options->cache_disk_mb)
        return error_set(error, PL_ERR_INVALID, "cache_disk_mb needs a folder: set cache_dir (--cache-dir)");
    if (!options->cache_dir) return PL_OK;
    TRY(file_make_folders(options->cache_dir, error)); /* fails before the long work */

    /* Kinds of GPU may round differently. Every CPU gives the same bits. */
    const pl_engine_info *info = &engine->info;
    char how[256];
    snprintf(how, sizeof how, "arithmetic %d, %s %s, kv %s", ARITHMETIC_VERSION, info->device,
             info->device_model ? info->device_model : "", info->kv_type);
    TRY(key_add_text(&out->model, how, strlen(how), error));
    TRY(add_model(&out->model, engine->model->source, options, engine->runtime->threads, error));
    const model_source *draft = engine->drafters.model_source;
    return draft ? add_model(&out->drafters, draft, options, engine->runtime->threads, error) : PL_OK;
}
