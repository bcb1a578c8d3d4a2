/* Checks every kernel of every instruction set against the scalar one, bit for bit, and the scalar one against plain
 * arithmetic in doubles. With --time it times them instead, on data that stays in cache. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/half.h"
#include "base/mem.h"
#include "kernels/self_check.h"
#include "support/random_weights.h"
#include "support/test.h"

enum { OUTPUTS = 64, COLS = 1024, MAX_ROWS = 25, MAX_TILE = 8, VALUES = 4096, TIMED_NS = 20000000 };
#define ALIGNED _Alignas(64)
#define TYPE_ENTRY(name) QUANT_##name,
static const quant_type types[] = {EACH_WEIGHT_TYPE(TYPE_ENTRY)};

/* ---- Matrix products ---- */

static struct {
    quant_type type;
    ALIGNED uint8_t stored[OUTPUTS * COLS * 4], space[OUTPUTS * COLS * 5];
    packed_matrix packed;
    ALIGNED uint8_t inputs[(MAX_ROWS + MAX_TILE) * COLS * 4];
    float x[MAX_ROWS][COLS], bias[OUTPUTS];
} matrix;

static uint8_t *stored_row(size_t row) {
    return matrix.stored + row * quant_row_bytes(quant_traits_of(matrix.type), COLS);
}

/* Fills all but the floats. */
static void fill_block(const quant_traits *traits, uint8_t fill, uint8_t *block) {
    const packed_format format = packed_format_of(traits->type);
    size_t floats = format.d == D_EXPONENT ? 1 : format.has_min ? 4 : 2;
    if (format.d == D_BYTES)
        memset(block, fill, sizeof(block_nvfp4));
    else if (traits->type == QUANT_IQ1_M)
        random_weights_set_d(QUANT_IQ1_M, 0.001f, memset(block, fill, traits->block_bytes));
    else
        memset(block + (file_layout_of(traits->type).d ? 0 : floats), fill, traits->block_bytes - floats);
}

/* The first rows pair the extreme codes and scales with the extreme inputs, where a narrow sum would overflow. */
static void make_matrix(quant_type type) {
    static const uint8_t fills[] = {0xFF, 0x00, 0x7F, 0x80, 0x77};
    const quant_traits *traits = quant_traits_of(type);
    uint64_t state = type;
    matrix.type = type;
    for (size_t row = 0; row < OUTPUTS; row++) {
        random_weights_row(type, COLS, row, stored_row(row));
        matrix.bias[row] = test_random_float(&state);
    }
    for (size_t row = 0; row < COUNT_OF(fills) && traits->block_values > 1; row++)
        for (uint8_t *block = stored_row(row); block < stored_row(row + 1); block += traits->block_bytes)
            fill_block(traits, fills[row], block);
    for (size_t r = 0; r < MAX_ROWS; r++)
        for (size_t i = 0; i < COLS; i++)
            matrix.x[r][i] = r == 0 ? 3 : r == 1 ? -3 : r == 2 && i < 300 ? 0 : test_random_float(&state);
}

static size_t tile_bytes(const kernels *k) {
    input_kind kind = packed_format_of(matrix.type).input;
    return COLS / input_values(kind) * input_bytes(kind) * k->tile_rows;
}

static void lay_out_matrix(const kernels *k) {
    input_kind kind = packed_format_of(matrix.type).input;
    static bool streams; /* the two layouts take turns */
    streams = !streams;
    matrix.packed = packed_matrix_plan(matrix.type, OUTPUTS, COLS, k->lanes, streams);
    matrix.packed.data = matrix.space;
    memset(matrix.inputs, 0, sizeof matrix.inputs);
    for (size_t group = 0; group < matrix.packed.groups; group++)
        packed_write_group(&matrix.packed, group, stored_row(group * k->lanes));
    for (size_t r = 0; r < MAX_ROWS; r++)
        k->prepare_input[kind](matrix.x[r], COLS,
                               matrix.inputs + r / k->tile_rows * tile_bytes(k) + r % k->tile_rows * input_bytes(kind));
}

