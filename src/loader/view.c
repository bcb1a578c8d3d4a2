#include "loader/view.h"

#include <string.h>

#include "base/exact_math.h"
#include "base/mem.h"
#include "format/tensor_read.h"

enum {
    PIECE_BYTES = 64 << 10,           /* stays in the cache between reading and encoding */
    TRANSPOSED_PIECE_BYTES = 2 << 20, /* each piece costs a read for every input */
    CONVERT_VALUES = 2048,
    STRIP_VALUES = 16,
};

static size_t line_values(const tensor_view *view) {
    return MAX(view->inputs, 1);
}

size_t view_line_bytes(const tensor_view *view) {
    return quant_row_bytes(view->tensor.traits, line_values(view));
}

static size_t stored_line_bytes(const tensor_view *view) {
    return quant_row_bytes(view->stored->traits, line_values(view));
}

static pl_status read_stored(const tensor_view *view, uint64_t offset, void *out, size_t bytes, pl_error *error) {
    return stored_tensor_read(view->stored, offset, out, bytes, error);
}

/* `in` has `inputs` runs of `lines` values that lie `step` apart. Narrow strips keep both sides in the cache. */
static inline void transpose(const char *in, char *out, size_t inputs, size_t lines, size_t step, size_t width) {
    for (size_t strip = 0; strip < inputs; strip += STRIP_VALUES)
        for (size_t line = 0; line < lines; line++)
            for (size_t input = strip; input < MIN(strip + STRIP_VALUES, inputs); input++)
                memcpy(out + (line * inputs + input) * width, in + (input * lines + line) * step * width, width);
}

/* The lines lie in one matrix of a stack, and `first` counts those of the matrices before it too. `piece` has room for
 * three times `count`. */
static pl_status fetch_columns(const tensor_view *view, uint64_t first, uint32_t count, char *piece, pl_error *error) {
    size_t width = view->stored->traits->block_bytes, inputs = view->inputs, step = view->alternates ? 2 : 1;
    uint64_t columns = view->stored->shape[view->stored->dims - 1];
    uint64_t start = first / columns * inputs * columns + first % columns;
    char *runs = piece + inputs * count * width;
    for (size_t input = 0; input < inputs; input++)
        TRY(read_stored(view, (start + input * columns) * width, runs + input * count * step * width,
                        ((count - 1) * step + 1) * width, error));
    if (width == sizeof(float))
        transpose(runs, piece, inputs, count, step, sizeof(float));
    else
        transpose(runs, piece, inputs, count, step, sizeof(uint16_t));
    return PL_OK;
}

/* Every other stored line from `first` on. `piece` has room for twice `count`. */
static pl_status fetch_alternate(const tensor_view *view, uint64_t first, uint32_t count, char *piece,
                                 pl_error *error) {
    size_t bytes = stored_line_bytes(view);
    TRY(read_stored(view, first * bytes, piece, (2 * count - 1) * bytes, error));
    for (size_t line = 1; line < count; line++) memcpy(piece + line * bytes, piece + 2 * line * bytes, bytes);
    return PL_OK;
}

static uint32_t stored_head(head_grouping grouping, uint32_t head) {
    return head % grouping.groups * grouping.per_group + head / grouping.groups;
}

/* Where a line is stored, and how many from it on lie together. */
typedef struct {
    const stored_tensor *stored;
    uint64_t line;
    uint32_t count;
} line_run;

static line_run locate_in_groups(const tensor_view *view, uint32_t line) {
    const tensor_host *host = &view->spec.host;
    uint32_t first = host->first;
    const uint32_t *share = host->shares;
    for (; line >= *share * host->groups; first += *share++) line -= *share * host->groups;
    return (line_run){view->stored, line / *share * (host->outputs / host->groups) + first + line % *share,
                      *share - line % *share};
}

static line_run locate(const tensor_view *view, uint32_t line) {
    if (view->is_hosted && view->spec.host.groups) return locate_in_groups(view, line);
    if (view->expert_lines) {
        uint32_t expert = line / view->expert_lines, within = line % view->expert_lines;
        return (line_run){view->experts ? view->experts[expert] : view->stored,
                          (uint64_t)expert * view->expert_stride + view->first_line +
                              (view->alternates ? 2 * within : within),
                          view->expert_lines - within};
    }
    head_grouping heads = view->grouped_lines;
    if (!heads.size) return (line_run){view->stored, view->first_line + line, UINT32_MAX};
    if (line < heads.first) return (line_run){view->stored, line, heads.first - line};
    uint32_t head = (line - heads.first) / heads.size, within = (line - heads.first) % heads.size;
    return (line_run){view->stored, heads.first + stored_head(heads, head) * heads.size + within, heads.size - within};
}

