/* Paged attention on the GPU.
 *
 * Positions are cut into segments at fixed multiples of SEGMENT. A query takes a softmax over each segment by itself,
 * and these are merged in order. One thread block may do all the segments, or each may have a block of its own, of
 * which the last to finish merges. The bits are the same either way. Within a segment, each warp computes the scores of
 * one page, and then the weighted values for some dimensions of every page. */
#include "backend/cuda/kernels/heads.cuh"
#include "backend/cuda/kernels/unpack.cuh"

enum { WARPS = SEGMENT_PAGES, OWN_EIGHTS = SLAB / 8 / WARPS };

/* This is finite, so that merging a segment which a query cannot see changes nothing. */
#define NO_PEAK (-1e30f)

/* The shared memory for TILES tiles of queries. The first two arrays are in the order that multiply_add takes. */
template <int TILES> struct workspace {
    uint4 weights[TILES][WARPS][2][WARP];
    float peaks[TILES * QUERY_TILE][WARPS], sums[TILES * QUERY_TILE][WARPS];
};

/* A lane's share of one query's softmax. */
struct softmax {
    float peak, sum;
    float2 values[OWN_EIGHTS];
};

DEVICE void merge(softmax &all, const softmax &next) {
    float peak = fmaxf(all.peak, next.peak), keep = fast_exp(all.peak - peak), take = fast_exp(next.peak - peak);
    all.peak = peak;
    all.sum = fmaf(all.sum, keep, next.sum * take);
    UNROLL_FULLY
    for (int i = 0; i < OWN_EIGHTS; i++)
        all.values[i] = {fmaf(all.values[i].x, keep, next.values[i].x * take),
                         fmaf(all.values[i].y, keep, next.values[i].y * take)};
}

struct job {
    attention_item item;
    uint32_t head, slab;
    uint32_t first_page, end_page; /* that any of the queries sees */
};

DEVICE uint32_t first_visible(const attention_args &a, uint32_t position) {
    return a.window && position >= a.window ? position + 1 - a.window : 0;
}

DEVICE uint32_t last_visible(const attention_args &a, const job &j, uint32_t position) {
    return a.sees_ahead ? j.item.position + j.item.rows - 1 : position;
}

DEVICE uint32_t row_of_query(const attention_args &a, const job &j, uint32_t query) {
    return (j.item.first_query + least(query, j.item.queries - 1)) / a.sharing;
}

DEVICE uint32_t col_of_query(const attention_args &a, const job &j, uint32_t query) {
    return (j.head * a.sharing + (j.item.first_query + query) % a.sharing) * a.head_dim;
}

/* Loads eight neighbouring values from one line of a panel. */
template <bool Q8> DEVICE uint4 load_line(const uint8_t *panel, uint32_t line, uint32_t t, bool is_value) {
    if (!Q8) return ((const uint4 *)panel)[line * 4 + t];
    uint2 codes = ((const uint2 *)panel)[line * 4 + t];
    const uint16_t *halves = (const uint16_t *)(panel + PANEL * PANEL);
    uint32_t one = is_value ? 0 : twice(halves[line]);
    uint4 scales = is_value ? ((const uint4 *)halves)[t] : uint4{one, one, one, one};
    return {
        halves_mul(bytes_as_halves(codes.x, 0, 128), scales.x), halves_mul(bytes_as_halves(codes.x, 1, 128), scales.y),
        halves_mul(bytes_as_halves(codes.y, 0, 128), scales.z), halves_mul(bytes_as_halves(codes.y, 1, 128), scales.w)};
}

DEVICE void multiply_line(float (&sums)[4], uint4 low, uint4 high, uint4 line) {
    multiply_add(sums, low.x, low.y, low.z, low.w, line.x, line.y);
    multiply_add(sums, high.x, high.y, high.z, high.w, line.z, line.w);
}

/* Puts the queries in shared memory as [tile][panel][half of a line][lane], and stores this block's new positions. */
template <int TILES, bool Q8> DEVICE void finish_heads(const attention_args &a, const job &j, uint4 *queries) {
    uint32_t lane = my_lane(), jobs = j.item.queries + (TILES == 1 && a.k.values ? 2 * j.item.rows : 0);
    NOT_UNROLLED
    for (uint32_t i = my_warp(); i < jobs; i += WARPS) {
        if (i < j.item.queries) {
            uint32_t row = j.item.first_row + row_of_query(a, j, i);
            uint4 *own = queries + (i / QUERY_TILE * a.panels * 2 + lane / 4 % 2) * WARP + i % 8 * 4 + lane / 8;
            uint16_t *place = (uint16_t *)own + (lane & 2) * 2 + (i & 8) / 4 + lane % 2;
            finish_head(a, row_of(a.q, row) + col_of_query(a, j, i), &a.query_norm, row,
                        [&](uint32_t panel, float value) {
                            place[panel * 2 * WARP * 8] = (uint16_t)halves_of(value * a.scale, 0);
                        });
        } else if (TILES == 1) {
            uint32_t row = (i - j.item.queries) / 2, position = j.item.position + row;
            if (position / SEGMENT != j.item.first_segment) continue;
            store_head<Q8>(a, j.item.first_row + row, j.head, (i - j.item.queries) % 2, j.item.pages[position / PANEL],
                           position % PANEL);
        }
    }
}

