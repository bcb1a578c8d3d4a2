/* Weighs the evidence with a network of one small hidden layer, fitted to recorded replies by tools/fit_lookup.py. */
#pragma once

#include "draft/lookup/evidence.h"

/* The likeliest candidate and the chance that it is right, or NULL if there is none. */
const evidence_candidate *ranker_choose(const evidence *e, float *chance);
