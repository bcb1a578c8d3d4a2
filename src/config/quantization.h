/* Reads quantization_config, which says how a folder's weights have been quantized already. */
#pragma once

#include "config/reader.h"

/* `config` is config.json or its text_config. Any method but FP8 and MXFP4 is refused by name. */
void read_quantization(config_reader *r, const json_t *config);
