/* Writes one position of a cached panel, in the KV cache's type. */
#pragma once

#include <string.h>

#include "backend/cpu/state.h"

_Static_assert((int)PAGE_TOKENS == (int)PANEL && (int)PANEL == (int)RUN,
               "a page is one panel long, and a q8 block wide");

/* Writes PANEL values of one position to a row of the panel, or to a column. */
static inline void kv_write_slot(const kernels *k, kv_type type, const float *values, uint32_t slot, bool as_column,
                                 void *panel) {
    if (type == KV_F16) {
        uint16_t(*halves)[PANEL] = panel, column[PANEL];
        k->to_half(values, PANEL, as_column ? column : halves[slot]);
        for (size_t i = 0; as_column && i < PANEL; i++) halves[i][slot] = column[i];
        return;
    }
    q8_panel *q8 = panel;
    block_input block;
    k->prepare_input[INPUT_BLOCK](values, PANEL, &block);
    k->to_half(&block.scale, 1, &q8->scales[slot]);
    if (!as_column) memcpy(q8->q[slot], block.q, PANEL);
    for (size_t i = 0; as_column && i < PANEL; i++) q8->q[i][slot] = block.q[i];
}
