#include "server/http/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "paceline/paceline.h"

/* Steps `*list` past its next item. False at the end. */
static bool next_item(const char **list, pl_string *item) {
    if (!*list) return false;
    *list += strspn(*list, ", ");
    *item = (pl_string){*list, strcspn(*list, ",")};
    *list += item->length;
    return item->length > 0;
}

static bool equals_any_case(pl_string item, const char *text) {
    return strlen(text) == item.length && strncasecmp(item.data, text, item.length) == 0;
}

static bool lists(const char *list, const char *text) {
    for (pl_string item; next_item(&list, &item);) {
        if (item.data[item.length - 1] == '/') item.length--;
        if (equals_any_case(item, text) || equals_any_case(item, "*")) return true;
    }
    return false;
}

/* Digests are compared, so that not even the length shows. */
static bool is_key(const char *keys, const char *offered, key_digest *digest) {
    key_digest wanted;
    _Static_assert(sizeof wanted.bytes == SHA256_DIGEST_LENGTH, "a digest is SHA-256's");
    if (!offered || !SHA256((const unsigned char *)offered, strlen(offered), digest->bytes)) return false;
    bool found = false;
    for (pl_string key; next_item(&keys, &key);)
        found |= SHA256((const unsigned char *)key.data, key.length, wanted.bytes) &&
                 CRYPTO_memcmp(wanted.bytes, digest->bytes, sizeof wanted.bytes) == 0;
    return found;
}

bool access_find_key(const char *keys, const char *header, const char *scheme, key_digest *found) {
    size_t length = scheme ? strlen(scheme) : 0;
    if (header && length && strncasecmp(header, scheme, length) == 0 && header[length] == ' ') header += length + 1;
    return is_key(keys, header, found);
}

bool access_allows_origin(const char *origins, const char *origin, const char *host) {
    if (!origin || lists(origins, origin)) return true;
    const char *authority = strstr(origin, "://");
    return authority && host && strcasecmp(authority + 3, host) == 0;
}

/* "name:80" and "[::1]:80" become "name" and "::1". */
static void strip_port(const char *host, char *name, size_t size) {
    bool bracketed = host[0] == '[';
    snprintf(name, size, "%.*s", (int)strcspn(host + bracketed, bracketed ? "]" : ":"), host + bracketed);
}

bool access_allows_host(const char *hosts, const char *listening_host, bool loopback, const char *host) {
    if (!host || (!loopback && !hosts)) return true;
    char name[300]; /* longer than any name in the DNS */
    strip_port(host, name, sizeof name);
    if (lists(hosts, name) || lists(hosts, host)) return true;
    if (strcasecmp(name, "localhost") == 0 || strcasecmp(name, listening_host) == 0) return true;
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, name, &v4) == 1) return !loopback || ntohl(v4.s_addr) >> 24 == 127;
    return inet_pton(AF_INET6, name, &v6) == 1 && (!loopback || IN6_IS_ADDR_LOOPBACK(&v6));
}
