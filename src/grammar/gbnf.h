/* Compiles a grammar that is written in GBNF, llama.cpp's notation (docs/grammars.md). */
#pragma once

#include "grammar/grammar.h"

/* Returns the part for the rule named root. A mistake in `source` is PL_ERR_INVALID, with its line and its cause. */
grammar_part grammar_gbnf(grammar_builder *b, pl_string source);
