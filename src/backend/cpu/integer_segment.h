/* Hands a segment of a k12v8 cache to the integer kernel, for each kind of attention. */
#pragma once

#include "backend/cpu/softmax_parts.h"

_Static_assert((int)PAGE_TOKENS == (int)TILE_POSITIONS, "a page has one tile for each head");

/* Some positions of one head's cache: at least one, from `first` to end - 1. */
typedef struct {
    const uint32_t *pages; /* of the sequence. Only those that hold the positions need be there */
    uint32_t layer, head;
    uint32_t first, end;
} cached_positions;

/* The tile that holds `position`, or else the nearest that holds any of the positions. */
static inline const uint8_t *nearest_tile(const backend_state_pool *kv, const cached_positions *of, uint32_t position) {
    return kv_head(kv, of->pages[MIN(MAX(position, of->first), of->end - 1) / PAGE_TOKENS], of->layer, of->head);
}

static inline integer_query *integer_query_at(const softmax_layout *layout, const softmax_space *space, size_t index) {
    return (integer_query *)((char *)space->queries + index * softmax_query_bytes(layout));
}

/* Attends to positions of one segment. The start of `upcoming` is prefetched. */
static inline void integer_attend(const softmax_layout *layout, const softmax_space *space, uint32_t queries,
                                  const cached_positions *seen, const cached_positions *upcoming, float cap,
                                  softmax_part *parts) {
    uint32_t start = seen->first / SPAN_POSITIONS * SPAN_POSITIONS;
    uint32_t spans = (uint32_t)ceil_div(seen->end - start, SPAN_POSITIONS);
    integer_segment segment = {layout->kv->padded,
                               start,
                               spans,
                               .queries = space->queries,
                               queries,
                               cap,
                               parts,
                               layout->part_bytes,
                               space->scores,
                               layout->kv->streams};
    for (uint32_t i = 0; i < 2 * spans; i++) segment.tiles[i] = nearest_tile(layout->kv, seen, start + i * PAGE_TOKENS);
    for (uint32_t i = 0; i < 2; i++)
        segment.tiles[2 * spans + i] = nearest_tile(layout->kv, upcoming, upcoming->first + i * PAGE_TOKENS);
    layout->kernels->integer_kv.attend(&segment);
}
