/* Divides the memory between an engine's weights and its pool. Where the weights do not fit, it leaves experts in their
 * file, or else refuses the model and says what would fit. */
#pragma once

#include "api/settings.h"
#include "runner/footprint.h"

typedef struct {
    group_needs groups; /* without buffer_bytes */
    bool fixed_positions;
    uint64_t free_bytes;

    model_footprint model; /* zero on a device, whose buffers are not counted and whose experts cannot be streamed */
    uint32_t runners;      /* the model and its draft models and heads, each of which has such buffers */

    /* For the advice in a refusal. */
    uint64_t own_weight_bytes, head_parameters; /* without the drafters'; of the output head */
    bool is_folder;
    bool can_shed; /* the caller can do without a drafter, so a tight fit fails rather than be made to work */
} memory_needs;

/* As settings_choose_memory, within options->memory_mb. If experts are to be streamed, it also sets streamed_bytes and
 * `experts`, changes the defaults of max_running and ubatch_size, and sends a notice. */
pl_status memory_plan(const pl_engine_options *options, const memory_needs *needs, pl_engine_info *info,
                      expert_budget *experts, pl_error *error);

/* How many rows of a pass can have logits, apart from proposals. */
uint32_t memory_logit_rows(const pl_engine_info *info);
