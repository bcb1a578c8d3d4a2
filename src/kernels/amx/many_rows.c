/* The matrix product for many rows on Intel's AMX, whose tile product takes 16 rows by 16 outputs by up to 64 inputs.
 *
 * Tiles 0 to 3 hold sums, 4 and 5 inputs, and 6 and 7 codes. A tile of codes has a row for each quad, as a slab does.
 * Sums can only leave a tile through memory, so they should stay as long as they can. A super block's scales are
 * therefore multiplied into its codes, which makes two bytes of each, and its 256 inputs become two sums. */
#include "kernels/avx512/primitives.h"

#undef SLAB_COLUMNS
#undef SLAB_ROWS
#define SLAB_COLUMNS 2
#define SLAB_ROWS 16
#define SLAB_SIGNED 1
#define STAGES_INPUTS
#include "kernels/generic/slab.h"

enum { TILE_BYTES = 64, TILE_QUADS = TILE_BYTES / 4, SUM_TILES = 4, INPUT_TILES = 2, TILES = 8 };

typedef struct {
    slab slab;
    part_pairs min_pairs;
    vu digits[SLAB_COLUMNS][2][SLAB_QUADS]; /* scale * code = digit 0 + 256 * digit 1, and both are signed */
    _Alignas(64) int8_t inputs[MANY_ROWS][SUPER_BLOCK_VALUES];
} ready_slab;

_Static_assert(MANY_ROWS % SLAB_ROWS == 0, "the staged inputs are whole tiles");

/* gcc's tile intrinsics do not tell it that they read and write memory. */
INLINE void memory_fence(void) {
    __asm__ volatile("" ::: "memory");
}

/* Shapes the tiles for products of `depth` inputs. */
static void configure_tiles(uint16_t depth) {
    _Alignas(64) struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config = {.palette = 1};
    for (int tile = 0; tile < TILES; tile++) {
        const bool has_codes = tile >= SUM_TILES + INPUT_TILES, has_inputs = tile >= SUM_TILES && !has_codes;
        config.row_bytes[tile] = has_inputs ? depth : TILE_BYTES;
        config.rows[tile] = has_codes ? depth / 4 : SLAB_ROWS;
    }
    __asm__ volatile("" : : "r"(&config) : "memory");
    _tile_loadconfig(&config);
    memory_fence();
}

static void stage_inputs(ready_slab *w, const int8_t *const *inputs, size_t rows) {
    const bool is_super = w->slab.format.input == INPUT_SUPER;
    for (size_t r = 0; r < rows; r++) {
        if (is_super) memcpy(w->inputs[r], inputs[r], SUPER_BLOCK_VALUES);
        for (int run = 0; !is_super && run < w->slab.runs; run++)
            memcpy(w->inputs[r] + run * RUN, inputs[r] + run * TILE_ROWS * sizeof(block_input), RUN);
    }
}

typedef uint16_t vus __attribute__((vector_size(4 * LANES)));

static void make_ready(ready_slab *w) {
    const slab *s = &w->slab;
    if (s->format.input != INPUT_SUPER) return;
    const int parts = slab_parts(s->format), quads = SLAB_QUADS / parts;
    if (s->format.has_min) pair_as_sums(parts, s->mins, 1, w->min_pairs);
    for (int part = 0; part < parts; part++) {
        EACH_SLAB_COLUMN(c) {
            const vs scale = pair_of(s->scales[part][c], s->scales[part][c]);
            for (int q = part * quads; q < (part + 1) * quads; q++) {
                const vu codes = s->codes[q][c];
                const vus even = (vus)(((vs)(codes << 8) >> 8) * scale), odd = (vus)(((vs)codes >> 8) * scale);
                w->digits[c][0][q] = (vu)((even & 0xFF) | odd << 8);
                w->digits[c][1][q] = (vu)((even + 128) >> 8 | ((odd + 128) & 0xFF00));
            }
        }
    }
}

/* The instructions name their tiles by literals, so what follows has to be macros. */
#define ADD_PRODUCT(sums, inputs, codes, from, stride)                                                                 \
    do {                                                                                                               \
        _tile_loadd(codes, from, stride);                                                                              \
        _tile_dpbssd(sums, inputs, codes);                                                                             \
    } while (0)

#define ADD_DIGITS(low, high, inputs, column, step)                                                                    \
    do {                                                                                                               \
        _tile_loadd(inputs, staged + (step)*TILE_BYTES, SUPER_BLOCK_VALUES);                                           \
        ADD_PRODUCT(low, inputs, 6, w->digits[column][0] + (step)*TILE_QUADS, sizeof(vu));                             \
        ADD_PRODUCT(high, inputs, 7, w->digits[column][1] + (step)*TILE_QUADS, sizeof(vu));                            \
    } while (0)

