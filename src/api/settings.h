/* Turns options and a model's own values into the settings in force. */
#pragma once

#include "loader/source.h"

/* Sets threads, max_running, max_waiting and ubatch_size. */
pl_status settings_choose_limits(const pl_engine_options *options, pl_engine_info *info, pl_error *error);

/* Sets kv_tokens and context_size, given weight_bytes, kv_bytes_per_token and trained_context. PL_ERR_MEMORY if the
 * model and that pool do not fit `free_bytes`. `fixed_positions` says that the model ends at its trained context. */
pl_status settings_choose_memory(const pl_engine_options *options, bool fixed_positions, uint64_t free_bytes,
                                 pl_engine_info *info, pl_error *error);

/* Sets the sampling defaults. */
void settings_choose_sampling(const sampling_defaults *model, pl_engine_info *info);
