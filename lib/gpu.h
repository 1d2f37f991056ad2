/* The cards under `gpus` in hedge.yaml, and what the daemons tell each other of them: docs/gpus.md. */
#pragma once

#include "lib/config.h"
#include "lib/pci-address.h"
#include "lib/settings.h"

#define GPU_RESOURCE "hedge/gpu"
/* Of a container: the cards and the shares that kubelet has allotted to it, each joined by commas. */
#define GPU_ANNOTATION "hedge/gpus"
#define GPU_SHARE_ANNOTATION "hedge/gpu-shares"

enum { GPUS_MAX = 64 };

extern const struct config_key gpu_keys[];
int gpu_check_address(const void *value, struct err *e);
int gpu_check_file(const void *value, struct err *e);
int gpu_check_last(const struct settings *settings, struct err *e);

struct pci_address gpu_address(const struct gpu_settings *gpu);

/* By its address, as Linux spells it. */
const struct gpu_settings *gpu_find(const struct settings *settings, const char *address);

bool gpu_has_wiper(const struct gpu_settings *gpu);

/* Files that a boot removes. The first names the wiper that was the last to have the card; the second says
 * why its last wipe failed. The caller frees the paths. */
char *gpu_wiped_mark(const struct settings *settings, const char *address);
char *gpu_failure_mark(const struct settings *settings, const char *address);

/* Whether it waits for a wipe, or has a zone. */
bool gpu_is_dirty(const struct settings *settings, const struct gpu_settings *gpu);

/* Fails if the card is gone, or its last wipe has failed. */
int gpu_check_health(const struct settings *settings, const struct gpu_settings *gpu, struct err *e);