/* scores[tile][n] are positions 8t + 2n and the next: a lane's eight neighbours, as a line of values has them. */
template <int TILES, bool Q8>
DEVICE void score_page(const attention_args &a, const uint8_t *keys, const uint4 *queries,
                       float (&scores)[TILES][4][4]) {
    constexpr int AT_ONCE = TILES == 1 ? SLAB_PANELS : 2;
    uint32_t lane = my_lane(), first_line = lane / 8 * 8 + lane / 4 % 2;
    NOT_UNROLLED
    for (uint32_t first = 0; first < a.panels; first += AT_ONCE) {
        uint4 lines[AT_ONCE][4];
        UNROLL_FULLY
        for (int i = 0; i < AT_ONCE * 4; i++)
            lines[i / 4][i % 4] = load_line<Q8>(keys + least(first + i / 4, a.panels - 1) * panel_bytes<Q8>(),
                                                first_line + i % 4 * 2, lane % 4, false);
        UNROLL_FULLY
        for (int i = 0; i < AT_ONCE * TILES; i++) {
            uint32_t panel = i / TILES, tile = i % TILES;
            if (first + panel >= a.panels) continue;
            const uint4 *own = queries + (tile * a.panels + first + panel) * 2 * WARP + lane;
            uint4 low = own[0], high = own[WARP];
            UNROLL_FULLY
            for (int n = 0; n < 4; n++) multiply_line(scores[tile][n], low, high, lines[panel][n]);
        }
    }
}

template <typename F> DEVICE float across_warps(const float (&values)[WARPS], F join) {
    float4 low = ((const float4 *)values)[0], high = ((const float4 *)values)[1];
    return join(join(join(low.x, low.y), join(low.z, low.w)), join(join(high.x, high.y), join(high.z, high.w)));
}

DEVICE bool has_page(const job &j, uint32_t page) {
    return page >= j.first_page && page < j.end_page;
}

/* Returns where the head's panels are in page number lane % 8 of the segment. If that page is not visible, it gives
 * another page, whose values then get zero weights. */
template <bool Q8> DEVICE uintptr_t page_address(const attention_args &a, const job &j, uint32_t segment) {
    uint32_t page = segment * SEGMENT_PAGES + my_lane() % SEGMENT_PAGES;
    return (uintptr_t)head_panels<Q8>(a, j.item.pages[has_page(j, page) ? page : j.end_page - 1], j.head);
}

DEVICE uint32_t own_line_dim(const attention_args &a, const job &j, int eight) {
    return least(j.slab * SLAB + (eight * WARPS + threadIdx.x / WARP) * 8 + my_lane() / 4, a.head_dim - 1);
}

