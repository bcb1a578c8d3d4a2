/* Attention over chosen groups of positions, on the CPU.
 *
 * A row's groups are copied, in order, into scratch pages, where they look like a short sequence of their own, and
 * ordinary attention does the rest. So the cost does not grow with the context. The early rows of a sequence, which see
 * every group, need no copy. */
#include <string.h>

#include "backend/cpu/ops.h"

enum { WAVE_ROWS = 16 /* the most whose copies are held at one time */, PLAN_SCRATCH = 2, PAGE_SCRATCH };

/* A row that has chosen its groups. */
typedef struct {
    const uint32_t *pages; /* of its sequence */
    uint32_t row, position;
} sparse_row;

typedef struct {
    const sparse_attend_op *op;
    uint32_t chosen, group_size;
    uint32_t row_pages;        /* scratch pages for each row */
    backend_state_pool copies; /* the scratch pages, as a pool of one layer */
    const uint32_t *page_ids;  /* 0, 1, 2 and so on */
    sparse_row rows[WAVE_ROWS];
    uint32_t row_count;
} sparse_job;

/* How many positions a row sees: those of its chosen groups, and those of its unfinished one. */
static uint32_t seen_by(const sparse_job *job, const sparse_row *row) {
    return job->chosen * job->group_size + (row->position + 1) % job->group_size;
}

/* Where a group lies in the cache: its page's panels for one head, and its first position in that page. */
typedef struct {
    const uint8_t *panels;
    size_t slot;
} group_place;

/* Fills one panel of a scratch page. Positions are columns of the keys' panels, and rows of the values'. */
static void fill_panel(const sparse_job *job, const group_place *groups, size_t count, size_t panel, uint8_t *to) {
    const backend_state_pool *kv = &job->copies;
    bool is_q8 = kv->shape.kv.type == KV_Q8_0;
    size_t value = is_q8 ? 1 : sizeof(uint16_t), line = PANEL * value, size = job->group_size;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *from = groups[i].panels + panel * kv->panel_bytes;
        size_t slot = groups[i].slot;
        if (panel < kv->panels)
            copy_strided(to + i * size * value, line, from + slot * value, line, PANEL, size * value);
        else
            memcpy(to + i * size * line, from + slot * line, size * line);
        if (is_q8)
            memcpy(((q8_panel *)to)->scales + i * size, ((const q8_panel *)from)->scales + slot,
                   size * sizeof(uint16_t));
    }
}

/* Fills a k12v8 tile of a scratch page. A group has at least two positions, which lie side by side in a value's word.
 */
static void fill_tile(const sparse_job *job, const group_place *groups, size_t count, uint8_t *to) {
    const size_t size = job->group_size, line = sizeof(uint32_t[PANEL]), dim = job->copies.padded.dim;
    const size_t values = integer_second_part_at(job->copies.padded), panel = (size_t)PANEL * PAGE_TOKENS;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *from = groups[i].panels;
        size_t slot = groups[i].slot, place = i * size;
        copy_strided(to + 2 * place, TILE_SCALE_BYTES / 2, from + 2 * slot, TILE_SCALE_BYTES / 2, 2, 2 * size);
        copy_strided(to + TILE_SCALE_BYTES + 4 * place, line, from + TILE_SCALE_BYTES + 4 * slot, line,
                     integer_key_bytes(dim) / line, 4 * size);
        for (size_t at = values; at < values + dim * PAGE_TOKENS; at += panel) {
            uint8_t *quad = to + at + place / 4 * line;
            if (size >= 4)
                memcpy(quad, from + at + slot / 4 * line, size / 4 * line);
            else
                copy_strided(quad + place % 4, 4, from + at + slot / 4 * line + slot % 4, 4, PANEL, size);
        }
    }
}

static void fill_page(void *context, uint32_t page, uint32_t thread) {
    (void)thread;
    const sparse_job *job = context;
    const attend_op *attend = &job->op->attend;
    const backend_state_pool *copies = &job->copies;
    const sparse_row *row = &job->rows[page / job->row_pages];
    const float *numbers = buffer_row(job->op->groups.numbers, row->row);
    uint32_t first = page % job->row_pages * PAGE_TOKENS, end = MIN(first + PAGE_TOKENS, seen_by(job, row));
    for (uint32_t head = 0; head < copies->shape.kv.kv_heads; head++) {
        group_place groups[PAGE_TOKENS];
        size_t count = 0;
        for (uint32_t index = first / job->group_size; index * job->group_size < end; index++) {
            uint32_t group = index < job->chosen ? (uint32_t)numbers[index] : row->position / job->group_size;
            uint32_t start = group * job->group_size;
            groups[count++] = (group_place){kv_head(attend->pool, row->pages[start / PAGE_TOKENS], attend->layer, head),
                                            start % PAGE_TOKENS};
        }
        uint8_t *to = kv_head(copies, page, 0, head);
        if (copies->is_integer) fill_tile(job, groups, count, to);
        for (size_t panel = 0; !copies->is_integer && panel < (size_t)2 * copies->panels; panel++)
            fill_panel(job, groups, count, panel, to + panel * copies->panel_bytes);
    }
}

