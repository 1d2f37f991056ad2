/* The JSON that describes an image: indexes, manifests and configurations, in OCI's and Docker's forms. */
#pragma once

#include <jansson.h>

#include "daemon/image/channel.h"

enum { DOCUMENT_MAX = 4 << 20, INDEX_DEPTH_MAX = 4 };

struct descriptor {
    const char *digest;
    uint64_t size;
};

/* A field of a structure, or NULL. As in Go, whose programs write these, case is ignored and the last wins.
 */
json_t *json_field(const json_t *object, const char *key);

/* The text of such a field, or "". */
const char *json_text(const json_t *object, const char *key);

/* The text under exactly `key`, or "": for annotations and other maps. */
const char *json_map_text(const json_t *map, const char *key);

/* Each NUL becomes a noncharacter, so no text is cut short and no digest or name with one is valid. */
json_t *document_parse(const char *data, size_t size, struct err *e);

/* Reads a staged blob, and checks its digest. */
json_t *document_load(const char *digest, struct err *e);

int descriptor_parse(const json_t *json, struct descriptor *descriptor, struct err *e);

/* Checks that the blob is staged, and has the size that is stated. */
int descriptor_check_staged(const struct descriptor *descriptor, struct err *e);

bool document_is_index(const json_t *document);

/* False for an entry of an index that is for another platform, or is no image. */
bool index_entry_is_usable(const json_t *entry);

/* The entry that suits this machine best. The error lists the platforms that there are. */
const json_t *index_choose(const json_t *index, struct err *e);

/* Checks every descriptor in the manifest. The result has no names, and is for message_free. */
Hedge__Image__Contents *manifest_contents(const json_t *manifest, const char *digest, struct err *e);

/* For a manifest that manifest_contents accepted: its configuration, then its layers. */
bool manifest_blob(const json_t *manifest, size_t index, struct descriptor *descriptor);

/* Checks the platform, and that there is a valid diff_id for each layer. */
int config_check(const json_t *config, size_t layer_count, struct err *e);
const char *config_diff_id(const json_t *config, size_t layer);

/* Copies what says how to run the image. */
int config_describe(const json_t *config, Hedge__Image__Unpacked *unpacked, struct err *e);
