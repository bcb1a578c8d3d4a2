/* Two small networks that weigh the candidates for the next token. Their weights come from tools/fit_lookup.py. */
#pragma once

#include "draft/lookup/evidence.h"

/* Fills in the probability that each candidate is right, and returns the index of the likeliest. With no candidates
 * that is 0, and chances[0] is 0. */
uint32_t ranker_weigh(const evidence *e, float chances[EVIDENCE_MAX_CANDIDATES]);

/* The same for what hunch_gather found. */
uint32_t ranker_weigh_hunches(const evidence *e, float chances[EVIDENCE_MAX_CANDIDATES]);