static pl_status fetch_runs(const tensor_view *view, uint32_t first, uint32_t count, char *piece, pl_error *error) {
    size_t bytes = stored_line_bytes(view);
    for (uint32_t done = 0; done < count;) {
        line_run run = locate(view, first + done);
        run.count = MIN(run.count, count - done);
        TRY(stored_tensor_read(run.stored, run.line * bytes, piece + done * bytes, run.count * bytes, error));
        done += run.count;
    }
    return PL_OK;
}

/* `piece` has room for twice `count`. */
static pl_status fetch_grouped_inputs(const tensor_view *view, uint32_t first, uint32_t count, char *piece,
                                      pl_error *error) {
    head_grouping grouping = view->grouped_inputs;
    uint32_t heads = grouping.groups * grouping.per_group;
    size_t bytes = stored_line_bytes(view), head_bytes = bytes / heads;
    char *lines = piece + count * bytes;
    TRY(fetch_runs(view, first, count, lines, error));
    for (size_t at = 0; at < count * bytes; at += bytes)
        for (uint32_t head = 0; head < heads; head++)
            memcpy(piece + at + head * head_bytes, lines + at + stored_head(grouping, head) * head_bytes, head_bytes);
    return PL_OK;
}

/* `piece` has room for twice `count`. */
static pl_status fetch_halves(const tensor_view *view, uint32_t first, uint32_t count, char *piece, pl_error *error) {
    size_t bytes = stored_line_bytes(view) / 2;
    char *halves = piece + 2 * bytes * count;
    for (size_t half = 0; half < 2; half++) {
        TRY(stored_tensor_read(half ? view->second_half : view->stored, first * bytes, halves, count * bytes, error));
        for (size_t line = 0; line < count; line++)
            memcpy(piece + (2 * line + half) * bytes, halves + line * bytes, bytes);
    }
    return PL_OK;
}

static pl_status fetch(const tensor_view *view, uint32_t first, uint32_t count, char *piece, pl_error *error) {
    if (view->second_half) return fetch_halves(view, first, count, piece, error);
    if (view->transposed) return fetch_columns(view, locate(view, first).line, count, piece, error);
    if (view->alternates) return fetch_alternate(view, locate(view, first).line, count, piece, error);
    if (view->interleaved_head)
        return fetch_alternate(view, view->first_line + interleaved_line(first, view->interleaved_head), count, piece,
                               error);
    if (view->grouped_inputs.size) return fetch_grouped_inputs(view, first, count, piece, error);
    return fetch_runs(view, first, count, piece, error);
}

static pl_status cannot_encode(const tensor_view *view, const float *values, size_t count, pl_error *error) {
    const stored_tensor *stored = view->stored;
    if (!quant_can_encode(quant_traits_of(QUANT_F32), values, count))
        return error_set(error, PL_ERR_FORMAT, "%s is corrupt: tensor %s holds a value that is not finite",
                         stored->file->path, stored->name);
    return error_set(error, PL_ERR_UNSUPPORTED, "%s: tensor %s holds a value too large for %s; use --quant f32",
                     stored->file->path, stored->name, view->tensor.traits->name);
}

static pl_status convert(const tensor_view *view, const char *in, char *out, size_t count, pl_error *error) {
    const quant_traits *from = view->stored->traits, *to = view->tensor.traits;
    if (from == to && view->inputs) {
        memcpy(out, in, quant_row_bytes(to, count));
        return PL_OK;
    }
    float values[CONVERT_VALUES];
    for (size_t done = 0; done < count; done += CONVERT_VALUES) {
        size_t run = MIN(count - done, CONVERT_VALUES);
        from->decode(in + quant_row_bytes(from, done), values, run);
        for (size_t i = 0; view->change && i < run; i++)
            values[i] = view->change == VALUES_PLUS_ONE ? values[i] + 1 : (float)-exact_exp(values[i]);
        if (!quant_can_encode(to, values, run)) return cannot_encode(view, values, run, error);
        to->encode(values, out + quant_row_bytes(to, done), run);
    }
    return PL_OK;
}

static pl_status read_lines(const tensor_view *view, uint32_t first, uint32_t count, void *out, pl_error *error) {
    bool reordered = view->transposed || view->alternates || view->interleaved_head || view->grouped_inputs.size ||
                     view->second_half;
    if (!reordered && view->inputs && view->stored->traits == view->tensor.traits)
        return fetch(view, first, count, out, error);

    /* A piece stays within one expert, or within one half of a head. */
    size_t bytes = stored_line_bytes(view), part = view->expert_lines ? view->expert_lines : view->interleaved_head / 2;
    size_t most = MIN(count, ceil_div(view->transposed ? TRANSPOSED_PIECE_BYTES : PIECE_BYTES, bytes));
    char *piece = mem_alloc(most, reordered ? 3 * bytes : bytes);
    if (!piece) return error_no_memory(error);
    pl_status status = PL_OK;
    for (uint32_t done = 0, lines; status == PL_OK && done < count; done += lines) {
        lines = (uint32_t)MIN(count - done, most);
        if (part) lines = (uint32_t)MIN(lines, part - (first + done) % part);
        status = fetch(view, first + done, lines, piece, error);
        if (status == PL_OK)
            status = convert(view, piece, (char *)out + done * view_line_bytes(view), lines * line_values(view), error);
    }
    mem_free(piece);
    return status;
}

