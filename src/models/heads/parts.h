/* What the description of a draft head with its own config provides, and the parts that those descriptions share. */
#pragma once

#include "config/parts.h"
#include "models/head_config.h"

typedef struct {
    config_reader *r;
    const model_config *target;
    const tensor_table *tensors; /* of the head's files */
    head_config *head;           /* has its kind, and the target's sizes */
} head_reader;

typedef struct {
    model_family files;
    void (*describe)(const head_reader *h);
} head_family;

extern const head_family dflash_head, eagle3_head, gemma4_assistant_head;

extern const folder_layout head_folder;

/* Refuses the head if it states a size of its target, and `targets` is another. */
void expect_same(config_reader *r, const char *what, uint32_t own, uint32_t targets);

/* As read_model, and checks the vocabulary's size. */
void read_head(const head_reader *h, uint32_t usual_context);

/* `block` counts the target's from 0. */
void add_tap(const head_reader *h, int64_t block);

/* Adds a tap for each number in a list of config.json or of GGUF, in which the target's block 0 is `first`. */
void read_json_taps(const head_reader *h, const json_t *config, const char *name, int first);
void read_gguf_taps(const head_reader *h);

/* Each is the head's own if its files have one, and otherwise the target's. The second also sets own_tokens. */
embedding_layer read_head_embedding(const head_reader *h);
output_layer read_head_output(const head_reader *h);

/* Refuses a switch of config.json unless it is absent or has the given value. */
void expect_switch(config_reader *r, const char *name, bool wanted);

/* The same for a choice among names. `wanted` is NULL-terminated. */
void expect_one_of(config_reader *r, const char *name, const char *const *wanted);
