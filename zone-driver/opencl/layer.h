/* An OpenCL layer between a share's server and the card's driver. It holds the server to a quota of the
 * card's memory, and zeroes what it hands out, since a server that crashes could not do so afterwards. */
#pragma once

/* In bytes. Without it, nothing can be allocated. */
#define LAYER_QUOTA_VARIABLE "HEDGE_GPU_QUOTA"

#define CL_TARGET_OPENCL_VERSION 300
