/* Learns where a reply puts whitespace between the tokens of JSON or between tags, and says what it will likely put
 * next. A *gap* is a place where the grammar allows whitespace. Pure; start from {0}. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LAYOUT_DEPTH = 16, LAYOUT_CLASSES = 10 };

typedef struct {
    bool seen; /* in this reply; otherwise it is only a guess */
    uint8_t breaks;
    int16_t blanks; /* after the last break. Once stored, those count from the indentation of the open bracket */
} layout_gap;

typedef struct {
    int16_t indent;          /* of the line with the opening bracket */
    layout_gap first, comma; /* after that bracket, and after the last comma */
} layout_level;

typedef struct {
    uint32_t last; /* the last symbol that was not in a gap */
    bool in_gap, has_text, uses_tabs;
    layout_gap so_far;
    int16_t indent; /* of the current line */
    char quote;     /* that last opened a string, or 0 */
    uint32_t depth;
    layout_level levels[LAYOUT_DEPTH];                  /* by depth; the deepest share the last */
    layout_gap between[LAYOUT_CLASSES][LAYOUT_CLASSES]; /* the last gap between two classes of symbol */
} reply_layout;

/* Takes in the reply's next byte or control token, and whether the grammar allows whitespace after it. */
void layout_read(reply_layout *l, uint32_t symbol, bool gap_follows);

/* What is left of the current gap if `next` ends it. False if the gap so far does not fit that. */
bool layout_guess(const reply_layout *l, uint32_t next, layout_gap *rest);