#define MULTIPLY_DIGITS(low, high, column)                                                                             \
    do {                                                                                                               \
        _tile_zero(low);                                                                                               \
        _tile_zero(high);                                                                                              \
        ADD_DIGITS(low, high, 4, column, 0);                                                                           \
        ADD_DIGITS(low, high, 5, column, 1);                                                                           \
        ADD_DIGITS(low, high, 4, column, 2);                                                                           \
        ADD_DIGITS(low, high, 5, column, 3);                                                                           \
    } while (0)

#define MULTIPLY_PART(sums, inputs, tile_of_codes, part)                                                               \
    do {                                                                                                               \
        _tile_zero(sums);                                                                                              \
        _tile_loadd(inputs, staged + (part)*quads * 4, SUPER_BLOCK_VALUES);                                            \
        ADD_PRODUCT(sums, inputs, tile_of_codes, &s->codes[(part)*quads][c], sizeof *s->codes);                        \
    } while (0)

typedef vi tile_sums[SLAB_ROWS];

INLINE void finish_column(const ready_slab *w, const slab_rows *rows, int c, const tile_sums low,
                          const tile_sums high) {
    const slab *s = &w->slab;
    for (int r = 0; r < SLAB_ROWS; r++) {
        const vi total = low[r] + high[r] * 256;
        __builtin_prefetch(&super_of(rows, SLAB_ROWS + r)->scale);
        if (!s->format.has_min)
            finish_super_block(s, false, NULL, rows, r, c, total);
        else if (s->format.halved)
            finish_super_block(s, true, w->min_pairs, rows, r, c, total);
        else
            finish_super_block(s, false, w->min_pairs, rows, r, c, total);
    }
}

/* One column's vector arithmetic runs while the tiles work on the next. */
INLINE void multiply_super_block(const ready_slab *w, const slab_rows *rows, const int8_t *staged) {
    tile_sums low, high;
    MULTIPLY_DIGITS(0, 1, 0);
    _tile_stored(0, low, sizeof *low);
    _tile_stored(1, high, sizeof *high);
    MULTIPLY_DIGITS(2, 3, 1);
    memory_fence();
    finish_column(w, rows, 0, low, high);
    memory_fence();
    _tile_stored(2, low, sizeof *low);
    _tile_stored(3, high, sizeof *high);
    memory_fence();
    finish_column(w, rows, 1, low, high);
}

/* Each part has a float step of its own, so each leaves its tile. Parts go four at a time, and the steps of one four
 * run while the tiles work on the next. Any parts past the end are computed from leftovers, and ignored. */
INLINE void multiply_blocks(const slab *s, const slab_rows *rows, const int8_t *staged, int c) {
    const int per_run = s->format.halved ? 2 : 1, parts = s->runs * per_run, quads = RUN_QUADS / per_run;
    tile_sums totals[SUM_TILES];
    vf sums[SLAB_ROWS];
    UNROLLED for (int r = 0; r < SLAB_ROWS; r++) sums[r] = rows->before[r][c];
    for (int first = 0; first < parts + SUM_TILES; first += SUM_TILES) {
        if (first < parts) {
            MULTIPLY_PART(0, 4, 6, first);
            MULTIPLY_PART(1, 5, 7, first + 1);
            MULTIPLY_PART(2, 4, 6, first + 2);
            MULTIPLY_PART(3, 5, 7, first + 3);
        }
        for (int part = first - SUM_TILES; first && part < MIN(first, parts); part++) {
            const vi *total = totals[part % SUM_TILES];
            UNROLLED for (int r = 0; r < SLAB_ROWS; r++) sums[r] = add_block_part(
                s, s->format.has_min, part, c, block_of(rows, r, part >> (per_run - 1)), total[r], sums[r]);
        }
        if (first >= parts) break;
        memory_fence();
        _tile_stored(0, totals[0], sizeof(vi));
        _tile_stored(1, totals[1], sizeof(vi));
        _tile_stored(2, totals[2], sizeof(vi));
        _tile_stored(3, totals[3], sizeof(vi));
        memory_fence();
    }
    UNROLLED for (int r = 0; r < SLAB_ROWS; r++) rows->after[r][c] = sums[r];
}

static __attribute__((noinline)) void multiply_slab(const ready_slab *w, const slab_rows *rows) {
    const int8_t *staged = (const int8_t *)w->inputs + rows->first * SUPER_BLOCK_VALUES;
    memory_fence();
    if (w->slab.format.input == INPUT_SUPER)
        multiply_super_block(w, rows, staged);
    else
        for (int c = 0; c < SLAB_COLUMNS; c++) multiply_blocks(&w->slab, rows, staged, c);
}

#include "kernels/generic/many_rows.h"

/* Tiles that are released cost nothing when threads switch. */
void amx_matmul_many(const matmul_tile *tile, size_t tile_bytes, void *space) {
    const packed_format format = packed_format_of(tile->matrix->type);
    configure_tiles(format.input == INPUT_SUPER ? TILE_BYTES : format.halved ? RUN / 2 : RUN);
    multiply_many_rows(tile, tile_bytes, space);
    _tile_release();
}
