/* Reads the settings of hashed n-gram embeddings. config.json gives the recipe for the hash's constants, and GGUF gives
 * the constants themselves. */
#pragma once

#include "config/reader.h"
#include "layers/ngram.h"

typedef struct {
    block_set blocks; /* those that begin by adding embeddings */
    ngram_lookup_layer lookup;
    ngram_injection_layer injection;

    /* The recipe. Each block's constants continue from those of the one before. */
    uint64_t seed, next_size;
    uint32_t row_multiple;
} ngram_settings;

ngram_settings read_ngrams(config_reader *r, uint32_t streams);

/* Adds the lookup and the injection if this block has them. Call it for each block in order. */
void add_ngram_layers(config_reader *r, ngram_settings *ngrams, uint32_t block);
