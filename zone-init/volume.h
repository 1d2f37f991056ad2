/* The zone's volumes. Each is mounted once in PID 1's namespace, and containers bind parts of it. */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

#define VOLUMES_MAX 1024

/* In PID 1, around the child that runs volumes_put. Returns 0 while another child has one of the volumes,
 * and 1 once they are the caller's. */
int volumes_take(const PutVolumes *request, struct err *e);
void volumes_give_back(const PutVolumes *request);

/* In a child. */
int volumes_put(const PutVolumes *request, struct err *e);

/* In PID 1, instead of all the above. */
const Hedge__Share__Pages *volume_put_share(const Volume *wanted, struct err *e);

bool volume_is_taken(uint32_t id);
bool volume_is_disk(uint32_t id); /* or an image */
bool volume_is_tmpfs(uint32_t id);

/* For one that is not taken. Containers keep what they have mounted of it, so a disk's extent stays claimed.
 * The second is for a disk, which is written out first, in a child. */
int volume_drop(uint32_t id, struct err *e);
int volume_drop_disk(uint32_t id, struct err *e);

/* Returns its top directory. */
int volume_open(uint32_t id, struct err *e);
