#include "base/limit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "base/mem.h"

#define UNLIMITED UINT64_MAX

static uint64_t limit_of(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur : UNLIMITED;
}

static void name_limit(limit_words *words, int resource, const char *name) {
    uint64_t bytes = limit_of(resource);
    if (bytes == UNLIMITED) return;
    size_t used = strlen(words->text);
    bool is_large = bytes >= 16 << 20;
    snprintf(words->text + used, sizeof words->text - used, "; the limit on %s is %" PRIu64 " %s", name,
             is_large ? bytes >> 20 : bytes, is_large ? "MiB" : "bytes");
}

limit_words limit_strerror(int number) {
    limit_words words;
    if (strerror_r(number, words.text, sizeof words.text) != 0)
        snprintf(words.text, sizeof words.text, "error %d", number);
    if (number == EFBIG) name_limit(&words, RLIMIT_FSIZE, "a file's size (ulimit -f)");
    return words;
}

limit_words limit_on_memory(void) {
    limit_words words = {""};
    name_limit(&words, RLIMIT_AS, "address space (ulimit -v)");
    name_limit(&words, RLIMIT_DATA, "data (ulimit -d)");
    return words;
}

static uint64_t left_under(int resource, uint64_t used) {
    uint64_t bytes = limit_of(resource);
    return bytes == UNLIMITED ? UNLIMITED : bytes - MIN(bytes, used);
}

uint64_t limit_memory_left(uint64_t address_space, uint64_t data) {
    uint64_t mappable = left_under(RLIMIT_AS, address_space), writable = left_under(RLIMIT_DATA, data);
    return MIN(mappable, writable);
}

uint64_t limit_file_size(void) {
    return limit_of(RLIMIT_FSIZE);
}
