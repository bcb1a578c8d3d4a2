/* The product that attention uses twice: queries times keys, and weights times values. */
#pragma once

#include "kernels/generic/vector.h"

enum {
    PANEL_VECTORS = PANEL / LANES,
    NARROW = MIN(2, PANEL_VECTORS), /* vectors across, for many rows */
    WIDE = MIN(4, PANEL_VECTORS),   /* for one or two, which would otherwise wait on their own sums */
    PANEL_ROWS = PANEL_SUMS / NARROW,
};

INLINE void prefetch_upcoming(const panel_product *p, size_t k, size_t row_bytes) {
    __builtin_prefetch((const char *)p->upcoming[k % PANEL_PREFETCHES] + k / PANEL_PREFETCHES * row_bytes);
}

/* `rows` rows from `row`, by `width` vectors from `column`, of a panel of halves or of floats. */
INLINE void panel_tile(const panel_product *p, const void *panel, bool halves, size_t row, const int rows, int column,
                       const int width) {
    const float *a = p->a + row * p->a_stride;
    float *out = p->out + row * p->out_stride + column;
    const size_t a_stride = p->a_stride, out_stride = p->out_stride;
    vf sums[PANEL_ROWS][WIDE];
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < width; v++) sums[r][v] =
            p->fresh ? (vf){0} : vf_load(out + r * out_stride + v * LANES);
    }
    for (size_t k = p->first, end = p->end; k < end; k++) {
        vf b[WIDE];
        size_t at = k * PANEL + column;
        if (halves) prefetch_upcoming(p, k, 2 * PANEL);
        UNROLLED for (int v = 0; v < width; v++, at += LANES) b[v] =
            halves ? vf_load_half((const uint16_t *)panel + at) : vf_load((const float *)panel + at);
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
INLINE size_t panel_tiles(const panel_product *p, const void *panel, bool halves, size_t row, const int rows) {
    const int width = rows <= 2 ? WIDE : NARROW;
    for (; p->rows - row >= (size_t)rows; row += rows)
        for (int column = 0; column < PANEL; column += width * LANES)
            panel_tile(p, panel, halves, row, rows, column, width);
    return row;
}

INLINE void panel_rows(const panel_product *p, const void *panel, bool halves) {
    size_t row = panel_tiles(p, panel, halves, 0, PANEL_ROWS);
    row = panel_tiles(p, panel, halves, row, 4);
    row = panel_tiles(p, panel, halves, row, 3);
    row = panel_tiles(p, panel, halves, row, 2);
    panel_tiles(p, panel, halves, row, 1);
}

/* Every stored value is exact as a float, so widening first changes no result. */
INLINE void widen_panel(const panel_product *p, panel_kind kind, float *out) {
    const q8_panel *q8 = p->panel;
    float scales[PANEL];
    if (kind != PANEL_F16)
        for (int i = 0; i < PANEL; i += LANES) vf_store(scales + i, vf_load_half(q8->scales + i));
    for (size_t k = p->first; k < p->end; k++) {
        prefetch_upcoming(p, k, kind == PANEL_F16 ? 2 * PANEL : PANEL + 2);
        UNROLLED for (size_t j = 0; j < PANEL; j += LANES) {
            vf values = kind == PANEL_F16 ? vf_load_half((const uint16_t *)p->panel + k * PANEL + j)
                                          : vf_from_int(vi_load_i8(&q8->q[k][j])) *
                                                (kind == PANEL_Q8_KEYS ? vf_load(scales + j) : vf_splat(scales[k]));
            vf_store(out + k * PANEL + j, values);
        }
    }
}

static void multiply_panel(const panel_product *p) {
    if (p->kind == PANEL_F16 && p->rows < 2 * PANEL_ROWS) {
        panel_rows(p, p->panel, true);
        return;
    }
    _Alignas(64) float widened[PANEL * PANEL];
    if (p->kind == PANEL_F16) widen_panel(p, PANEL_F16, widened);
    if (p->kind == PANEL_Q8_KEYS) widen_panel(p, PANEL_Q8_KEYS, widened);
    if (p->kind == PANEL_Q8_VALUES) widen_panel(p, PANEL_Q8_VALUES, widened);
    panel_rows(p, widened, false);
}