static void multiply(const kernels *k, uint32_t rows, bool add_with_bias, float out[][OUTPUTS]) {
    for (uint32_t r = 0; r < rows; r += k->tile_rows)
        k->matmul[matrix.type](&(matmul_tile){
            &matrix.packed, 0, matrix.packed.groups, matrix.inputs + r / k->tile_rows * tile_bytes(k),
            MIN(k->tile_rows, rows - r), add_with_bias ? matrix.bias : NULL, out[r], OUTPUTS, add_with_bias});
}

/* Rounding to 8 bits, written out again. */
static void round_inputs(const float *x, double *rounded) {
    input_kind kind = packed_format_of(matrix.type).input;
    for (size_t first = 0, size = input_values(kind); first < COLS; first += size) {
        float peak = 0;
        for (size_t i = first; i < first + size; i++) peak = fmaxf(peak, fabsf(x[i]));
        for (size_t i = first; i < first + size; i++)
            rounded[i] = kind == INPUT_FLOAT || peak == 0 ? x[i] : rintf(x[i] * (127 / peak)) * (double)peak / 127;
    }
}

static void scalar_products_match_decoded_weights(void **state) {
    (void)state;
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        float out[4][OUTPUTS] = {0}, weights[COLS];
        double x[COLS];
        make_matrix(types[t]);
        lay_out_matrix(kernels_available(0));
        multiply(kernels_available(0), 4, false, out);
        multiply(kernels_available(0), 4, true, out);
        for (size_t r = 0; r < 4; r++) {
            round_inputs(matrix.x[r], x);
            for (size_t row = 0; row < OUTPUTS; row++) {
                quant_traits_of(types[t])->decode(stored_row(row), weights, COLS);
                double sum = 0, size = 1;
                for (size_t i = 0; i < COLS; i++) sum += weights[i] * x[i], size += fabs(weights[i] * x[i]);
                assert_true(fabs(out[r][row] - (2 * sum + matrix.bias[row])) < 2e-6 * size);
            }
        }
    }
}

static void products_equal_scalar_for_any_row_count(void **state) {
    (void)state;
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        float wanted[MAX_ROWS][OUTPUTS] = {0};
        make_matrix(types[t]);
        lay_out_matrix(kernels_available(0));
        multiply(kernels_available(0), MAX_ROWS, true, wanted);
        const kernels *k;
        for (size_t i = 0; (k = kernels_available(i)); i++) {
            lay_out_matrix(k);
            for (uint32_t rows = 1; rows <= MAX_ROWS; rows += rows <= k->tile_rows ? 1 : 6) {
                float got[MAX_ROWS + 1][OUTPUTS] = {0};
                multiply(k, rows, true, got);
                if (memcmp((void *)got, (void *)wanted, rows * sizeof *got) != 0 || got[rows][0] != 0)
                    fail_msg("%s, %s, %u rows", k->name, quant_traits_of(types[t])->name, rows);
            }
        }
    }
}

/* Makes inputs whose runs add up to just under and just over what each width of code can hold in 16 bits. The first
 * run of a block has only the peak, which makes the scale 1. */
static void make_borderline_inputs(size_t pass) {
    static const float sizes[2][8] = {{7, 8, 9, 16, 17, 31, 32, 33}, {34, 63, 64, 65, 68, 69, 121, 127}};
    for (size_t r = 0; r < MAX_ROWS; r++) {
        for (size_t i = 0; i < COLS; i++) {
            size_t block = i / SUPER_BLOCK_VALUES, at = i % SUPER_BLOCK_VALUES;
            float size = at == r ? 127 : at < RUN ? 0 : sizes[pass][block + r / 12 % 2 * 4];
            matrix.x[r][i] = r % 2 ? -size : size;
        }
    }
}

/* Like a model's activations, these are mostly far below their peak. */
static void make_peaked_inputs(void) {
    uint64_t state = 5;
    for (size_t r = 0; r < MAX_ROWS; r++)
        for (size_t i = 0; i < COLS; i++) matrix.x[r][i] = test_random_float(&state) * test_random_float(&state);
}

