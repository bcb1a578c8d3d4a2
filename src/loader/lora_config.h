/* Reads adapter_config.json, in which PEFT says how a LoRA adapter is to be applied. Private to src/loader. */
#pragma once

#include "base/json.h"
#include "loader/lora_pair.h"

/* Refuses, by name, any setting that takes the adapter beyond plain LoRA. */
pl_status lora_config_check(const json_t *config, pl_error *error);

/* Gives each pair its scale, and checks its rank. There is a pair for each of the `changes`, in their order. */
pl_status lora_config_set_scales(const json_t *config, const tensor_table *changes, lora_pair *pairs, pl_error *error);
