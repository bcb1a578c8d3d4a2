/* Markers: the tags and punctuation with which a model sets reasoning and tool calls apart from its answer.
 *
 * A marker is a string literal, joined from plain text and the macros of markup/notation.h. One marker serves three
 * uses: matching a streamed reply, building its grammar, and writing a past call into a prompt. */
#pragma once

#include "base/buf.h"

#define MARKER_WHITESPACE " \t\n\v\f\r"
enum { MARKER_MAX_ID = 64 };

typedef enum {
    MARKER_DIFFERS,
    MARKER_MAY_MATCH, /* the text ends where more of it could make a match, or a longer one */
    MARKER_MATCHES,
} marker_verdict;

/* Moves `*at` past the longest match. `last` says that no more text will come, and the verdict is then never
 * MARKER_MAY_MATCH. A NULL marker never matches. */
marker_verdict marker_take(const char *marker, pl_string text, size_t *at, bool last);

/* Finds the first place that matches, or might once more text comes. If there is none, `*start` is the text's
 * length. */
marker_verdict marker_find(const char *marker, pl_string text, bool last, size_t *start, size_t *end);

/* Returns where the run of whitespace that ends at `end` starts. */
size_t marker_space_before(pl_string text, size_t end);

/* Appends the marker as a template would write it, with `number` for each ID. NULL is nothing. */
void marker_write(buf *out, const char *marker, size_t number);

typedef struct {
    enum { PIECE_END, PIECE_TEXT, PIECE_GAP, PIECE_ID, PIECE_EITHER } kind;
    pl_string text;             /* of a gap, what is written */
    const char *first, *second; /* the two markers of PIECE_EITHER */
    bool is_margin;
} marker_piece;

/* Returns a marker's next piece, and steps past it. */
marker_piece marker_next(const char **marker);
