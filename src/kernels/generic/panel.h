/* The 32 x 32 panel product, which attention uses twice: for queries times keys, and for weights times values. */
#pragma once

#include "kernels/generic/vector.h"

enum {
    PANEL_VECTORS = PANEL / LANES,
    NARROW = MIN(2, PANEL_VECTORS), /* vectors of outputs at a time, when there are many rows */
    WIDE = MIN(4, PANEL_VECTORS),   /* the same for one or two rows, which need more sums to hide their latency */
    PANEL_ROWS = PANEL_SUMS / NARROW,
};

/* A panel as it is stored, or a copy of it in floats. */
typedef struct {
    panel_kind kind;
    const void *stored;
    const float *scales; /* of a q8 panel */
    bool is_widened;
    const float *widened;
} panel_source;

INLINE vf panel_values(panel_source source, size_t k, size_t column) {
    if (source.is_widened) return vf_load(source.widened + k * PANEL + column);
    if (source.kind == PANEL_F16) return vf_load_half((const uint16_t *)source.stored + k * PANEL + column);
    vf scale = source.kind == PANEL_Q8_KEYS ? vf_load(source.scales + column) : vf_splat(source.scales[k]);
    return vf_from_int(vi_load_i8(&((const q8_panel *)source.stored)->q[k][column])) * scale;
}

INLINE void prefetch_upcoming(const panel_product *p, panel_source source, size_t k) {
    size_t row_bytes = source.kind == PANEL_F16 ? 2 * PANEL : sizeof(q8_panel) / PANEL;
    if (!source.is_widened)
        __builtin_prefetch((const char *)p->upcoming[k % PANEL_PREFETCHES] + k / PANEL_PREFETCHES * row_bytes);
}

/* Computes one tile of the output: `rows` rows from `row`, by `width` vectors from `column`. */
INLINE void panel_tile(const panel_product *p, panel_source source, size_t row, const int rows, size_t column,
                       const int width) {
    const size_t a_stride = p->a_stride, out_stride = p->out_stride;
    const float *a = p->a + row * a_stride;
    float *out = p->out + row * out_stride + column;
    vf sums[PANEL_ROWS][WIDE];
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < width; v++) sums[r][v] =
            p->fresh ? (vf){0} : vf_load(out + r * out_stride + v * LANES);
    }
    for (size_t k = p->first, end = p->end; k < end; k++) {
        vf b[WIDE];
        prefetch_upcoming(p, source, k);
        UNROLLED for (int v = 0; v < width; v++) b[v] = panel_values(source, k, column + v * LANES);
        UNROLLED for (int r = 0; r < rows; r++) {
            vf factor = vf_splat(a[r * a_stride + k]);
            UNROLLED for (int v = 0; v < width; v++) sums[r][v] = vf_fma(factor, b[v], sums[r][v]);
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < width; v++) vf_store(out + r * out_stride + v * LANES, sums[r][v]);
    }
}

/* Does as many tiles of this height as fit after `row`, and returns the next row. */
INLINE size_t panel_tiles(const panel_product *p, panel_source source, size_t row, const int rows) {
    const int width = rows <= 2 ? WIDE : NARROW;
    for (; p->rows - row >= (size_t)rows; row += rows)
        for (size_t column = 0; column < PANEL; column += width * LANES)
            panel_tile(p, source, row, rows, column, width);
    return row;
}

INLINE void panel_rows(const panel_product *p, panel_source source) {
    size_t row = panel_tiles(p, source, 0, PANEL_ROWS);
    row = panel_tiles(p, source, row, 4);
    row = panel_tiles(p, source, row, 3);
    row = panel_tiles(p, source, row, 2);
    panel_tiles(p, source, row, 1);
}

static void multiply_widened(const panel_product *p, const float *widened) {
    panel_rows(p, (panel_source){.is_widened = true, .widened = widened});
}

/* For many rows it pays to convert the panel once. Every stored value is exact as a float, so no result changes. */
INLINE void multiply_panel_of(panel_kind kind, const panel_product *p) {
    _Alignas(64) float scales[PANEL], widened[PANEL * PANEL];
    const panel_source source = {kind, p->panel, .scales = scales};
    for (size_t i = 0; kind != PANEL_F16 && i < PANEL; i += LANES)
        vf_store(scales + i, vf_load_half(((const q8_panel *)p->panel)->scales + i));
    if (p->rows < 2 * PANEL_ROWS) {
        panel_rows(p, source);
        return;
    }
    for (size_t k = p->first, end = p->end; k < end; k++) {
        prefetch_upcoming(p, source, k);
        UNROLLED for (size_t j = 0; j < PANEL; j += LANES)
            vf_store(widened + k * PANEL + j, panel_values(source, k, j));
    }
    multiply_widened(p, widened);
}

static void multiply_panel(const panel_product *p) {
    if (p->kind == PANEL_F16) multiply_panel_of(PANEL_F16, p);
    if (p->kind == PANEL_Q8_KEYS) multiply_panel_of(PANEL_Q8_KEYS, p);
    if (p->kind == PANEL_Q8_VALUES) multiply_panel_of(PANEL_Q8_VALUES, p);
}
