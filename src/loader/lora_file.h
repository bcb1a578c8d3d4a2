/* Reads the header of a LoRA adapter, in PEFT's form or llama.cpp's, without a look at the model. Private to
 * src/loader. */
#pragma once

#include "base/json.h"
#include "format/gguf.h"
#include "loader/lora_pair.h"

typedef struct {
    gguf_file *gguf;          /* NULL for PEFT's form */
    tensor_table safetensors; /* empty for a GGUF file */
    file config_file;         /* adapter_config.json; zeroed for a GGUF file */
    json_t *config;
    pl_string architecture; /* empty for PEFT's form, which does not say */

    /* A tensor for each pair, with the name that the model's own has in that format, and the shape of the change to
     * it. These have no data. */
    tensor_table changes;
    lora_pair *pairs; /* in the order of `changes` */
} lora_file;

/* `path` is a GGUF file, a folder that PEFT saved, or the safetensors file in one. `out` starts zeroed and must not
 * move. Close it after a failure too. */
pl_status lora_file_open(const char *path, const notice_sink *notices, lora_file *out, pl_error *error);
void lora_file_close(lora_file *lora);

static inline const tensor_table *lora_file_tensors(const lora_file *lora) {
    return lora->gguf ? gguf_tensors(lora->gguf) : &lora->safetensors;
}
