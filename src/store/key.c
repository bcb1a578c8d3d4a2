#include "store/key.h"

#include <openssl/evp.h>

bool key_extend(const store_key *before, const void *bytes, size_t length, store_key *out) {
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    bool done = digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL) &&
                EVP_DigestUpdate(digest, before, sizeof *before) && EVP_DigestUpdate(digest, bytes, length) &&
                EVP_DigestFinal_ex(digest, out->bytes, NULL);
    EVP_MD_CTX_free(digest);
    return done;
}

pl_status key_add_text(store_key *key, const char *text, size_t length, pl_error *error) {
    return key_extend(key, text, length, key) ? PL_OK
                                              : error_set(error, PL_ERR_MEMORY, "OpenSSL cannot compute SHA-256");
}
