/* Gemma 4's chat template, for Ollama's files, which have none because Ollama writes the prompt in its own code. */
#pragma once

/* When asked not to think, the 26B and 31B models are given an empty thought. E2B and E4B are given nothing. */
extern const char gemma4_template[], gemma4_template_with_empty_thought[];
