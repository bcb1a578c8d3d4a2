/* The panel product with the panel transposed, so that latent attention can read its cached keys again as values. */
#pragma once

#include "kernels/generic/lanes.h"
#include "kernels/generic/panel.h"

/* Transposes a square of LANES x LANES values. Each round swaps one bit of the row's number with that of the lane's. */
INLINE void transpose_square(vf rows[LANES]) {
    const vi lane = lane_numbers();
    UNROLLED for (int round = 0; round < LANE_BITS; round++) {
        const int bit = 1 << round;
        const vi from = lane + (((lane & bit) != 0) & (LANES - bit));
        UNROLLED for (int r = 0; r < LANES; r++) {
            if (r & bit) continue;
            vf low = rows[r], high = rows[r | bit];
            rows[r] = vf_pick_lanes(low, high, from);
            rows[r | bit] = vf_pick_lanes(low, high, from + bit);
        }
    }
}

INLINE void multiply_transposed_panel_of(panel_kind kind, const panel_product *p) {
    _Alignas(64) float scales[PANEL], widened[PANEL * PANEL];
    const panel_source source = {kind, p->panel, .scales = scales};
    for (size_t i = 0; kind != PANEL_F16 && i < PANEL; i += LANES)
        vf_store(scales + i, vf_load_half(((const q8_panel *)p->panel)->scales + i));
    for (size_t row = 0; row < PANEL; row += LANES) {
        UNROLLED for (size_t i = 0; i < LANES; i++) prefetch_upcoming(p, source, row + i);
        for (size_t column = 0; column < p->end; column += LANES) {
            vf square[LANES];
            UNROLLED for (size_t i = 0; i < LANES; i++) square[i] = panel_values(source, row + i, column);
            transpose_square(square);
            UNROLLED for (size_t i = 0; i < LANES; i++) vf_store(widened + (column + i) * PANEL + row, square[i]);
        }
    }
    multiply_widened(p, widened);
}

static void multiply_transposed_panel(const panel_product *p) {
    if (p->kind == PANEL_F16)
        multiply_transposed_panel_of(PANEL_F16, p);
    else
        multiply_transposed_panel_of(PANEL_Q8_KEYS, p);
}
