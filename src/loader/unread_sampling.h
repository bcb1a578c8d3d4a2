/* Answers for the generation settings that a model states and Paceline does not take as defaults. Most are refused.
 * Those that published models carry as advice get a notice. Private to src/loader. The caller adds the file's name to
 * an error. */
#pragma once

#include "loader/info.h"

/* `json` is generation_config.json. */
pl_status check_unread_generation_members(const info_reader *r, const json_t *json);

/* Call it after the repetition penalty is read. */
void note_unread_sampling_keys(const info_reader *r, const gguf_file *gguf);
