/* Reads and writes what a model says about its use: name, templates, end tokens, sampling. Private to src/loader. */
#pragma once

#include "base/json.h"
#include "format/gguf.h"
#include "loader/model_info.h"
#include "options/request.h"
#include "tokenizer/tokenizer.h"

#define MORE_TEMPLATES_FOLDER "additional_chat_templates"

typedef struct {
    model_info *info;
    const tokenizer *tokenizer;
    uint32_t vocab_size;
    const notice_sink *notices;
    pl_error *error;
} info_reader;

/* Call info_start, then one of these two, and info_free whatever the result. `config` is config.json. */
pl_status info_start(const info_reader *r);
pl_status info_from_folder(const info_reader *r, const char *folder, const json_t *config);
pl_status info_from_gguf(const info_reader *r, const gguf_file *gguf);
void info_free(model_info *info);

/* Call it after tokenizer_write_gguf. */
void info_to_gguf(const model_info *info, gguf_writer *writer);

/* ---- For the two readers. The caller adds the file's name to an error. ---- */

typedef pl_status (*token_taker)(const info_reader *r, int64_t id); /* one of the next two */
pl_status info_suppress_token(const info_reader *r, int64_t id);
pl_status info_add_end_token(const info_reader *r, int64_t id);
/* Call it after those that the model names. */
pl_status info_add_known_end_tokens(const info_reader *r);
pl_status info_set_name(const info_reader *r, pl_string name);
pl_status info_set_template(const info_reader *r, char **field, pl_string text);
/* Keeps the value that the model suggests for an option, if it is in range. */
pl_status info_set_sampling(const info_reader *r, const option_spec *option, double value);
