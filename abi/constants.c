/* Programs have these values compiled in, and the description of the library's types does not hold them. */
#include "paceline/drafter.h"

#define RELEASED(name, value) _Static_assert((name) - (value) == 0, #name " has changed")

RELEASED(PL_TOKENIZE_ADD_SPECIAL, 1);
RELEASED(PL_TOKENIZE_PARSE_SPECIAL, 2);
RELEASED(PL_MODEL_DEFAULT, -1);
RELEASED(PL_NO_LIMIT, 4294967295U);
RELEASED(PL_DRAFT_MAX_DEPTH, 32);
RELEASED(PL_DRAFT_SOURCES, 4);
RELEASED(PL_DRAFT_CANDIDATES, 8);
RELEASED(PL_CHECKPOINT_TOKENS, 32);