/* A ragged product leaves out the first group, the last rows, and the last runs of a row, so that slabs are not full.
 */
static void check_many_rows(const kernels *k, bool is_ragged) {
    static ALIGNED uint8_t space[MANY_ROWS_SPACE];
    const quant_traits *traits = quant_traits_of(matrix.type);
    const uint32_t rows = is_ragged ? MAX_ROWS - 6 : MAX_ROWS, first_group = is_ragged;
    lay_out_matrix(k);
    if (is_ragged && traits->block_values < SUPER_BLOCK_VALUES && matrix.type != QUANT_SCALED_NVFP4) {
        matrix.packed = packed_matrix_plan(matrix.type, OUTPUTS, COLS - traits->block_values, k->lanes, true);
        matrix.packed.data = matrix.space;
        for (size_t group = 0; group < matrix.packed.groups; group++)
            packed_write_group(&matrix.packed, group, stored_row(group * k->lanes));
    }
    float wanted[MAX_ROWS][OUTPUTS], got[MAX_ROWS][OUTPUTS];
    memcpy(wanted, matrix.x, sizeof wanted);
    memcpy(got, matrix.x, sizeof got);
    matmul_tile tile = {&matrix.packed, first_group, matrix.packed.groups - first_group,
                        matrix.inputs,  rows,        is_ragged ? matrix.bias : NULL,
                        got[0],         OUTPUTS,     is_ragged};
    k->matmul_many(&tile, tile_bytes(k), memset(space, 0x55, sizeof space));
    for (uint32_t r = 0; r < rows; r += k->tile_rows) {
        tile.inputs = matrix.inputs + r / k->tile_rows * tile_bytes(k);
        tile.rows = MIN(k->tile_rows, rows - r);
        tile.out = wanted[r];
        k->matmul[matrix.type](&tile);
    }
    if (memcmp((void *)got, (void *)wanted, sizeof got) != 0) fail_msg("%s, %s", k->name, traits->name);
}

static void products_of_many_rows_equal_those_of_tiles(void **state) {
    (void)state;
    const kernels *k;
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        if (packed_format_of(types[t]).input == INPUT_FLOAT) continue;
        make_matrix(types[t]);
        for (size_t pass = 0; pass < 4; pass++) {
            if (pass == 1) make_peaked_inputs();
            if (pass >= 2 && packed_format_of(types[t]).input != INPUT_SUPER) break;
            if (pass >= 2) make_borderline_inputs(pass - 2);
            for (size_t i = 1; (k = kernels_available(i)); i++) check_many_rows(k, pass == 1);
        }
    }
}

static const kernels *spoiled;

/* Gets the last bit of the last output wrong, for the last type that the check tries. */
static void spoil_many_rows(const matmul_tile *tile, size_t stride, void *space) {
    spoiled->matmul_many(tile, stride, space);
    float *last = tile->out + (tile->rows - 1) * tile->out_stride + tile->groups * spoiled->lanes - 1;
    if (tile->matrix->type == QUANT_NVFP4) *last = nextafterf(*last, 0);
}

static void the_self_check_passes_only_right_products(void **state) {
    (void)state;
    for (size_t i = 1; (spoiled = kernels_available(i)); i++) {
        kernels wrong = *spoiled;
        wrong.matmul_many = spoil_many_rows;
        assert_true(kernels_pass_self_check(spoiled));
        assert_false(kernels_pass_self_check(&wrong));
    }
}

static void packed_rows_decode_to_the_stored_weights(void **state) {
    (void)state;
    const kernels *k;
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        make_matrix(types[t]);
        for (size_t i = 0; (k = kernels_available(i)); i++) {
            lay_out_matrix(k);
            for (uint32_t row = 0; row < OUTPUTS; row++) {
                float got[COLS], wanted[COLS];
                quant_traits_of(types[t])->decode(stored_row(row), wanted, COLS);
                k->decode_row(&matrix.packed, row, got);
                for (size_t col = 0; col < COLS; col++) assert_true(got[col] == wanted[col]);
            }
        }
    }
}

