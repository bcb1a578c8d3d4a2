/* Ranks a batch's proposals by their chance of being accepted, and finds how many of them give the fastest round. */
#include "draft/depth.h"

#include <math.h>

#include "base/mem.h"

/* In a batch, a right guess saves a pass only if its stream is the last to finish, while a wrong guess delays every
 * stream. So the cost of extra rows is counted again, up to this many times, in proportion to how many of them are
 * expected to be wrong and how many streams they do not help. */
static const float WASTE_SURCHARGE = 2;

/* The batch's proposals, the likeliest first. Those of one stream keep their order, since survival never rises. */
typedef struct {
    uint32_t count;
    uint32_t streams[COST_MAX_EXTRA];
    float survival[COST_MAX_EXTRA];
    bool is_first[COST_MAX_EXTRA]; /* of its stream */
} ranking;

typedef struct {
    uint32_t rows;
    float speed; /* the tokens that each stream emits in the time of one plain pass */
} choice;

float depth_expected_tokens(const float *survival, uint32_t length) {
    float sum = 0;
    for (uint32_t i = 0; i < length; i++) sum += survival[i];
    return sum;
}

/* The survival of the stream's first proposal that has not been ranked yet, or a negative number if there is none. */
static float next_survival(const depth_stream *s, uint32_t draft_depth) {
    if (!s->redrafted) return s->depth < s->length ? s->survival[s->depth] : -1;
    return s->depth < MIN(draft_depth, s->room) ? powf(s->acceptance, (float)s->depth + 1) : -1;
}

/* Ranks the proposals. A stream that would do better with `draft_depth` new proposals than with those it has is ranked
 * as if it had the new ones. */
static ranking rank_proposals(depth_stream *streams, uint32_t count, uint32_t most_rows, uint32_t draft_depth) {
    for (depth_stream *s = streams; s < streams + count; s++) {
        float drafted = 0;
        for (uint32_t i = 0; i < MIN(draft_depth, s->room); i++) drafted = s->acceptance * (1 + drafted);
        s->redrafted = drafted > depth_expected_tokens(s->survival, s->length);
        s->depth = 0;
    }
    ranking ranked = {0};
    for (; ranked.count < most_rows; ranked.count++) {
        float best = -1;
        for (uint32_t i = 0; i < count; i++) {
            float survival = next_survival(&streams[i], draft_depth);
            if (survival <= best) continue;
            best = ranked.survival[ranked.count] = survival;
            ranked.streams[ranked.count] = i;
        }
        if (best < 0) break;
        ranked.is_first[ranked.count] = !streams[ranked.streams[ranked.count]].depth++;
    }
    return ranked;
}

/* The cost of a pass rises in steps with its rows, so every number of rows is tried. */
static choice best_choice(const ranking *ranked, uint32_t streams, const depth_terms *terms, float call_cost) {
    choice best = {0, 1 / (terms->pass[0] + terms->spent + call_cost)};
    float accepted = 0, bar = best.speed * (1 + DEPTH_LEAST_GAIN);
    float surcharge = WASTE_SURCHARGE * (1 - 1 / (float)MAX(streams, 1));
    for (uint32_t rows = 1, helped = 0; rows <= ranked->count; rows++) {
        accepted += ranked->survival[rows - 1];
        helped += ranked->is_first[rows - 1];
        float useful = accepted / (float)rows * (float)helped / (float)streams;
        float wasted = (terms->pass[rows] - terms->pass[0]) * (1 - useful);
        float cost = terms->pass[rows] + surcharge * wasted + terms->spent + call_cost;
        float speed = (1 + accepted / (float)streams) / cost;
        if (speed > MAX(best.speed, bar)) best = (choice){rows, speed};
    }
    return best;
}

static void keep_first(depth_stream *streams, const ranking *ranked, uint32_t rows) {
    for (uint32_t i = rows; i < ranked->count; i++) streams[ranked->streams[i]].depth--;
}

void depth_allocate(depth_stream *streams, uint32_t count, const depth_terms *terms) {
    ranking ranked = rank_proposals(streams, count, terms->most_rows, 0);
    keep_first(streams, &ranked, best_choice(&ranked, count, terms, 0).rows);
}

void depth_allocate_all(depth_stream *streams, uint32_t count, uint32_t most_rows) {
    rank_proposals(streams, count, most_rows, 0);
}

depth_plan depth_plan_draft(depth_stream *streams, uint32_t count, const depth_terms *terms, const float *call_cost,
                            uint32_t deepest, float least_gain) {
    ranking ranked = rank_proposals(streams, count, terms->most_rows, 0);
    float speed_without = best_choice(&ranked, count, terms, 0).speed;
    choice best = {0, speed_without * (1 + least_gain)};
    uint32_t best_depth = 0;
    for (uint32_t depth = 1; depth <= deepest; depth++) {
        ranked = rank_proposals(streams, count, terms->most_rows, depth);
        choice drafted = best_choice(&ranked, count, terms, call_cost[depth]);
        if (drafted.speed <= best.speed) continue;
        best = drafted;
        best_depth = depth;
    }
    ranked = rank_proposals(streams, count, terms->most_rows, best_depth);
    keep_first(streams, &ranked, best.rows);
    for (depth_stream *s = streams; s < streams + count; s++)
        if (!s->redrafted) s->depth = 0;
    if (!best_depth) return (depth_plan){0};
    float step_cost = (call_cost[best_depth] + terms->pass[best.rows] - terms->pass[0]) / (float)best_depth;
    return (depth_plan){1 - speed_without / best.speed, best.speed * step_cost};
}
