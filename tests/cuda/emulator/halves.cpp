/* Half-precision arithmetic, rounded as a GPU rounds it. Only the tensor cores' order of summation is our own. */
#include "halves.h"

#include "backend/cuda/kernels/device.cuh"
#include "base/half.h"

static const struct half_table {
    float values[1 << 16];
    half_table() {
        for (uint32_t i = 0; i < 1 << 16; i++) values[i] = half_to_float((uint16_t)i);
    }
} table;

float first_half(uint32_t pair) {
    return table.values[pair & 0xFFFF];
}

static float second_half(uint32_t pair) {
    return table.values[pair >> 16];
}

uint32_t halves_of(float first, float second) {
    return half_from_float(first) | (uint32_t)half_from_float(second) << 16;
}

/* A float has over twice a half's precision, so rounding these two twice does no harm. */
uint32_t halves_add(uint32_t a, uint32_t b) {
    return halves_of(first_half(a) + first_half(b), second_half(a) + second_half(b));
}

uint32_t halves_mul(uint32_t a, uint32_t b) {
    return halves_of(first_half(a) * first_half(b), second_half(a) * second_half(b));
}

/* An inexact result gets an odd last bit, so that it cannot pass for a tie between two halves. */
static float fma_to_odd(float a, float b, float c) {
    double exact = (double)a * b + c;
    float near = (float)exact;
    if (near == exact || !isfinite(near)) return near;
    return float_from_bits((float_bits(near) - (fabs(near) > fabs(exact))) | 1);
}

uint32_t halves_fma(uint32_t a, uint32_t b, uint32_t c) {
    return halves_of(fma_to_odd(first_half(a), first_half(b), first_half(c)),
                     fma_to_odd(second_half(a), second_half(b), second_half(c)));
}

void emulator::multiply_fragments(fragments (&lanes)[32]) {
    typedef float row __attribute__((vector_size(32)));
    float a[16][16];
    row b[16];
    for (int lane = 0; lane < 32; lane++) {
        const fragments &f = lanes[lane];
        int g = lane / 4, k = lane % 4 * 2;
        for (int i = 0; i < 4; i++) {
            float *place = &a[g + i % 2 * 8][k + i / 2 * 8];
            place[0] = first_half(f.a[i]), place[1] = second_half(f.a[i]);
        }
        for (int i = 0; i < 2; i++) b[k + 8 * i][g] = first_half(f.b[i]), b[k + 8 * i + 1][g] = second_half(f.b[i]);
    }
    for (int r = 0; r < 16; r++) {
        row sums = {};
        for (int k = 0; k < 16; k++) sums += a[r][k] * b[k];
        for (int c = 0; c < 8; c++) lanes[r % 8 * 4 + c / 2].sums[r / 8 * 2 + c % 2] += sums[c];
    }
}