/* Reads each group's share as floats, since it may be quantized, and encodes its columns. `floats` has room for a share
 * and a column. */
static pl_status read_host_columns(const tensor_view *view, uint32_t first, uint32_t count, float *floats, char *out,
                                   pl_error *error) {
    uint32_t rows = view->inputs, columns = view->spec.outputs / view->spec.experts;
    tensor_view as_stored = *view;
    as_stored.inputs = columns;
    as_stored.tensor.traits = quant_traits_of(QUANT_F32);
    float *column = floats + (size_t)rows * columns;
    for (uint32_t line = first; line < first + count; line++, out += view_line_bytes(view)) {
        if (line == first || line % columns == 0)
            TRY(read_lines(&as_stored, line / columns * rows, rows, floats, error));
        for (size_t row = 0; row < rows; row++) column[row] = floats[row * columns + line % columns];
        if (!quant_can_encode(view->tensor.traits, column, rows)) return cannot_encode(view, column, rows, error);
        view->tensor.traits->encode(column, out, rows);
    }
    return PL_OK;
}

pl_status view_read_lines(const tensor_view *view, uint32_t first, uint32_t count, void *out, pl_error *error) {
    if (view->stored == &view->absent) {
        for (uint32_t i = 0; i < count; i++) ((float *)out)[i] = view->spec.folder_constant;
        return PL_OK;
    }
    if (!view_transposes_host(view)) return read_lines(view, first, count, out, error);
    float *floats = mem_alloc((size_t)view->inputs * (view->spec.outputs / view->spec.experts + 1), sizeof *floats);
    pl_status status = floats ? read_host_columns(view, first, count, floats, out, error) : error_no_memory(error);
    mem_free(floats);
    return status;
}

static pl_status read_rows(const weight_tensor *self, uint32_t first, uint32_t count, void *out, pl_error *error) {
    const tensor_view *view = self->context;
    if (first > self->rows || count > self->rows - first)
        return error_set(error, PL_ERR_INVALID, "tensor %s has no such rows", view->stored->name);
    return view_read_lines(view, first, view->inputs ? count : count * self->cols, out, error);
}

static void advise_rows(const weight_tensor *self, uint32_t first, uint32_t count, file_advice advice) {
    const tensor_view *view = self->context;
    uint64_t bytes = stored_line_bytes(view), step = view->alternates ? 2 : 1;
    for (uint32_t done = 0; done < count;) {
        line_run run = locate(view, first + done);
        run.count = MIN(run.count, count - done);
        stored_tensor_advise(run.stored, run.line * bytes, run.count * step * bytes, advice);
        done += run.count;
    }
}

static file_place locate_expert(const weight_tensor *self, uint32_t first) {
    const tensor_view *view = self->context;
    line_run run = locate(view, first);
    if (view->alternates || run.stored->encoding != ENCODING_PLAIN) return (file_place){0};
    return (file_place){run.stored->file, run.stored->offset + run.line * stored_line_bytes(view)};
}

static bool is_copied(const tensor_view *view, const quant_traits *held) {
    return view->inputs && view->stored->traits == held && view->stored->encoding != ENCODING_FP8 &&
           !view->transposed && !view_transposes_host(view) && !view->second_half;
}

void view_present(tensor_view *view, const quant_traits *held) {
    view->tensor = (weight_tensor){
        .traits = held,
        .rows = view->inputs ? view->spec.outputs : 1,
        .cols = view->inputs ? view->inputs : view->spec.outputs,
        .read = read_rows,
        .context = view,
        .advise = is_copied(view, held) ? advise_rows : NULL,
        .locate = is_copied(view, held) && view->expert_lines ? locate_expert : NULL,
    };
    if (view->transposed && view->expert_lines)
        view->tensor.rows_per_read = (uint32_t)(TRANSPOSED_PIECE_BYTES / stored_line_bytes(view));
}

void view_present_constant(tensor_view *view) {
    view->absent = (stored_tensor){.name = (char *)view->spec.role, .traits = quant_traits_of(QUANT_F32)};
    view->stored = &view->absent;
    view_present(view, view->absent.traits);
}
