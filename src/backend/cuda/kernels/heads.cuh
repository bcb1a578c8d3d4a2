/* A warp normalises and rotates one head, and writes keys and values to their page. */
#pragma once

#include "backend/cuda/kernels/common.cuh"

enum { SLAB_PANELS = SLAB / PANEL };

/* What a lane needs for one dimension, fetched ahead of any use. */
struct dimension {
    float value, weight, partner, partner_weight, cosine, sine;
};

DEVICE uint32_t partner_of(uint32_t dim, uint32_t pairs) {
    return dim < pairs ? dim + pairs : dim - pairs;
}

DEVICE dimension load_weights(const attention_args &a, const float *weights, uint32_t pairs, uint32_t dim) {
    dimension d = {0, 1, 0, 1, 1, 0};
    if (dim < a.head_dim && weights) d.weight = weights[dim];
    if (dim < 2 * pairs && weights) d.partner_weight = weights[partner_of(dim, pairs)];
    return d;
}

DEVICE void load_values(const attention_args &a, const float *head, const float *cos_sin, uint32_t pairs, uint32_t dim,
                        dimension &d) {
    uint32_t partner = partner_of(dim, pairs);
    if (dim < a.head_dim) d.value = head[dim];
    if (dim >= 2 * pairs) return;
    d.partner = head[partner];
    d.cosine = cos_sin[least(dim, partner)];
    d.sine = cos_sin[pairs + least(dim, partner)];
}

/* Calls use(panel, value) with the lane's dimension of each panel. `norm` is NULL for values, which stay as they are.
 * It awaits the earlier kernels, as late as it can. */
template <typename F>
DEVICE void finish_head(const attention_args &a, const float *head, const device_norm *norm, uint32_t row, F use) {
    uint32_t lane = my_lane();
    const float *weights = norm ? norm->weight : NULL,
                *cos_sin = norm && a.rotary_table.values ? row_of(a.rotary_table, row) : NULL;
    uint32_t pairs = cos_sin ? a.rotary_table.cols / 2 : 0;
    float gain = 1;
    NOT_UNROLLED
    for (uint32_t first = 0; first < a.panels; first += SLAB_PANELS) {
        dimension dims[SLAB_PANELS];
        UNROLL_FULLY
        for (int i = 0; i < SLAB_PANELS; i++) dims[i] = load_weights(a, weights, pairs, (first + i) * PANEL + lane);
        await_earlier_kernels();
        UNROLL_FULLY
        for (int i = 0; i < SLAB_PANELS; i++) load_values(a, head, cos_sin, pairs, (first + i) * PANEL + lane, dims[i]);
        if (weights && !first) {
            float sum = 0;
            UNROLL_FULLY
            for (int i = 0; i < SLAB_PANELS; i++) sum = fmaf(dims[i].value, dims[i].value, sum);
            NOT_UNROLLED
            for (uint32_t dim = SLAB + lane; dim < a.head_dim; dim += WARP) sum = fmaf(head[dim], head[dim], sum);
            gain = fast_inverse_root(fast_divide(lanes_sum(sum), (float)a.head_dim) + norm->epsilon);
        }
        UNROLL_FULLY
        for (int i = 0; i < SLAB_PANELS; i++) {
            const dimension &d = dims[i];
            float rotated = d.partner * gain * d.partner_weight * d.sine;
            bool leads = (first + i) * PANEL + lane < a.rotary_table.cols / 2;
            if (first + i < a.panels)
                use(first + i, fmaf(d.value * gain * d.weight, d.cosine, leads ? -rotated : rotated));
        }
    }
}

template <bool Q8> DEVICE constexpr uint32_t panel_bytes() {
    return Q8 ? Q8_PANEL_BYTES : HALF_PANEL_BYTES;
}

template <bool Q8> DEVICE uint8_t *head_panels(const attention_args &a, uint32_t page, uint32_t head) {
    return a.layer + page * a.page_bytes + head * 2 * a.panels * panel_bytes<Q8>();
}

/* Only finite values are stored, so that a page's stale positions add nothing when their weight is zero. */
template <bool Q8>
DEVICE void store_head(const attention_args &a, uint32_t row, uint32_t head, bool is_value, uint32_t page,
                       uint32_t slot) {
    uint32_t lane = my_lane(), place = is_value ? lane * PANEL + slot : slot * PANEL + lane;
    uint8_t *panels = head_panels<Q8>(a, page, head) + (is_value ? a.panels * panel_bytes<Q8>() : 0);
    const float *values = row_of(is_value ? a.v : a.k, row) + head * a.head_dim;
    finish_head(a, values, is_value ? NULL : &a.key_norm, row, [&](uint32_t index, float value) {
        uint8_t *panel = panels + index * panel_bytes<Q8>();
        value = fmaxf(fminf(value, 65000), -65000);
        if (Q8) {
            float largest = lanes_max(fabsf(value));
            panel[place] = (uint8_t)(128 + (int)rintf(largest > 1e-30f ? fast_divide(value * 127, largest) : 0));
            if (!lane) ((uint16_t *)(panel + PANEL * PANEL))[slot] = (uint16_t)halves_of(largest * (1.0f / 127), 0);
        } else {
            ((uint16_t *)panel)[place] = (uint16_t)halves_of(value, 0);
        }
    });
}
