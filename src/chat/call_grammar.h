/* The grammar of a reply's tool calls, in its format. */
#pragma once

#include "chat/shape.h"
#include "grammar/grammar.h"

/* From the first call's name through the closing marker. The shape must have callable tools. Failure stays in the
 * builder. */
grammar_part call_grammar_from_name(grammar_builder *b, const reply_shape *shape);
