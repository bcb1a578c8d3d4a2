/* What a source is made of. Private to src/loader. */
#pragma once

#include "loader/binding.h"
#include "loader/info.h"
#include "loader/lora.h"

struct model_source {
    gguf_file *gguf;           /* NULL for a folder */
    tensor_table safetensors;  /* empty for a GGUF file */
    file config_file;          /* a folder's config.json; zeroed for a GGUF file */
    json_t *config_json;       /* what that held */
    const quant_traits *quant; /* NULL where weights are held as stored */
    notice_sink notices;
    bool only_tensors, narrows;
    model_description model;
    model_binding binding;
    lora_adapter lora; /* zeroed without one */
    tokenizer *tokenizer;
    model_info info;
};

static inline const tensor_table *source_table(const model_source *source) {
    return source->gguf ? gguf_tensors(source->gguf) : &source->safetensors;
}

/* `name` is as in source_options. */
pl_status source_quant_named(const char *name, const quant_traits **out, pl_error *error);
