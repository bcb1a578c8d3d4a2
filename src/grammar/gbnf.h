/* Grammars in GBNF, llama.cpp's notation (docs/grammars.md). */
#pragma once

#include "grammar/grammar.h"

/* The texts of the rule named root. A fault in `source` is PL_ERR_INVALID, and names its line and its cause. */
grammar_part grammar_gbnf(grammar_builder *b, pl_string source);
