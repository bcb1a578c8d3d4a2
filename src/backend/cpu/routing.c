#include "backend/cpu/routing.h"

#include <string.h>

size_t routing_scratch_bytes(const expert_config *shape) {
    return (2 * (size_t)shape->count + shape->groups) * sizeof(float) + shape->groups_used * sizeof(assignment);
}

/* Finds the `wanted` highest of `count` values, in falling order. Of equal values, the lower number wins. */
static void find_best(const float *values, uint32_t count, uint32_t wanted, assignment *best) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = MIN(i, wanted);
        for (; at && values[i] > best[at - 1].weight; at--)
            if (at < wanted) best[at] = best[at - 1];
        if (at < wanted) best[at] = (assignment){i, .weight = values[i]};
    }
}

/* The softmax keeps the order of the logits, so these choose. */
static void choose_by_softmax(const kernels *k, const expert_config *shape, const float *logits, float *terms,
                              assignment *chosen) {
    find_best(logits, shape->count, shape->used, chosen);
    for (uint32_t i = 0; i < shape->used; i++) terms[i] = chosen[i].weight;
    float peak = k->vocab.max(logits, shape->count), scale = shape->logit_scale != 0 ? shape->logit_scale : 1;
    float sum = k->vocab.exp_sum(terms, shape->used, peak, scale, terms);
    if (!shape->normalises) sum = k->vocab.exp_sum(logits, shape->count, peak, scale, NULL);
    for (uint32_t i = 0; i < shape->used; i++) chosen[i].weight = terms[i] / sum;
}

/* Puts the experts of all but the best groups out of reach. `sums` is scratch, and the best groups follow it. */
static void keep_best_groups(const expert_config *shape, float *merits, float *sums) {
    assignment *best = (assignment *)(sums + shape->groups);
    uint32_t size = shape->count / shape->groups;
    for (uint32_t group = 0; group < shape->groups; group++) {
        assignment two[2] = {0};
        find_best(merits + (size_t)group * size, size, 2, two);
        sums[group] = two[0].weight + two[1].weight;
    }
    find_best(sums, shape->groups, shape->groups_used, best);
    for (uint32_t group = 0; group < shape->groups; group++) {
        bool is_kept = false;
        for (uint32_t i = 0; i < shape->groups_used; i++) is_kept |= best[i].expert == group;
        for (uint32_t i = 0; !is_kept && i < size; i++) merits[group * size + i] = -INFINITY;
    }
}

/* An expert's *merit* chooses it, and its score weights it. */
static void choose_by_sigmoid(const kernels *k, const backend_experts *experts, const float *logits, float *scores,
                              assignment *chosen) {
    const expert_config *shape = &experts->shape;
    float *merits = scores + shape->count;
    memcpy(merits, logits, shape->count * sizeof *merits);
    if (shape->logit_cap != 0) k->scaled_tanh(merits, shape->count, 1 / shape->logit_cap, shape->logit_cap);
    for (uint32_t i = 0; i < shape->count; i++) scores[i] = 1;
    k->sigmoid_gate(merits, scores, shape->count);
    memcpy(merits, scores, shape->count * sizeof *merits);
    if (experts->selection_bias) k->blend(merits, 1, experts->selection_bias->values, 1, shape->count);
    if (shape->groups_used < shape->groups) keep_best_groups(shape, merits, merits + shape->count);
    find_best(merits, shape->count, shape->used, chosen);

    float sum = 0;
    for (uint32_t i = 0; i < shape->used; i++) sum += scores[chosen[i].expert];
    float divisor = shape->normalises ? sum + shape->sum_epsilon : 1;
    for (uint32_t i = 0; i < shape->used; i++) chosen[i].weight = scores[chosen[i].expert] / divisor;
}

void route_row(const kernels *k, const backend_experts *experts, const float *logits, uint32_t row, void *scratch,
               assignment *chosen) {
    const expert_config *shape = &experts->shape;
    if (shape->scoring == SCORING_SOFTMAX)
        choose_by_softmax(k, shape, logits, scratch, chosen);
    else
        choose_by_sigmoid(k, experts, logits, scratch, chosen);
    for (assignment *a = chosen; a < chosen + shape->used; a++) {
        a->row = row;
        if (experts->scales) a->weight *= experts->scales->values[a->expert];
        if (shape->weight_scale != 0) a->weight *= shape->weight_scale;
    }
}
