/* Presents a stored tensor, or a part of it, in the order and type that the model wants. Private to src/loader. */
#pragma once

#include "format/stored_tensor.h"
#include "loader/names.h"

/* A "line" is what belongs to one output: a row of a matrix, or an element of a vector. */
typedef struct {
    weight_tensor tensor;

    /* What was asked for. */
    tensor_spec spec;
    uint32_t block;
    bool is_bias;
    fused_place place_in_gguf;
    uint32_t inputs; /* 0 for a vector */

    /* How it is stored. */
    const stored_tensor *stored;
    uint32_t first_line;       /* where it starts in a fused tensor */
    uint32_t interleaved_head; /* the head size, if the file interleaves each head's halves; otherwise 0 */
    bool transposed;
    bool is_hosted;                   /* `stored` is the spec's host */
    uint32_t expert_lines;            /* of one expert; 0 without experts */
    uint32_t expert_stride;           /* the stored lines from one expert's first to the next one's */
    bool alternates;                  /* an expert's lines are every other stored line */
    const stored_tensor **experts;    /* owned: each expert's tensor, if they are apart. `stored` is the first */
    const stored_tensor *second_half; /* has the second half of each line, if that is apart */
    head_grouping grouped_lines, grouped_inputs;
    value_change change;  /* of a vector */
    stored_tensor absent; /* what `stored` points to for a constant, which no file holds */
    stored_tensor scaled; /* what it points to for NVFP4 weights that have a tensor of scales */
} tensor_view;

/* Fills `tensor` once the other fields are set. The view must not move afterwards. */
void view_present(tensor_view *view, const quant_traits *held);

/* The same for a vector whose values are all spec.folder_constant. */
void view_present_constant(tensor_view *view);

static inline bool view_transposes_host(const tensor_view *view) {
    return view->is_hosted && view->spec.host.transposed;
}

size_t view_line_bytes(const tensor_view *view);
pl_status view_read_lines(const tensor_view *view, uint32_t first, uint32_t count, void *out, pl_error *error);

/* Where GGUF's Llama layout keeps a line. */
static inline uint32_t interleaved_line(uint32_t line, uint32_t head) {
    uint32_t within = line % head;
    return line - within + (2 * within < head ? 2 * within : 2 * within - head + 1);
}
