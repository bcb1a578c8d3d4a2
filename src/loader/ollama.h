/* What Ollama's Gemma 3 files leave out or misstate, and Ollama itself makes up for when it runs them. Private to
 * src/loader. */
#pragma once

#include "loader/spec.h"

/* Whether this is a Gemma 3 file from Ollama's converter. */
bool ollama_wrote_gemma(const gguf_file *gguf);

/* The file of the 1B model states a cap on the logits that the model does not have. */
bool ollama_misstates_logit_cap(const gguf_file *gguf);

/* The files of the 4B, 12B and 27B models lack their linear rope scaling. Gives its factor, and 1 for other files. */
float ollama_implied_rope_factor(const gguf_file *gguf);

/* Ollama keeps the template apart from the weights, and not in Jinja. */
extern const char ollama_gemma_template[];
