/* Reads the settings of rotary position embeddings (rope), and makes the table of frequencies that attention uses. */
#pragma once

#include "config/reader.h"

/* 0 or false is right for most families. */
typedef struct {
    float base;          /* when the file does not state one; 0 means 10,000 */
    float rotated_share; /* the usual partial_rotary_factor, in a family that may rotate only part of a head */
    float gain;          /* if not 0, a further factor on both the cosines and the sines */
    float gguf_factor;   /* if not 0, the linear scaling of a GGUF file that states none */
    bool by_layer_type;  /* the sliding windows have a rope of their own, which read_window_rope reads */
} rope_defaults;

/* The table lives as long as the model's config. The result is NULL after a failure. YaRN may lengthen the model's
 * trained context. */
const rope_table *read_rope(config_reader *r, uint32_t head_dim, rope_defaults defaults);

/* The rope of the sliding windows, which is never scaled. `gain` is as in rope_defaults. */
const rope_table *read_window_rope(config_reader *r, uint32_t head_dim, float gain);
