/* The part of Qwen3 that DFlash heads share. */
#pragma once

#include "config/parts.h"

attention_layer qwen3_read_attention(config_reader *r, attention_defaults defaults);