/* The lane's query n is lane / 4 + 8n, at positions[n]. Calls use(n, its softmax over the segment). */
template <int TILES, bool Q8, typename F>
DEVICE void attend_segment(const attention_args &a, const job &j, uint32_t segment, uintptr_t pages,
                           const uint32_t (&positions)[2 * TILES], F use) {
    workspace<TILES> &w = *shared_at<workspace<TILES>>(0);
    uint32_t lane = my_lane(), warp = my_warp(), first_page = segment * SEGMENT_PAGES;
    float scores[TILES][4][4] = {}, peaks[2 * TILES];
    if (has_page(j, first_page + warp))
        score_page<TILES, Q8>(a, (const uint8_t *)from_lane(pages, warp), shared_at<uint4>(sizeof w), scores);

    uint4 lines[WARPS][OWN_EIGHTS];
    UNROLL_FULLY
    for (int page = 0; page < WARPS; page++) {
        const uint8_t *panels = (const uint8_t *)from_lane(pages, page);
        UNROLL_FULLY
        for (int i = 0; i < OWN_EIGHTS; i++) {
            uint32_t dim = own_line_dim(a, j, i);
            lines[page][i] = {0, 0, 0, 0};
            if (Q8 && !has_page(j, first_page + page)) continue; /* unpacking them all at once would spill */
            lines[page][i] =
                load_line<Q8>(panels + (a.panels + dim / PANEL) * panel_bytes<Q8>(), dim % PANEL, lane % 4, true);
        }
    }

    UNROLL_FULLY
    for (int n = 0; n < 2 * TILES; n++) {
        uint32_t first = first_visible(a, positions[n]), own = (first_page + warp) * PANEL + lane % 4 * 8;
        float peak = NO_PEAK;
        UNROLL_FULLY
        for (int i = 0; i < 8; i++) {
            float &score = scores[n / 2][i / 2][n % 2 * 2 + i % 2];
            if (own + i - first > last_visible(a, j, positions[n]) - first) score = -INFINITY;
            peak = fmaxf(peak, score);
        }
        peak = lanes_max(peak, 4);
        if (lane % 4 == 0) w.peaks[n * 8 + lane / 4][warp] = peak;
    }
    __syncthreads();
    UNROLL_FULLY
    for (int tile = 0; tile < TILES; tile++) {
        uint32_t pairs[2][4];
        UNROLL_FULLY
        for (int low = 0; low < 2; low++) {
            int n = 2 * tile + low;
            float sum = 0, peak = peaks[n] =
                               across_warps(w.peaks[n * 8 + lane / 4], [](float x, float y) { return fmaxf(x, y); });
            UNROLL_FULLY
            for (int i = 0; i < 4; i++) {
                float x = fast_exp(scores[tile][i][low * 2] - peak), y = fast_exp(scores[tile][i][low * 2 + 1] - peak);
                pairs[low][i] = halves_of(x, y);
                sum += x + y;
            }
            sum = lanes_sum(sum, 4);
            if (lane % 4 == 0) w.sums[n * 8 + lane / 4][warp] = sum;
        }
        UNROLL_FULLY
        for (int i = 0; i < 4; i += 2)
            w.weights[tile][warp][i / 2][lane] = {pairs[0][i], pairs[1][i], pairs[0][i + 1], pairs[1][i + 1]};
    }
    __syncthreads();
    UNROLL_FULLY
    for (int tile = 0; tile < TILES; tile++) {
        float sums[OWN_EIGHTS][4] = {};
        UNROLL_FULLY
        for (int page = 0; page < WARPS; page++) {
            uint4 low = w.weights[tile][page][0][lane], high = w.weights[tile][page][1][lane];
            UNROLL_FULLY
            for (int i = 0; i < OWN_EIGHTS; i++) multiply_line(sums[i], low, high, lines[page][i]);
        }
        UNROLL_FULLY
        for (int low = 0; low < 2; low++) {
            int n = 2 * tile + low;
            softmax part = {
                peaks[n], across_warps(w.sums[n * 8 + lane / 4], [](float x, float y) { return x + y; }), {}};
            UNROLL_FULLY
            for (int i = 0; i < OWN_EIGHTS; i++) part.values[i] = {sums[i][low * 2], sums[i][low * 2 + 1]};
            use(n, part);
        }
    }
}

DEVICE uint32_t own_dim(int eight) {
    return (eight * WARPS + threadIdx.x / WARP) * 8 + threadIdx.x % 4 * 2;
}

DEVICE void write_result(const attention_args &a, const job &j, uint32_t query, const softmax &all) {
    if (query >= j.item.queries) return;
    uint32_t row = j.item.first_row + row_of_query(a, j, query), col = col_of_query(a, j, query);
    UNROLL_FULLY
    for (int i = 0; i < OWN_EIGHTS; i++) {
        uint32_t dim = j.slab * SLAB + own_dim(i);
        if (dim < a.head_dim)
            store_pair(a.out, a.rows, row, col + dim,
                       {fast_divide(all.values[i].x, all.sum), fast_divide(all.values[i].y, all.sum)});
    }
}

DEVICE void write_part(attention_part &part, uint32_t query, const softmax &own) {
    if (threadIdx.x < WARP && threadIdx.x % 4 == 0) part.peaks[query] = own.peak, part.sums[query] = own.sum;
    UNROLL_FULLY
    for (int i = 0; i < OWN_EIGHTS; i++) *(float2 *)&part.values[query][own_dim(i)] = own.values[i];
}

DEVICE softmax merge_parts(const attention_part *parts, uint32_t count, uint32_t query) {
    constexpr uint32_t AT_ONCE = 8;
    softmax all = {NO_PEAK, 0, {}};
    NOT_UNROLLED
    for (uint32_t first = 0; first < count; first += AT_ONCE) {
        softmax some[AT_ONCE];
        UNROLL_FULLY
        for (uint32_t p = 0; p < AT_ONCE; p++) {
            const attention_part &part = parts[least(first + p, count - 1)];
            some[p] = {load_past_cache(&part.peaks[query]), load_past_cache(&part.sums[query]), {}};
            UNROLL_FULLY
            for (int i = 0; i < OWN_EIGHTS; i++)
                some[p].values[i] = load_past_cache((const float2 *)&part.values[query][own_dim(i)]);
        }
        UNROLL_FULLY
        for (uint32_t p = 0; p < AT_ONCE; p++)
            if (first + p < count) merge(all, some[p]);
    }
    return all;
}

