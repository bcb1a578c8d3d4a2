/* Builds the grammar for a reply's tool calls, in the model's reply format. */
#pragma once

#include "chat/shape.h"
#include "grammar/grammar.h"

/* Covers everything from the first call's name to the closing marker. The shape must have callable tools. A failure is
 * recorded in the builder. */
grammar_part call_grammar_from_name(grammar_builder *b, const reply_shape *shape);
