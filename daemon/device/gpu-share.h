/* A zone's share of a GPU, and its channel to the GPU's zone: docs/shared-gpus.md. */
#pragma once

#include "daemon/zone.h"

/* Chooses a free share of that driver's GPU for a new zone, and points `info` at it. "" asks for none. */
int gpu_share_admit(struct zoned *zoned, const char *driver, Hedge__V1__GpuShare *share,
                    Hedge__V1__Zone *info, struct err *e);

/* NULL unless it starts or runs. */
struct zone *gpu_share_find_server(struct zoned *zoned, const char *driver);

/* Joins each connection that the zone makes to its channel to one in the GPU's zone. */
void gpu_channel_advance(struct zone *zone);
void gpu_channel_stop(struct zone *zone);
