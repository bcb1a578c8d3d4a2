/* Records the whitespace of a constrained reply, and guesses the whitespace that comes next. */
#include "draft/layout.h"

#include "base/mem.h"

enum { PLAIN, BRACE, BRACKET, COMMA, COLON, CLOSER, TAG_START, TAG_END, CONTROL, DIGIT };
_Static_assert(DIGIT + 1 == LAYOUT_CLASSES, "each class needs a row");

enum { USUAL_INDENT = 2, MOST_COUNTED = 100 };

static unsigned class_of(uint32_t symbol) {
    static const uint8_t classes[256] = {['{'] = BRACE,  ['['] = BRACKET, [','] = COMMA,     [':'] = COLON,
                                         ['}'] = CLOSER, [']'] = CLOSER,  ['<'] = TAG_START, ['>'] = TAG_END};
    return symbol >= COUNT_OF(classes) ? CONTROL : symbol >= '0' && symbol <= '9' ? DIGIT : classes[symbol];
}

static bool opens(unsigned kind) {
    return kind == BRACE || kind == BRACKET;
}

/* Beside punctuation, the other side of a gap makes no difference. */
static void classify(const reply_layout *l, uint32_t next, unsigned *before, unsigned *after) {
    *before = class_of(l->last);
    *after = class_of(next);
    if (*after == COMMA || *after == COLON || *after == CLOSER)
        *before = PLAIN;
    else if (opens(*before) || *before == COMMA || *before == COLON)
        *after = PLAIN;
}

static uint32_t level_index(uint32_t depth) {
    return MIN(depth, LAYOUT_DEPTH - 1);
}

static void end_gap(reply_layout *l, uint32_t next) {
    layout_level *level = &l->levels[level_index(l->depth)];
    layout_gap found = l->so_far;
    found.seen = true;
    if (found.breaks) {
        l->indent = found.blanks;
        found.blanks = (int16_t)(found.blanks - level->indent);
    }
    unsigned before, after;
    classify(l, next, &before, &after);
    if (opens(before)) level->first = found;
    if (before == COMMA) level->comma = found;
    if (before != COMMA || !found.breaks) l->between[before][after] = found;
    if (after == CLOSER && l->depth) l->depth--;
    if (next == '"' || next == '\'') l->quote = (char)next;
}

void layout_read(reply_layout *l, uint32_t symbol, bool gap_follows) {
    if (l->in_gap && gap_follows && symbol <= ' ') {
        bool is_blank = symbol == ' ' || symbol == '\t';
        l->so_far.breaks = (uint8_t)MIN(l->so_far.breaks + (symbol == '\n'), MOST_COUNTED);
        l->so_far.blanks = (int16_t)(is_blank ? MIN(l->so_far.blanks + 1, MOST_COUNTED) : 0);
        if (is_blank && l->so_far.breaks) l->uses_tabs = symbol == '\t';
        return;
    }
    if (l->in_gap) end_gap(l, symbol);
    if (gap_follows && opens(class_of(symbol)))
        l->levels[level_index(++l->depth)] = (layout_level){.indent = l->indent};
    l->has_text |= l->last > ' ';
    l->last = symbol;
    l->in_gap = gap_follows;
    l->so_far = (layout_gap){0};
}

/* A reply that starts with its JSON is mostly indented, and JSON in a call is mostly on one line. */
static layout_gap guess_first(const reply_layout *l) {
    if (l->depth > 1) {
        layout_gap outer = l->levels[level_index(l->depth - 1)].first;
        return (layout_gap){false, outer.breaks, outer.blanks};
    }
    return l->has_text ? (layout_gap){0} : (layout_gap){false, 1, USUAL_INDENT};
}

static layout_gap guess_whole(const reply_layout *l, uint32_t next) {
    const layout_level *level = &l->levels[level_index(l->depth)];
    unsigned before, after;
    classify(l, next, &before, &after);
    layout_gap last = l->between[before][after], after_colon = l->between[COLON][PLAIN], blank = {.blanks = 1};
    if (after == CLOSER) return level->first.breaks ? (layout_gap){true, 1, 0} : level->first;
    if (before == COMMA && level->comma.seen) return level->comma;
    if (before == COMMA && level->first.breaks) return level->first;
    if (last.seen) return last;
    if (opens(before)) return guess_first(l);
    if (before == COMMA) return after_colon.seen ? after_colon : blank;
    if (before == COLON) return blank;
    return after == COMMA || after == COLON ? (layout_gap){.seen = true} : (layout_gap){.breaks = 1};
}

bool layout_guess(const reply_layout *l, uint32_t next, layout_gap *rest) {
    *rest = guess_whole(l, next);
    if (rest->breaks) rest->blanks = (int16_t)MAX(rest->blanks + l->levels[level_index(l->depth)].indent, 0);
    if (l->so_far.breaks > rest->breaks || l->so_far.blanks > (l->so_far.breaks == rest->breaks ? rest->blanks : 0))
        return false;
    rest->breaks = (uint8_t)(rest->breaks - l->so_far.breaks);
    rest->blanks = (int16_t)(rest->blanks - l->so_far.blanks);
    return true;
}