/* The shape is that of a small model's matrix, in the layout that has no padding between streams. */
static void packed_weights_are_within_a_tenth_of_their_file(void **state) {
    (void)state;
    enum { ROWS = 1024 };
    const kernels *k;
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        const quant_traits *traits = quant_traits_of(types[t]);
        size_t in_file =
            ROWS * quant_row_bytes(types[t] == QUANT_SCALED_NVFP4 ? quant_traits_of(QUANT_NVFP4) : traits, COLS);
        for (size_t i = 0; (k = kernels_available(i)); i++) {
            size_t held = packed_matrix_plan(types[t], ROWS, COLS, k->lanes, false).bytes;
            assert_int_equal(held, quant_held_bytes(traits, ROWS, COLS));
            assert_in_range(held, in_file, in_file + in_file / 10);
        }
    }
}

/* ---- The other kernels: each case fills `out` from the same inputs, and says what entry i should be ---- */

static float a[VALUES], b[VALUES], c[VALUES];
static ALIGNED uint16_t halves[PANEL][PANEL];
static ALIGNED q8_panel q8;

static int make_values(void **state) {
    (void)state;
    uint64_t seed = 7;
    for (size_t i = 0; i < VALUES; i++) {
        a[i] = test_random_float(&seed) * (i % 50 == 49 ? 200 : 6) + 0.5f;
        b[i] = test_random_float(&seed);
        c[i] = test_random_float(&seed);
    }
    for (size_t i = 0; i < PANEL * PANEL; i++) {
        halves[i / PANEL][i % PANEL] = half_from_float(c[i]);
        q8.q[i / PANEL][i % PANEL] = (int8_t)(c[i] * 127);
        q8.scales[i % PANEL] = half_from_float(b[i] / 127);
    }
    return 0;
}

static double mean_of(size_t n, double centre, int power) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += power == 1 ? a[i] : (a[i] - centre) * (a[i] - centre);
    return sum / (double)n;
}

static double max_of(size_t n) {
    double peak = -INFINITY;
    for (size_t i = 0; i < n; i++) peak = fmax(peak, a[i]);
    return peak;
}

typedef enum {
    RMS_NORM,
    LAYER_NORM,
    ROTATE,
    TO_HALF,
    BLEND,
    SILU_GATE,
    GELU_GATE,
    SIGMOID_GATE,
    SOFTPLUS_GATE,
    SCALED_TANH,
    GELU,
    RELU_SQUARED,
    CLAMPED_SWIGLU,
    DOT,
    MAX_VALUE,
    EXP_SUM,
    SELECT,
    ROW_KERNELS
} row_kernel;
static const char *const row_kernel_names[] = {
    "rms_norm",       "layer_norm",   "rotate",        "to_half",     "blend", "silu_gate",
    "gelu_gate",      "sigmoid_gate", "softplus_gate", "scaled_tanh", "gelu",  "relu_squared",
    "clamped_swiglu", "dot",          "max",           "exp_sum",     "select"};

/* `out` starts as a copy of `a`. Returns how many of its entries are results. */
static size_t run_row_kernel(const kernels *k, row_kernel which, size_t n, float *out) {
    static uint32_t words[VALUES];
    switch (which) {
    case RMS_NORM:
        return k->rms_norm(a, b, NULL, 1e-5f, n, out), n;
    case LAYER_NORM:
        return k->layer_norm(out, b, c, 1e-5f, n, out), n;
    case ROTATE:
        return k->rotate(out, b, n / 2), n / 2 * 2;
    case TO_HALF:
        k->to_half(a, n, (uint16_t *)words);
        for (size_t i = 0; i < n; i++) out[i] = half_to_float((uint16_t)(words[i / 2] >> i % 2 * 16));
        return n;
    case BLEND:
        return k->blend(out, 0.3f, b, 0.9f, n), n;
    case SILU_GATE:
        return k->silu_gate(a, out, n), n;
    case GELU_GATE:
        return k->gelu_gate(a, out, n), n;
    case SIGMOID_GATE:
        return k->sigmoid_gate(a, out, n), n;
    case SOFTPLUS_GATE:
        return k->softplus_gate(a, out, n), n;
    case SCALED_TANH:
        return k->scaled_tanh(out, n, 0.2f, 50), n;
    case GELU:
        return k->gelu(out, n), n;
    case RELU_SQUARED:
        return k->relu_squared(out, n), n;
    case CLAMPED_SWIGLU:
        return k->clamped_swiglu(a, out, 1.702f, 7, n), n;
    case DOT:
        return out[0] = k->dot(a, a, n), 1;
    case MAX_VALUE:
        return out[0] = k->vocab.max(a, n), 1;
    case EXP_SUM:
        return out[n] = k->vocab.exp_sum(a, n, k->vocab.max(a, n), 0.25f, out), n + 1;
    default:
        n = k->vocab.select(a, n, 6, words);
        for (size_t i = 0; i < n; i++) out[i] = (float)words[i];
        return out[n] = -1, n + 1;
    }
}

