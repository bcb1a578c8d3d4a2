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

    uint32_t longrope_context; /* in a family that may have LongRoPE, the length before it that config.json implies */
    float
        proportional_share;  /* in a family that may have proportional rope, the share of it that config.json implies */
    bool gguf_has_yarn_keys; /* llama.cpp reads YaRN's betas and yarn_log_multiplier for this family */
    bool untruncated_yarn;   /* a GGUF file has YaRN with truncate off, unless its keys say otherwise */
    bool gguf_gain_is_whole; /* rope.scaling.attn_factor stands in place of YaRN's own gain, not on top of it */
    bool yarn_scales_scores; /* DeepSeek's use of mscale_all_dim, which sets the table's score_gain */
} rope_defaults;

/* The table lives as long as the model's config. The result is NULL after a failure. YaRN may lengthen the model's
 * trained context. */
const rope_table *read_rope(config_reader *r, uint32_t head_dim, rope_defaults defaults);

/* The rope of the sliding windows, which is never scaled. Of the defaults it takes the base, the share and the gain. */
const rope_table *read_window_rope(config_reader *r, uint32_t head_dim, rope_defaults defaults);

/* The object of config.json that holds the scaling of a model with one rope, or NULL. A family that reads a member of
 * its own from it calls config_accept before read_rope. */
const json_t *rope_scaling_in_json(const config_reader *r);

/* For a multimodal rope, llama.cpp needs the pairs dealt out to time, height and width, though in text these are one.
 */
void write_rope_sections(config_reader *r, const rope_table *rope);
