/* The model: what a file says. It has the config, the tokenizer and the chat templates, and knows where the weights
 * are, but only an engine reads those. */
#pragma once

#include <stdatomic.h>

#include "api/templates.h"
#include "tokenizer/tokenizer.h"

/* Any number of threads may use a model at once. After pl_model_open the only change is that the source's files are
 * closed, once the program has released the model and no engine is reading them. */
struct pl_model {
    pl_model_info info;
    atomic_size_t references; /* the program's, and one for each engine */
    atomic_size_t file_users; /* the program, and each engine that reads weights after pl_engine_create */

    model_source *source;       /* NULL with vocab_only */
    const tokenizer *tokenizer; /* the source's, or own_tokenizer */
    tokenizer *own_tokenizer;   /* only with vocab_only */
    const char *quant;          /* its name, or NULL for the default */
    bool has_files;             /* whether weights can be read from it */

    model_templates templates;
    bool trust_special_text;
    unsigned max_json_depth;
};

/* These take and give up an engine's reference. Unlike pl_model_release, model_drop leaves the files open, since the
 * program may yet make another engine. */
pl_model *model_retain(pl_model *model);
void model_drop(pl_model *model);

/* The files stay open from the first of these to the second. Any thread may call them. */
void model_hold_files(pl_model *model);
void model_release_files(pl_model *model);

/* Reads a name such as "q8_0". NULL gives PL_QUANT_DEFAULT. */
pl_status model_parse_quant(const char *name, pl_quant *out, pl_error *error);
