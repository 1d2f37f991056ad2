/* What the ends of the channel to a GPU zone agree on: docs/shared-gpus.md. */
#pragma once

#include <stdint.h>

#define GPU_SHARE_RESOURCE "hedge/gpu-share"
#define GPU_SERVER_IMAGE "hedge/opencl:default"
#define GPU_SERVER_HOME "/opt/hedge"

/* PoCL's client finds its server by these. The address is on its zone's loopback. */
#define GPU_CLIENT_ENVIRONMENT "POCL_DEVICES=remote", "POCL_REMOTE0_PARAMETERS=127.0.2.1:10998/0"
#define GPU_CHANNEL_ADDRESS 0x7f000201U

enum {
    GPU_SHARES_MAX = 16,
    GPU_FIRST_PORT = 10998, /* for commands; the next is for bulk data */
    GPU_PORTS = 2,
    GPU_CONNECTIONS_MAX = 4 * GPU_PORTS, /* of one share */
    GPU_FIRST_LISTENER = 101,            /* as Dial.listener counts them */
};

/* zoned sends this first, on each connection to GPU_FIRST_PORT in the GPU zone. */
struct gpu_greeting {
    uint8_t share, port; /* both from 0 */
    uint8_t zone[16];    /* the id of the share's user */
};
