/* Refuses the settings that the readers of a spec do not take, where passing over them could change the logits. Private
 * to src/loader. The caller adds the file's name to an error. */
#pragma once

#include "loader/spec.h"

/* Every key under the architecture's name must be read, be known to be harmless, or have the value that does nothing.
 */
pl_status refuse_unread_gguf_keys(const gguf_file *gguf, const model_spec *spec, pl_error *error);

/* A config.json holds much that concerns only training or other programs, so its members are judged by their names. */
pl_status refuse_unread_members(const json_t *config, const architecture *arch, pl_error *error);

/* For rope_scaling and its like, all of whose members are arithmetic. `rope` may be NULL. */
pl_status refuse_unread_rope_members(const json_t *rope, pl_error *error);
