#pragma once

#include "tokenizer/tokenizer.h"

/* Fails unless `text`, with « and » around each range, is `wanted`. */
void assert_marked(const char *text, size_t length, const text_range *ranges, size_t count, const char *wanted);