static double expected_entry(row_kernel which, size_t n, size_t i) {
    double x = a[i], sum = 0;
    size_t half = n / 2;
    switch (which) {
    case RMS_NORM:
        return x / sqrt(mean_of(n, 0, 2) + 1e-5) * b[i];
    case LAYER_NORM:
        return (x - mean_of(n, 0, 1)) / sqrt(mean_of(n, mean_of(n, 0, 1), 2) + 1e-5) * b[i] + c[i];
    case ROTATE:
        return i < half ? x * b[i] - (double)a[half + i] * b[half + i] : x * b[i - half] + (double)a[i - half] * b[i];
    case TO_HALF:
        return half_to_float(half_from_float(a[i]));
    case BLEND:
        return x * 0.3 + b[i] * 0.9;
    case SILU_GATE:
        return x * x / (1 + exp(-x));
    case SIGMOID_GATE:
        return x / (1 + exp(-x));
    case SOFTPLUS_GATE:
        return x * log1p(exp(x));
    case SCALED_TANH:
        return 50 * tanh(x * 0.2);
    case GELU_GATE:
    case GELU:
        return (which == GELU ? 1 : x) * x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case RELU_SQUARED:
        return x > 0 ? x * x : 0;
    case CLAMPED_SWIGLU:
        return fmin(x, 7) / (1 + exp(-1.702 * fmin(x, 7))) * (fmax(-7, fmin(x, 7)) + 1);
    case DOT:
        return mean_of(n, 0, 2) * (double)n;
    case MAX_VALUE:
        return max_of(n);
    case EXP_SUM:
        for (size_t j = i < n ? i : 0; j < (i < n ? i + 1 : n); j++) sum += exp((a[j] - max_of(n)) / 4);
        return sum;
    default:
        for (size_t j = 0; j < n; j++)
            if (a[j] >= 6 && i-- == 0) return (double)j;
        return -1;
    }
}

static void row_kernels_are_accurate_and_equal(void **state) {
    (void)state;
    static const size_t lengths[] = {1, 2, 7, 16, 31, 64, 100, 577};
    static float wanted[VALUES], got[VALUES];
    for (row_kernel which = 0; which < ROW_KERNELS; which++) {
        for (const size_t *n = lengths; n < lengths + COUNT_OF(lengths); n++) {
            size_t count = run_row_kernel(kernels_available(0), which, *n, memcpy(wanted, a, sizeof a));
            for (size_t i = 0; i < count; i++) {
                double expected = expected_entry(which, *n, i), slack = which == EXP_SUM ? 1e-30 : 2e-6;
                if (!(fabs(wanted[i] - expected) <= 1e-5 * fabs(expected) + slack))
                    fail_msg("%s of %zu: entry %zu is %g, not %g", row_kernel_names[which], *n, i, wanted[i], expected);
            }
            const kernels *k;
            for (size_t i = 1; (k = kernels_available(i)); i++) {
                run_row_kernel(k, which, *n, memcpy(got, a, sizeof a));
                if (memcmp((void *)got, (void *)wanted, sizeof got) != 0)
                    fail_msg("%s, %s of %zu", k->name, row_kernel_names[which], *n);
            }
        }
    }
}

