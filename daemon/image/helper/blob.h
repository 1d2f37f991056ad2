/* SHA-256, and files in the staging directory that are named by it. */
#pragma once

#include <openssl/evp.h>

#include "daemon/image/reference.h"

struct digest {
    char text[DIGEST_SIZE];
};

never_null EVP_MD_CTX *hasher_new(void);
void hasher_free(EVP_MD_CTX **hasher);

/* The hasher starts afresh. */
struct digest hasher_finish(EVP_MD_CTX *hasher);

struct digest digest_of(const void *data, size_t size);

/* Fails with EBADMSG. */
int digest_expect(const char *expected, const char *actual, struct err *e);

/* One at a time, since they share a temporary name. */
struct blob_writer {
    int fd;
    EVP_MD_CTX *hasher;
    uint64_t size;
};

#define BLOB_WRITER_INIT \
    { \
        .fd = -1 \
    }

/* Also restarts a writer that is open. */
int blob_begin(struct blob_writer *writer, struct err *e);
int blob_append(struct blob_writer *writer, const void *data, size_t size, struct err *e);

/* Names the file, unless `expected` is given and is not its digest. */
int blob_finish(struct blob_writer *writer, const char *expected, struct digest *digest, struct err *e);
void blob_writer_close(struct blob_writer *writer);

int blob_write(const void *data, size_t size, struct digest *digest, struct err *e);

/* -1 if there is no such blob. */
int64_t blob_size(const char *digest);
