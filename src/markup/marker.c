#include "markup/marker.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

/* The bytes that the macros of markup/notation.h stand for. */
enum { GAP_CODE = 1, SPACE_CODE, LINE_CODE, ID_CODE, EITHER_CODE, OR_CODE, JOIN_CODE, MARGIN_CODE };

static const char ID_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";

/* Returns what follows one branch of an EITHER and the code that ends it. */
static const char *past_branch(const char *marker) {
    while (marker_next(&marker).kind != PIECE_END) continue;
    return marker + 1;
}

marker_piece marker_next(const char **marker) {
    static const char *const written[] = {
        [GAP_CODE] = "", [SPACE_CODE] = " ", [LINE_CODE] = "\n", [MARGIN_CODE] = "\n"};
    const char *start = *marker;
    unsigned char code = (unsigned char)*start;
    if (!code || code == OR_CODE || code == JOIN_CODE) return (marker_piece){.kind = PIECE_END};
    if (code > MARGIN_CODE) {
        while ((unsigned char)**marker > MARGIN_CODE) ++*marker;
        return (marker_piece){.kind = PIECE_TEXT, .text = {start, (size_t)(*marker - start)}};
    }
    ++*marker;
    if (code == ID_CODE) return (marker_piece){.kind = PIECE_ID};
    if (code != EITHER_CODE)
        return (marker_piece){.kind = PIECE_GAP, .text = text_from(written[code]), .is_margin = code == MARGIN_CODE};
    const char *second = past_branch(start + 1);
    *marker = past_branch(second);
    return (marker_piece){.kind = PIECE_EITHER, .first = start + 1, .second = second};
}

/* ---- Matching ---- */

typedef struct {
    pl_string text;
    bool matched, wants_more;
    size_t end; /* of the longest match */
} search;

/* What is left of the markers around an EITHER whose branch is being matched. */
typedef struct remainder {
    const char *marker;
    const struct remainder *outer;
} remainder;

static size_t take_run(search *s, size_t at, const char *members, size_t most) {
    size_t count = 0;
    for (const char *c = s->text.data + at; count < most && at + count < s->text.length; c++, count++)
        if (!*c || !strchr(members, *c)) return count;
    s->wants_more |= count < most;
    return count;
}

static void match(search *s, const char *marker, const remainder *rest, size_t at) {
    for (;;) {
        marker_piece piece = marker_next(&marker);
        if (piece.kind == PIECE_TEXT) {
            size_t seen = MIN(piece.text.length, s->text.length - at);
            if (seen && memcmp(s->text.data + at, piece.text.data, seen) != 0) return;
            s->wants_more |= seen < piece.text.length;
            if (seen < piece.text.length) return;
            at += seen;
        } else if (piece.kind == PIECE_GAP) {
            at += take_run(s, at, MARKER_WHITESPACE, SIZE_MAX);
        } else if (piece.kind == PIECE_ID) {
            size_t length = take_run(s, at, ID_CHARACTERS, MARKER_MAX_ID);
            if (!length) return;
            at += length;
        } else if (piece.kind == PIECE_EITHER) {
            match(s, piece.first, &(remainder){marker, rest}, at);
            match(s, piece.second, &(remainder){marker, rest}, at);
            return;
        } else if (rest) {
            marker = rest->marker;
            rest = rest->outer;
        } else {
            s->matched = true;
            s->end = MAX(s->end, at);
            return;
        }
    }
}

marker_verdict marker_take(const char *marker, pl_string text, size_t *at, bool last) {
    search s = {.text = text};
    if (marker) match(&s, marker, NULL, *at);
    if (s.wants_more && !last) return MARKER_MAY_MATCH;
    if (s.matched) *at = s.end;
    return s.matched ? MARKER_MATCHES : MARKER_DIFFERS;
}

marker_verdict marker_find(const char *marker, pl_string text, bool last, size_t *start, size_t *end) {
    for (*start = 0; *start < text.length; ++*start) {
        *end = *start;
        marker_verdict verdict = marker_take(marker, text, end, last);
        if (verdict != MARKER_DIFFERS) return verdict;
    }
    *end = *start;
    return MARKER_DIFFERS;
}

size_t marker_space_before(pl_string text, size_t end) {
    while (end && text.data[end - 1] && strchr(MARKER_WHITESPACE, text.data[end - 1])) end--;
    return end;
}

/* ---- Writing ---- */

void marker_write(buf *out, const char *marker, size_t number) {
    for (marker_piece piece; marker && (piece = marker_next(&marker)).kind != PIECE_END;) {
        if (piece.kind == PIECE_EITHER)
            marker_write(out, piece.first, number);
        else if (piece.kind == PIECE_ID)
            buf_printf(out, "%zu", number);
        else
            buf_append(out, piece.text.data, piece.text.length);
    }
}