static void special_values_are_handled(void **state) {
    (void)state;
    const kernels *k;
    for (size_t i = 0; (k = kernels_available(i)); i++) {
        float values[RUN] = {-INFINITY, -2, 1e9f, -1e9f};
        uint16_t stored[4];
        assert_true(k->vocab.max(values, 1) == -INFINITY && k->vocab.max(values, 2) == -2);
        assert_true(k->vocab.exp_sum(values, 2, -2, 1, NULL) == 1);
        k->to_half(values, 4, stored);
        assert_true(half_to_float(stored[2]) == 65504 && half_to_float(stored[3]) == -65504);
        for (int sign = 0; sign < 2; sign++) {
            values[1] = sign ? -NAN : NAN;
            block_input block;
            k->prepare_input[INPUT_BLOCK](values, RUN, &block);
            assert_true(isnan(k->vocab.max(values, RUN)) && isnan(block.scale));
        }
    }
}

static panel_product describe_panel(panel_kind kind, uint32_t rows, uint32_t first, uint32_t end, float *out) {
    const void *panel = kind == PANEL_F16 ? (void *)halves : (void *)&q8;
    return (panel_product){kind,  panel, {panel, panel, panel, panel}, first, end, b, out, PANEL + 3,
                           PANEL, rows,  .fresh = first == 0};
}

static void run_panel(const kernels *k, panel_kind kind, uint32_t rows, uint32_t first, uint32_t end, float *out) {
    panel_product product = describe_panel(kind, rows, first, end, out);
    k->multiply_panel(&product);
}

static void panel_products_equal_a_chain_of_fused_adds(void **state) {
    (void)state;
    const kernels *k;
    for (size_t i = 0; (k = kernels_available(i)); i++) {
        for (panel_kind kind = PANEL_F16; kind <= PANEL_Q8_VALUES; kind++) {
            for (uint32_t rows = 1; rows <= MAX_ROWS; rows++) {
                float out[MAX_ROWS * PANEL];
                run_panel(k, kind, rows, 0, rows, out);
                run_panel(k, kind, rows, rows, PANEL - rows % 2, out);
                for (size_t at = 0; at < rows * PANEL; at++) {
                    float sum = 0;
                    for (size_t j = 0, col = at % PANEL; j < PANEL - rows % 2; j++) {
                        float scale = half_to_float(q8.scales[kind == PANEL_Q8_KEYS ? col : j]);
                        float value = kind == PANEL_F16 ? half_to_float(halves[j][col]) : (float)q8.q[j][col] * scale;
                        sum = fmaf(b[at / PANEL * (PANEL + 3) + j], value, sum);
                    }
                    if (out[at] != sum) fail_msg("%s, panel kind %d, %u rows", k->name, kind, rows);
                }
            }
        }
    }
}

static void run_transposed_panel(const kernels *k, panel_kind kind, uint32_t rows, uint32_t first, uint32_t end,
                                 float *out) {
    panel_product product = describe_panel(kind, rows, first, end, out);
    k->multiply_transposed_panel(&product);
}

static void transposed_panel_products_equal_a_chain_of_fused_adds(void **state) {
    (void)state;
    const kernels *k;
    for (size_t i = 0; (k = kernels_available(i)); i++) {
        for (uint32_t rows = 1; rows <= MAX_ROWS; rows++) {
            float from_halves[MAX_ROWS * PANEL], from_q8[MAX_ROWS * PANEL];
            const uint32_t ends[] = {0, rows, PANEL - rows % 2};
            for (size_t part = 0; part < 2; part++) {
                run_transposed_panel(k, PANEL_F16, rows, ends[part], ends[part + 1], from_halves);
                run_transposed_panel(k, PANEL_Q8_KEYS, rows, ends[part], ends[part + 1], from_q8);
            }
            for (size_t at = 0; at < rows * PANEL; at++) {
                float sums[2] = {0};
                for (size_t j = 0, dim = at % PANEL; j < ends[2]; j++) {
                    float weight = b[at / PANEL * (PANEL + 3) + j];
                    sums[0] = fmaf(weight, half_to_float(halves[dim][j]), sums[0]);
                    sums[1] = fmaf(weight, (float)q8.q[dim][j] * half_to_float(q8.scales[j]), sums[1]);
                }
                if (from_halves[at] != sums[0] || from_q8[at] != sums[1]) fail_msg("%s, %u rows", k->name, rows);
            }
        }
    }
}