static void attend_over(cpu_backend *cpu, attend_op attend, const batch_span *spans, uint32_t count) {
    const batch rows = {.spans = spans, .span_count = count};
    if (count && !cpu->out_of_memory) cpu_attend(cpu, &(backend_op){OP_ATTEND, &rows, .attend = attend});
}

static void run_wave(cpu_backend *cpu, sparse_job *job) {
    batch_span spans[WAVE_ROWS];
    for (uint32_t i = 0; i < job->row_count; i++)
        spans[i] = (batch_span){job->rows[i].row, 1, seen_by(job, &job->rows[i]) - 1,
                                .pages = job->page_ids + (size_t)i * job->row_pages};
    pool_for(cpu->pool, job->row_count * job->row_pages, fill_page, job);
    attend_op attend = job->op->attend;
    attend.pool = &job->copies;
    attend.layer = 0;
    attend_over(cpu, attend, spans, job->row_count);
    job->row_count = 0;
}

static void attend_late_rows(cpu_backend *cpu, const backend_op *op, uint32_t first_late) {
    const sparse_attend_op *sparse = &op->sparse_attend;
    sparse_job job = {sparse, sparse->groups.numbers->cols, sparse->groups.size, .copies = *sparse->attend.pool};
    job.row_pages = (uint32_t)ceil_div(first_late, PAGE_TOKENS);
    job.copies.page_bytes /= job.copies.shape.layers;
    if (job.copies.is_integer) job.copies.gains = kv_gains(&job.copies, sparse->attend.layer, 0, false);

    /* With one row for each thread, the copies are still in the cache when they are read. */
    uint32_t wave_rows = MIN(MIN(WAVE_ROWS, op->rows), pool_threads(cpu->pool)), pages = wave_rows * job.row_pages;
    if (!cpu_reserve(cpu, &cpu->scratch[PLAN_SCRATCH], pages * sizeof(uint32_t)) ||
        !cpu_reserve(cpu, &cpu->scratch[PAGE_SCRATCH], pages * job.copies.page_bytes))
        return;
    uint32_t *page_ids = (uint32_t *)cpu->scratch[PLAN_SCRATCH].data;
    for (uint32_t page = 0; page < pages; page++) page_ids[page] = page;
    job.page_ids = page_ids;
    job.copies.pages = cpu->scratch[PAGE_SCRATCH].data;

    for (const batch_span *span = op->batch->spans; span < op->batch->spans + op->batch->span_count; span++) {
        for (uint32_t at = MAX(span->position, first_late); at < span->position + span->row_count; at++) {
            job.rows[job.row_count++] = (sparse_row){span->pages, span->first_row + at - span->position, at};
            if (job.row_count == wave_rows) run_wave(cpu, &job);
        }
    }
    if (job.row_count) run_wave(cpu, &job);
}

void cpu_sparse_attend(cpu_backend *cpu, const backend_op *op) {
    const chosen_groups *groups = &op->sparse_attend.groups;
    uint32_t first_late = first_sparse_position(groups->numbers->cols, groups->size), count = 0;
    if (!cpu_reserve(cpu, &cpu->scratch[PLAN_SCRATCH], op->batch->span_count * sizeof(batch_span))) return;
    batch_span *early = (batch_span *)cpu->scratch[PLAN_SCRATCH].data;
    bool has_late_rows = false;
    for (const batch_span *span = op->batch->spans; span < op->batch->spans + op->batch->span_count; span++) {
        has_late_rows |= span->position + span->row_count > first_late;
        if (span->position >= first_late) continue;
        early[count] = *span;
        early[count++].row_count = MIN(span->row_count, first_late - span->position);
    }
    attend_over(cpu, op->sparse_attend.attend, early, count);
    if (has_late_rows) attend_late_rows(cpu, op, first_late);
}
