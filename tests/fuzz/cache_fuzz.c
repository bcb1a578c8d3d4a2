/* The input is a file of the disk tier, and also such a file's name. Sealed, it must be accepted; changed after that,
 * refused. */
#include <string.h>

#include "store/entry.h"
#include "support.h"

static void read_as_name(const uint8_t *data, size_t size) {
    char *name = mem_strndup((const char *)data, size), again[ENTRY_NAME_SIZE];
    entry_short_id place;
    if (entry_read_name(name, &place)) {
        entry_write_name(place, again);
        REQUIRE(strcmp(name, again) == 0);
    }
    mem_free(name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_as_name(data, size);
    store_key key = {{1}}, found;
    pl_error error = {0};
    bool accepted = fuzz_succeeded(entry_parse(data, size, &key, &error), &error);
    if (size < ENTRY_HEADER_BYTES) {
        REQUIRE(!accepted);
        return 0;
    }
    uint8_t *sealed = memcpy(mem_alloc(size, 1), data, size);
    entry_seal(sealed, size, &key);
    REQUIRE(!accepted || memcmp(sealed, data, size) == 0);
    REQUIRE(entry_parse(sealed, size, &found, &error) == PL_OK && memcmp(&found, &key, sizeof key) == 0);
    REQUIRE(entry_parse(sealed, size - 1, &found, &error) == PL_ERR_FORMAT);
    sealed[(data[size - 1] * 256u + data[size - 2]) % size] ^= 1 << data[size - 3] % 8;
    REQUIRE(entry_parse(sealed, size, &found, &error) == PL_ERR_FORMAT);
    mem_free(sealed);
    return 0;
}