/* ---- Mamba-2's scan ---- */

enum { SCAN_DIM = 48, SCAN_STATE = 32, SCAN_STRIDE = SCAN_DIM + 2 * SCAN_STATE };

typedef struct {
    float state[SCAN_DIM / SCAN_STRIP][SCAN_STATE][SCAN_STRIP], gates[SCAN_ROWS][SCAN_DIM];
} scan_values;

/* The steps reach both sides of softplus, a step that is taken as 0, and a decay that is. */
static const float scan_steps[SCAN_ROWS] = {-3, 0.5f, -50, 0, -9, 2, -0.1f, 90, -20, 1, -1, 6, -5, 0.01f, 17, -2};

static scan_run scan_of(scan_values *values, uint32_t first, uint32_t rows) {
    const float *x = a + first * SCAN_STRIDE;
    scan_run run = {(void *)values->state,
                    SCAN_DIM,
                    SCAN_STATE,
                    x,
                    x + SCAN_DIM,
                    x + SCAN_DIM + SCAN_STATE,
                    SCAN_STRIDE,
                    .rate = -0.7f,
                    .skip = 1.3f,
                    .gates = values->gates[first],
                    .gate_stride = SCAN_DIM,
                    .rows = rows};
    memcpy(run.steps, scan_steps + first, rows * sizeof *run.steps);
    return run;
}

static void check_scan_column(const scan_run *run, const scan_values *before, const scan_values *after, size_t column) {
    double cells[SCAN_STATE];
    for (size_t n = 0; n < SCAN_STATE; n++) cells[n] = before->state[column / SCAN_STRIP][n][column % SCAN_STRIP];
    for (size_t row = 0, at = 0; row < SCAN_ROWS; row++, at += SCAN_STRIDE) {
        double dt = log1p(exp((double)scan_steps[row])), x = run->x[at + column], gate = before->gates[row][column];
        double sum = run->skip * x, size = fabs(sum), silu = gate / (1 + exp(-gate));
        for (size_t n = 0; n < SCAN_STATE; n++) {
            cells[n] = cells[n] * exp(run->rate * dt) + run->b[at + n] * x * dt;
            sum += cells[n] * run->c[at + n];
            size += fabs(cells[n] * run->c[at + n]);
        }
        assert_true(fabs(after->gates[row][column] - sum * silu) <= 1e-6 * size * fabs(silu));
    }
}

static void the_scan_is_accurate_and_equal_however_rows_are_cut(void **state) {
    (void)state;
    static scan_values before, wanted, got;
    wanted = *(scan_values *)memcpy(&before, b, sizeof before);
    const scan_run whole = scan_of(&wanted, 0, SCAN_ROWS);
    kernels_available(0)->scan(&whole);
    for (size_t column = 0; column < SCAN_DIM; column++) check_scan_column(&whole, &before, &wanted, column);
    for (size_t i = 0; kernels_available(i); i++) {
        for (uint32_t rows = 1; rows <= SCAN_ROWS; rows++) {
            got = before;
            for (uint32_t first = 0; first < SCAN_ROWS; first += rows) {
                const scan_run run = scan_of(&got, first, MIN(rows, SCAN_ROWS - first));
                kernels_available(i)->scan(&run);
            }
            assert_memory_equal(&got, &wanted, sizeof got);
        }
    }
}

/* ---- Timing ---- */

