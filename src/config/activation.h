/* Checks that config.json names the activation that a family computes. */
#pragma once

#include "config/reader.h"

/* `json_name` is NULL for hidden_act. A config.json that leaves it out is accepted. */
void check_activation(config_reader *r, const char *json_name, ffn_kind activation);
