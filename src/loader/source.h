/* A model on disk, the same whether it is a GGUF file or a Hugging Face folder.
 *
 * Opening reads headers and the tokenizer, and no weights. One thread opens and closes; tensors may be read from any.
 */
#pragma once

#include "base/file.h"
#include "layers/model_config.h"
#include "loader/model_info.h"

struct tokenizer;
typedef struct model_source model_source;

typedef struct {
    const char *quant; /* how safetensors weights are held: f32, f16, bf16, q8_0, q4_0; NULL is q8_0 */
    bool requantize;   /* `quant` applies to a GGUF file's weights too */
    notice_sink notices;
    const char *lora; /* a LoRA adapter's GGUF file, folder or safetensors file; may be NULL */
    bool merges_lora; /* the tensors then read as merged with it, and have no adapters */
    /* Opens far sooner, but leaves out the tokenizer and all of the info except the weights' counts and types. */
    bool only_tensors;
    /* In place of `quant`, for a drafter: matrices of 8 bits or more are held as q5_0, from a GGUF file too. */
    bool narrows;
} source_options;

/* `path` is a GGUF file (any shard) or a folder. `options` may be NULL. */
pl_status source_open(const char *path, const source_options *options, model_source **out, pl_error *error);
void source_close(model_source *source);

/* These live as long as the source. */
const model_config *source_config(const model_source *source);
const layer_tensors *source_tensors(const model_source *source); /* an entry for each layer of the config */
const model_info *source_info(const model_source *source);
const struct tokenizer *source_tokenizer(const model_source *source);

/* The files of weights, until source_release_files. */
const file *const *source_files(const model_source *source, size_t *count);

/* The config.json that was read, likewise; NULL for a GGUF file. */
const file *source_config_file(const model_source *source);

/* The files of the LoRA adapter, likewise, and then NULL. `index` counts from 0. */
const file *source_lora_file(const model_source *source, size_t index);

/* Whether the arithmetic rests on a setting that the first release passed over, so that state which it saved is wrong.
 */
bool source_has_newly_read_setting(const model_source *source);

/* The type of the first matrix that is stored as floats and held in blocks, or NULL if there is none. */
const char *source_quantized_from(const model_source *source);

/* Closes the files and frees their headers once the weights have been read. Tensors are invalid afterwards; the config,
 * the info and the tokenizer stay. */
void source_release_files(model_source *source);
