/* Aligns a request's output with its predicted output. */
#include "draft/echo.h"

#include "base/mem.h"

/* Once SURE tokens match, no other place is searched for. A match of ANCHORING tokens moves the anchor. In a search, a
 * place within NEARBY tokens after the anchor counts as if it matched a token and a half more. */
enum { SURE = 8, ANCHORING = 4, LONGEST_COMPARED = 16, NEARBY = 32 };

/* For each length of match, the prior chance that the next token also matches, and how many trials that prior is
 * worth. */
static const struct {
    uint32_t least_match;
    float chance, weight;
} GRADES[ECHO_GRADES] = {{0, 0.25f, 2}, {1, 0.4f, 3},   {2, 0.6f, 4},   {3, 0.75f, 4},
                         {4, 0.88f, 8}, {8, 0.95f, 16}, {16, 0.97f, 32}};

static uint32_t grade_of(uint32_t matched) {
    uint32_t grade = ECHO_GRADES - 1;
    while (matched < GRADES[grade].least_match) grade--;
    return grade;
}

static uint32_t match_before(const echo *e, uint32_t place, const pl_token *output, uint32_t length) {
    uint32_t matched = 0, most = MIN(MIN(place, length), LONGEST_COMPARED);
    while (matched < most && e->tokens[place - 1 - matched] == output[length - 1 - matched]) matched++;
    return matched;
}

/* Finds the place in the prediction that best matches the end of the output. Ties go to the first place after the
 * anchor. If nothing matches, the output is assumed to be inserting text at the anchor. */
static void search(echo *e, const pl_token *output, uint32_t length) {
    uint32_t best = 0;
    e->next = e->anchor;
    e->matched = 0;
    for (uint32_t distance = 0, place = e->anchor; distance < e->count; distance++) {
        place = place < e->count ? place + 1 : 1;
        uint32_t matched = match_before(e, place, output, length);
        uint32_t score = 2 * matched + (matched && place > e->anchor && distance < NEARBY ? 3 : 0);
        if (score <= best) continue;
        best = score;
        e->next = place;
        e->matched = matched;
    }
}

void echo_follow(echo *e, const pl_token *output, uint32_t length) {
    bool hit = e->next < e->count && e->tokens[e->next] == output[length - 1];
    e->trials[grade_of(e->matched)] += e->next < e->count;
    e->hits[grade_of(e->matched)] += hit;
    if (hit && e->matched >= SURE) {
        e->next++;
        e->matched++;
    } else {
        search(e, output, length);
    }
    if (e->matched >= ANCHORING) e->anchor = e->next;
}

uint32_t echo_guess(const echo *e, uint32_t most, float *chances) {
    uint32_t count = MIN(most, e->count - e->next);
    /* a match from the very first token is unlikely to be chance */
    bool from_the_start = e->matched && e->matched == e->next;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t grade = grade_of(e->matched + i + (from_the_start ? ANCHORING : 0));
        chances[i] = ((float)e->hits[grade] + GRADES[grade].chance * GRADES[grade].weight) /
                     ((float)e->trials[grade] + GRADES[grade].weight);
    }
    return count;
}
