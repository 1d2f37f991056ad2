#include "daemon/image/helper/blob.h"

#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/text.h"

#define PARTIAL "partial"

EVP_MD_CTX *hasher_new(void)
{
    EVP_MD_CTX *hasher = EVP_MD_CTX_new();
    if (!hasher || !EVP_DigestInit_ex(hasher, EVP_sha256(), NULL))
        abort();
    return hasher;
}

void hasher_free(EVP_MD_CTX **hasher)
{
    EVP_MD_CTX_free(pointer_take(*hasher));
}

struct digest hasher_finish(EVP_MD_CTX *hasher)
{
    uint8_t hash[DIGEST_HEX_LENGTH / 2];
    if (!EVP_DigestFinal_ex(hasher, hash, NULL) || !EVP_DigestInit_ex(hasher, NULL, NULL))
        abort();
    struct digest digest = {"sha256:"};
    text_hex(hash, sizeof hash, digest.text + strlen(digest.text));
    return digest;
}

struct digest digest_of(const void *data, size_t size)
{
    scoped(hasher_free) EVP_MD_CTX *hasher = hasher_new();
    EVP_DigestUpdate(hasher, data, size);
    return hasher_finish(hasher);
}

int digest_expect(const char *expected, const char *actual, struct err *e)
{
    if (text_equal(expected, actual))
        return 0;
    return err_set(e, EBADMSG, "wrong digest: expected %s, but the content has %s", expected, actual);
}

int blob_begin(struct blob_writer *writer, struct err *e)
{
    blob_writer_close(writer);
    writer->hasher = hasher_new();
    writer->fd = open(PARTIAL, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return writer->fd < 0 ? err_sys(e, "write to the image store") : 0;
}

int blob_append(struct blob_writer *writer, const void *data, size_t size, struct err *e)
{
    if (write_all(writer->fd, data, size) < 0)
        return err_sys(e, "write to the image store");
    EVP_DigestUpdate(writer->hasher, data, size);
    writer->size += size;
    return 0;
}

int blob_finish(struct blob_writer *writer, const char *expected, struct digest *digest, struct err *e)
{
    *digest = hasher_finish(writer->hasher);
    if (expected && digest_expect(expected, digest->text, e) < 0)
        return -1;
    if (blob_size(digest->text) < 0 && rename(PARTIAL, digest_hex(digest->text)) < 0)
        return err_sys(e, "write to the image store");
    return 0;
}

void blob_writer_close(struct blob_writer *writer)
{
    fd_close(&writer->fd);
    hasher_free(&writer->hasher);
    writer->size = 0;
}

int blob_write(const void *data, size_t size, struct digest *digest, struct err *e)
{
    scoped(blob_writer_close) struct blob_writer writer = BLOB_WRITER_INIT;
    if (blob_begin(&writer, e) < 0 || blob_append(&writer, data, size, e) < 0)
        return -1;
    return blob_finish(&writer, NULL, digest, e);
}

int64_t blob_size(const char *digest)
{
    struct stat status;
    return stat(digest_hex(digest), &status) < 0 ? -1 : status.st_size;
}