/* Prints billions of `work` a second, from the fastest of many short runs. */
#define PRINT_RATE(work, statement)                                                                                    \
    do {                                                                                                               \
        int64_t best = INT64_MAX;                                                                                      \
        for (int64_t end = clock_now_ns() + TIMED_NS, start; (start = clock_now_ns()) < end;) {                        \
            for (int repeat = 0; repeat < 8; repeat++) (statement);                                                    \
            int64_t took = clock_now_ns() - start;                                                                     \
            best = MIN(best, took);                                                                                    \
        }                                                                                                              \
        printf(" %8.2f", 8.0 * (work) / (double)best);                                                                 \
    } while (0)

static void time_kernels(const kernels *k) {
    static const uint32_t row_counts[] = {1, 2, 3, 4, 8, 24};
    static const char *const panel_names[] = {"kv f16", "q8 keys", "q8 values"};
    static ALIGNED float out[VALUES];
    printf("\n%s: GMAC/s on one thread\n%-10s", k->name, "rows");
    for (size_t r = 0; r < COUNT_OF(row_counts); r++) printf(" %8u", row_counts[r]);
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        make_matrix(types[t]);
        lay_out_matrix(k);
        printf("\n%-10s", quant_traits_of(types[t])->name);
        for (size_t r = 0; r < COUNT_OF(row_counts); r++)
            PRINT_RATE(row_counts[r] * OUTPUTS * COLS, multiply(k, row_counts[r], false, (void *)out));
    }
    for (panel_kind kind = PANEL_F16; kind <= PANEL_Q8_VALUES; kind++) {
        printf("\n%-10s", panel_names[kind]);
        for (size_t r = 0; r < COUNT_OF(row_counts); r++)
            PRINT_RATE(row_counts[r] * PANEL * PANEL, run_panel(k, kind, row_counts[r], 0, PANEL, out));
    }
    printf("\n%-10s", "transposed");
    for (size_t r = 0; r < COUNT_OF(row_counts); r++)
        PRINT_RATE(row_counts[r] * PANEL * PANEL, run_transposed_panel(k, PANEL_F16, row_counts[r], 0, PANEL, out));
    static ALIGNED scan_values values;
    printf("\n%-10s", "scan");
    for (size_t r = 0; r < COUNT_OF(row_counts); r++) {
        const scan_run run = scan_of(memcpy(&values, b, sizeof values), 0, MIN(row_counts[r], SCAN_ROWS));
        PRINT_RATE(2 * run.rows * SCAN_DIM * SCAN_STATE, (memcpy(values.gates, b, sizeof values.gates), k->scan(&run)));
    }
    printf("\n%s: billions of values a second\n", k->name);
    for (row_kernel which = 0; which < ROW_KERNELS; which++) {
        printf("%-10s", row_kernel_names[which]);
        PRINT_RATE(COLS, run_row_kernel(k, which, COLS, memcpy(out, a, COLS * sizeof *a)));
        putchar('\n');
    }
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--time") == 0) {
        make_values(NULL);
        for (size_t i = 0; kernels_available(i); i++)
            if (argc == 2 || strcmp(argv[2], kernels_available(i)->name) == 0) time_kernels(kernels_available(i));
        return 0;
    }
    for (size_t i = 0; kernels_available(i); i++) printf("checking %s\n", kernels_available(i)->name);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalar_products_match_decoded_weights),
        cmocka_unit_test(products_equal_scalar_for_any_row_count),
        cmocka_unit_test(products_of_many_rows_equal_those_of_tiles),
        cmocka_unit_test(the_self_check_passes_only_right_products),
        cmocka_unit_test(packed_rows_decode_to_the_stored_weights),
        cmocka_unit_test(packed_weights_are_within_a_tenth_of_their_file),
        cmocka_unit_test(row_kernels_are_accurate_and_equal),
        cmocka_unit_test(special_values_are_handled),
        cmocka_unit_test(panel_products_equal_a_chain_of_fused_adds),
        cmocka_unit_test(transposed_panel_products_equal_a_chain_of_fused_adds),
        cmocka_unit_test(the_scan_is_accurate_and_equal_however_rows_are_cut),
    };
    return cmocka_run_group_tests(tests, make_values, NULL);
}
