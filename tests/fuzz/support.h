/* What the harnesses share. scripts/fuzz.sh starts each in an empty folder, beside the "../model" of seeds.py. */
#pragma once

#include "base/json.h"
#include "base/mem.h"

#define FUZZ_MODEL "../model"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts, which makes libFuzzer keep the input. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* Whether a call gave PL_OK. A failure must come with its message. */
bool fuzz_succeeded(pl_status status, const pl_error *error);

/* NULL if the input is not JSON. */
json_t *fuzz_parse(const void *data, size_t size);

/* Also true of the JSON that Jansson refuses: a huge number, a NUL in a key. */
bool fuzz_is_json(const buf *text);

/* Writes the bytes and then `zeros` more, which stand in for weights and keep inputs small. */
enum { FUZZ_WEIGHT_BYTES = 1 << 20 };
void fuzz_write_file(const char *name, const void *data, size_t size, size_t zeros);

/* Writes the member called `name` as the file of that name, or removes the file if there is none. */
void fuzz_write_member(const json_t *files, const char *name);

/* Loads a model, and if that succeeds generates a few tokens. */
void fuzz_run_model(const char *path);

/* For a harness whose inputs are JSON: mutations that keep them so. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t fuzz_mutate_json(uint8_t *data, size_t size, size_t max_size, unsigned seed);
#define FUZZ_JSON_INPUTS                                                                                               \
    size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {                       \
        return fuzz_mutate_json(data, size, max_size, seed);                                                           \
    }

/* `state` starts as any seed. */
size_t fuzz_random_below(uint64_t *state, size_t bound);
