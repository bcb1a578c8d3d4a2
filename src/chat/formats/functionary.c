/* Functionary 3.1: the arguments as JSON between tags that name the function. */
#include "chat/formats/pieces.h"

const reply_format format_functionary = {
    .name = "functionary",
    .calls = {.open = "<function=", .named = ">" GAP, .tail = GAP "</function>", .next = MAYBE(MARGIN) "<function="},
};
