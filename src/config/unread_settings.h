/* Refuses the settings that a family has not read, where passing over them could change the logits. */
#pragma once

#include "config/reader.h"

/* Every key under the architecture's name must be read, be known to be harmless, or have the value that does nothing.
 */
void refuse_unread_gguf_keys(config_reader *r);

/* A config.json holds much that concerns only training or other programs, so its members are judged by their names. */
void refuse_unread_members(config_reader *r, const json_t *config);

/* For rope_scaling and its like, all of whose members are arithmetic. `rope` may be NULL. */
void refuse_unread_rope_members(config_reader *r, const json_t *rope);
