#include "tokenizer/splitter.h"

static pl_status run_step(splitter_run *run, size_t index, segment text, pl_error *error);

/* A split sees its text as spans that match or do not, and gathers them into pieces. */
typedef struct {
    splitter_run *run;
    size_t index;
    segment text;
    text_range piece;
    bool last_matched;
} gatherer;

static bool joins_piece(split_behavior behavior, bool last_matched, bool matched) {
    if (behavior == SPLIT_WITH_PREVIOUS) return matched && !last_matched;
    if (behavior == SPLIT_WITH_NEXT) return last_matched && !matched;
    return behavior == SPLIT_CONTIGUOUS && matched == last_matched;
}

static pl_status pass_piece_on(gatherer *g, pl_error *error) {
    if (g->last_matched && g->run->splitter->steps[g->index].behavior == SPLIT_REMOVED) return PL_OK;
    return run_step(g->run, g->index + 1, segment_slice(g->text, g->piece.start, g->piece.end), error);
}

static pl_status add_span(gatherer *g, size_t end, bool is_match, pl_error *error) {
    const split_step *step = &g->run->splitter->steps[g->index];
    bool matched = is_match != step->invert;
    if (!joins_piece(step->behavior, g->last_matched, matched)) {
        TRY(pass_piece_on(g, error));
        g->piece.start = g->piece.end;
    }
    g->piece.end = end;
    g->last_matched = matched;
    return PL_OK;
}

static pl_status split(splitter_run *run, size_t index, segment text, pl_error *error) {
    gatherer g = {.run = run, .index = index, .text = text};
    pattern_search search = {.pattern = &run->splitter->steps[index].pattern, .text = text, .scratch = &run->search};
    for (;;) {
        TRY(pattern_next(&search, error));
        size_t gap_end = search.found ? search.match.start : text.length;
        if (gap_end > g.piece.end) TRY(add_span(&g, gap_end, false, error));
        if (!search.found) return pass_piece_on(&g, error);
        TRY(add_span(&g, search.match.end, true, error));
    }
}

static pl_status rewrite_spaces(splitter_run *run, size_t index, segment text, pl_error *error) {
    const split_step *step = &run->splitter->steps[index];
    bool prefix =
        text.data[0] != ' ' && (step->prefix == PREFIX_ALWAYS || (step->prefix == PREFIX_FIRST && text.at_start));
    buf *out = &run->rewritten[index];
    buf_truncate(out, 0);
    if (step->kind == STEP_MARK_SPACES) {
        if (prefix && !text_starts_with_mark(text.data, text.length)) buf_puts(out, SPACE_MARK);
        text_mark_spaces((pl_string){text.data, text.length}, out);
    } else {
        if (prefix) buf_putc(out, ' ');
        buf_append(out, text.data, text.length);
    }
    if (out->failed) return error_no_memory(error);
    return run_step(run, index + 1, (segment){out->data, out->length, NULL, text.at_start}, error);
}

static pl_status run_step(splitter_run *run, size_t index, segment text, pl_error *error) {
    if (!text.length) return PL_OK;
    if (index == run->splitter->count) return run->on_word(run->user, (pl_string){text.data, text.length}, error);
    if (run->splitter->steps[index].kind == STEP_SPLIT) return split(run, index, text, error);
    return rewrite_spaces(run, index, text, error);
}

pl_status splitter_split(splitter_run *run, segment text, pl_error *error) {
    return run_step(run, 0, text, error);
}

void splitter_free(splitter *s) {
    for (size_t i = 0; i < s->count; i++) pattern_free(&s->steps[i].pattern);
}

void splitter_run_free(splitter_run *run) {
    for (size_t i = 0; i < SPLITTER_MAX_STEPS; i++) buf_free(&run->rewritten[i]);
    pattern_scratch_free(&run->search);
}