/* True in the last of `count` blocks to get here, which then sees what the others wrote. */
DEVICE bool arrives_last(uint32_t *arrivals, uint32_t count) {
    __syncthreads();
    bool last = false;
    if (!threadIdx.x) {
        last = arrive_at(arrivals) == count - 1;
        if (last) *arrivals = 0;
    }
    return __syncthreads_or(last);
}

template <int TILES, bool Q8> KERNEL(WARP *WARPS, TILES == 1 ? 2 : 1) attend(IN_PLACE kernel_args args) {
    const attention_args &a = args.attention;
    let_next_kernel_start();
    uint32_t lane = my_lane(), per_item = a.kv_heads * a.slabs, index = blockIdx.x / per_item,
             share = blockIdx.x % per_item;
    if (index >= a.item_count || !a.items[index].queries) return await_earlier_kernels();
    job j = {a.items[index], share / a.slabs, share % a.slabs, 0, 0};
    j.first_page = first_visible(a, j.item.position + row_of_query(a, j, 0)) / PANEL;
    j.end_page = last_visible(a, j, j.item.position + row_of_query(a, j, j.item.queries)) / PANEL + 1;
    uint32_t positions[2 * TILES];
    uintptr_t pages = page_address<Q8>(a, j, j.item.first_segment);
    UNROLL_FULLY
    for (int n = 0; n < 2 * TILES; n++) positions[n] = j.item.position + row_of_query(a, j, n * 8 + lane / 4);

    uint4 *queries = shared_at<uint4>(sizeof(workspace<TILES>));
    for (uint32_t i = threadIdx.x; i < TILES * a.panels * 2 * WARP; i += blockDim.x) queries[i] = {0, 0, 0, 0};
    if (lane == threadIdx.x / WARP && has_page(j, j.item.first_segment * SEGMENT_PAGES + lane))
        prefetch((const void *)pages, 2 * a.panels * panel_bytes<Q8>());
    __syncthreads();
    finish_heads<TILES, Q8>(a, j, queries);
    await_earlier_kernels();
    __syncthreads();

    if constexpr (TILES == 1) {
        uint32_t first_part = share * a.item_count + index - j.item.part;
        attend_segment<TILES, Q8>(a, j, j.item.first_segment, pages, positions, [&](int n, const softmax &own) {
            if (n && j.item.queries <= 8) return;
            softmax all = {NO_PEAK, 0, {}};
            merge(all, own);
            if (j.item.parts == 1)
                write_result(a, j, n * 8 + lane / 4, all);
            else if (n * 8 + lane / 4 < j.item.queries)
                write_part(a.parts[first_part + j.item.part], n * 8 + lane / 4, own);
        });
        if (j.item.parts == 1 || !arrives_last(a.arrivals + first_part, j.item.parts)) return;
        NOT_UNROLLED
        for (uint32_t query = lane / 4; query < j.item.queries; query += 8)
            write_result(a, j, query, merge_parts(a.parts + first_part, j.item.parts, query));
    } else {
        softmax all[2 * TILES];
        UNROLL_FULLY
        for (int n = 0; n < 2 * TILES; n++) all[n] = {NO_PEAK, 0, {}};
        NOT_UNROLLED
        for (uint32_t segment = j.item.first_segment; segment < j.item.end_segment; segment++) {
            uintptr_t next_pages = page_address<Q8>(a, j, segment + 1);
            attend_segment<TILES, Q8>(a, j, segment, pages, positions,
                                      [&](int n, const softmax &own) { merge(all[n], own); });
            pages = next_pages;
        }
        UNROLL_FULLY
        for (int n = 0; n < 2 * TILES; n++) write_result(a, j, n * 8 + lane / 4, all[n]);
    }
}

/* A warp takes one head of one row's keys or values. */
template <bool Q8> KERNEL(WARP *WARPS, 2) store_kv(IN_PLACE kernel_args args) {
    const attention_args &a = args.attention;
    let_next_kernel_start();
    uint32_t task = blockIdx.x * WARPS + my_warp(), row = task / 2 / a.kv_heads;
    if (row >= a.rows) return await_earlier_kernels();
    row_place place = a.places[row];
    uint32_t page = place.pages[place.position / PANEL];
    store_head<Q8>(a, row, task / 2 % a.kv_heads, task % 2, page, place.position % PANEL);
}

const void *store_kv_kernel(bool q8) {
    return q8 ? (const void *)store_kv<true> : (const void *)store_kv<false>;
}

const void *attention_kernel(bool q8, bool prompt) {
    if (prompt)
        return q8 ? (const void *)attend<PROMPT_QUERY_TILES, true> : (const void *)attend<PROMPT_QUERY_TILES, false>;
    return q8 ? (const void *)attend<1, true> : (const void *)attend<1, false>;
}
