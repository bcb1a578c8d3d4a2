/* Readers for hybrid families, in which some blocks have a recurrent layer in place of attention. */
#pragma once

#include "config/reader.h"
#include "layers/mamba.h"

/* What a block has. The values are the letters of Nemotron's hybrid_override_pattern. */
typedef enum {
    BLOCK_ATTENTION = '*',
    BLOCK_MAMBA = 'M',
    BLOCK_CONV = 'C',
    BLOCK_MLP = '-',
    BLOCK_EXPERTS = 'E',
} block_type;

typedef struct {
    char of[MAX_BLOCKS + 1]; /* a block_type for each block, as a string */
} block_pattern;

/* The type that an entry of layer_types names, in any spelling that transformers has had; 0 if it names none. */
char block_type_named(const json_t *entry);

/* Reads the blocks' types from a list in config.json. `allowed` has the letters of the family's types, the recurrent
 * one first. In a GGUF file, the blocks without key-value heads get that type. If config.json has no list, the result
 * is `usual`. A model without attention is refused. */
block_pattern read_block_pattern(config_reader *r, const char *json_name, const char *allowed,
                                 const block_pattern *usual);

/* Every block has this type. */
block_pattern blocks_of_type(const config_reader *r, block_type type);

/* Writes the number of key-value heads as a list with 0 for the blocks without attention, if there are any. */
void write_kv_heads_by_block(config_reader *r, const block_pattern *pattern, uint32_t kv_heads);

/* The outputs of a block's matrix in a GGUF file, or 0 if it has no such tensor or the model is a folder. */
uint32_t stored_outputs(const config_reader *r, uint32_t block, const char *name);

typedef struct {
    mamba_config usual; /* what transformers assumes when config.json leaves a setting out */
    struct {
        const char *heads, *head_dim, *groups, *state_size, *taps, *conv_bias, *projection_bias;
    } names; /* in config.json */
} mamba_defaults;

mamba_layer read_mamba(config_reader *r, mamba_defaults defaults);

/* Refuses the named limit on Mamba's time step, unless it is from 0 to infinity. */
void expect_unlimited_steps(config_reader *r, const char *json_name);
