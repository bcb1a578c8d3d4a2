/* A model on disk, the same whether it is a GGUF file or a Hugging Face folder.
 *
 * Opening reads headers and the tokenizer, and no weights. One thread opens and closes; tensors may be read from any.
 */
#pragma once

#include "base/file.h"
#include "loader/config.h"
#include "loader/tensor.h"

struct tokenizer;
typedef struct model_source model_source;

typedef struct {
    const char *quant; /* how safetensors weights are held: f32, f16, bf16, q8_0, q4_0; NULL is q8_0 */
    bool requantize;   /* `quant` applies to a GGUF file's weights too */
    notice_sink notices;
} source_options;

enum { SOURCE_MAX_END_TOKENS = 32 };

typedef struct {
    uint64_t tensors, parameters, bytes;
} type_usage;

typedef struct {
    char *name;
    char *chat_template;           /* NULL when the model only continues text */
    char *tool_chat_template;      /* NULL unless the model has a separate template for requests with tools */
    pl_token bos_token, eos_token; /* what a template means by them; -1 when there is none */
    pl_token end_tokens[SOURCE_MAX_END_TOKENS]; /* each of them ends a reply */
    uint32_t end_token_count;
    uint32_t
        named_end_token_count; /* the first ones; the rest are known by their spelling, and are never written out */
    /* What the model suggests: PL_MODEL_DEFAULT where it does not say, and temperature 0 if it asks for greedy. */
    pl_request_options sampling;
    uint64_t parameters, weight_bytes; /* as held; a tied head counts once */
    const char *weight_type;           /* the type that holds most of the parameters */
    type_usage types[QUANT_TYPE_END];
} model_info;

/* `path` is a GGUF file (any shard) or a folder. `options` may be NULL. */
pl_status source_open(const char *path, const source_options *options, model_source **out, pl_error *error);
void source_close(model_source *source);

/* These live as long as the source. */
const model_config *source_config(const model_source *source);
const model_tensors *source_tensors(const model_source *source);
const model_info *source_info(const model_source *source);
const struct tokenizer *source_tokenizer(const model_source *source);

/* The files of weights, until source_release_files. */
const file *const *source_files(const model_source *source, size_t *count);

/* The config.json that was read, likewise; NULL for a GGUF file. */
const file *source_config_file(const model_source *source);

/* Whether the arithmetic rests on a setting that the first release passed over, so that state which it saved is wrong.
 */
bool source_has_newly_read_setting(const model_source *source);

/* The type of the first matrix that is stored as floats and held in blocks, or NULL if there is none. */
const char *source_quantized_from(const model_source *source);

/* Closes the files and frees their headers once the weights have been read. Tensors are invalid afterwards; the config,
 * the info and the tokenizer stay. */
void source_release_files(model_source *source);
