/* An image's index, manifest or configuration. */
#include "daemon/image/helper/manifest.h"
#include "lib/message.h"
#include "tests/fuzz/fuzz.h"

#define DIGEST "sha256:0000000000000000000000000000000000000000000000000000000000000000"

bool fuzz(struct input input)
{
    struct err e;
    json_auto_t *document = document_parse((const char *)input.data, input.size, &e);
    if (!document)
        return false;
    struct descriptor blob;
    if (document_is_index(document)) {
        const json_t *entry = index_choose(document, &e);
        return entry && descriptor_parse(entry, &blob, &e) == 0;
    }
    scoped_message Hedge__Image__Contents *contents = manifest_contents(document, DIGEST, &e);
    for (size_t i = 0; contents && manifest_blob(document, i, &blob); i++)
        require(digest_is_valid(blob.digest));
    if (config_check(document, 1, &e) < 0)
        return contents != NULL;
    require(digest_is_valid(config_diff_id(document, 0)));
    scoped_message Hedge__Image__Unpacked *unpacked =
        message_copy(&(Hedge__Image__Unpacked)HEDGE__IMAGE__UNPACKED__INIT);
    return config_describe(document, unpacked, &e) == 0;
}
