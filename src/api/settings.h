/* Turns options and a model's own values into the settings in force. */
#pragma once

#include "loader/source.h"
#include "runner/model.h"

/* Checks the range of every number in the options, and sets max_running, max_waiting and ubatch_size. */
pl_status settings_choose_limits(const pl_engine_options *options, pl_engine_info *info, pl_error *error);

/* The memory that an engine takes beside its weights and pages. Each is zero if there is none. */
typedef struct {
    state_sizes model;
    uint64_t drafter_bytes; /* for each running request */
    uint64_t buffer_bytes;  /* for a pass, as far as they are known */
} group_needs;

/* Sets kv_tokens and context_size, given the limits, weight_bytes, kv_bytes_per_token and trained_context. May lower a
 * max_running that was not asked for. PL_ERR_MEMORY if the model and that pool do not fit `free_bytes`.
 * `fixed_positions` says that the model ends at its trained context. */
pl_status settings_choose_memory(const pl_engine_options *options, const group_needs *groups, bool fixed_positions,
                                 uint64_t free_bytes, pl_engine_info *info, pl_error *error);

/* All that an engine takes beside its weights with a pool of `kv_tokens`, once every part of that has been used. */
uint64_t settings_bytes_beside_weights(const group_needs *groups, const pl_engine_info *info, uint32_t kv_tokens);

/* How many blocks of windowed or of recurrent state go with a pool of `kv_tokens`, given the limits in `info`. */
uint32_t settings_count_blocks(const state_sizes *sizes, state_group group, const pl_engine_info *info,
                               uint32_t kv_tokens);
