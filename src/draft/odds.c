/* Calibration in two stages: a table by confidence over all requests, then a correction for the request at hand. */
#include "draft/odds.h"

#include "base/mem.h"

static const float bin_starts[ODDS_BINS] = {0, 0.06f, 0.12f, 0.2f, 0.3f, 0.42f, 0.55f, 0.7f, 0.82f, 0.9f, 0.95f, 0.98f};

/* A tally is multiplied by its MEMORY at each proposal, so that it forgets. Its WEIGHT is how many proposals it takes
 * for the tally to count as much as the estimate that it corrects. */
static const float TABLE_MEMORY = 0.995f, REQUEST_MEMORY = 0.94f, TABLE_WEIGHT = 8, REQUEST_WEIGHT = 4;

static const float LEAST_CHANCE = 0.001f, MOST_CHANCE = 0.997f, FIRST_ACCEPTANCE = 0.7f;

static uint32_t bin_of(float confidence) {
    uint32_t bin = ODDS_BINS - 1;
    while (confidence < bin_starts[bin]) bin--;
    return bin;
}

static float table_chance(const odds_table *table, odds_claim claim) {
    const odds_tally *bin = &table->bins[claim.sampled][claim.source][bin_of(claim.confidence)];
    float chance = claim.confidence + (bin->hits - bin->expected) / (bin->trials + TABLE_WEIGHT);
    return MIN(MAX(chance, LEAST_CHANCE), MOST_CHANCE);
}

float odds_chance(const odds_table *table, const odds_tally *request, odds_claim claim) {
    float chance = table_chance(table, claim);
    float hit = chance * (request->hits + REQUEST_WEIGHT) / (request->expected + REQUEST_WEIGHT);
    float miss = (1 - chance) * (request->trials - request->hits + REQUEST_WEIGHT) /
                 (request->trials - request->expected + REQUEST_WEIGHT);
    return hit / (hit + miss);
}

static float rate(const odds_tally *tally, float otherwise) {
    return (tally->hits + REQUEST_WEIGHT * otherwise) / (tally->trials + REQUEST_WEIGHT);
}

float odds_acceptance(const odds_table *table, const odds_tally *request) {
    return rate(request, rate(&table->overall, FIRST_ACCEPTANCE));
}

static void note(odds_tally *tally, float memory, float expected, bool hit) {
    *tally = (odds_tally){tally->trials * memory + 1, tally->hits * memory + (float)hit,
                          tally->expected * memory + expected};
}

void odds_note(odds_table *table, odds_tally *request, odds_claim claim, bool hit) {
    note(request, REQUEST_MEMORY, table_chance(table, claim), hit);
    note(&table->bins[claim.sampled][claim.source][bin_of(claim.confidence)], TABLE_MEMORY, claim.confidence, hit);
    note(&table->overall, TABLE_MEMORY, 0, hit);
}

/* Previews are rare, so each one counts double. */
void odds_note_guess(odds_table *table, odds_tally *request, bool hit) {
    note(request, REQUEST_MEMORY, hit, hit);
    note(request, REQUEST_MEMORY, hit, hit);
    note(&table->overall, TABLE_MEMORY, 0, hit);
}
