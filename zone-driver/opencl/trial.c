/* Fails unless OpenCL has a device and our layer is in force. The loader passes over a layer without a word.
 */
#include "zone-driver/opencl/layer.h"

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { PLATFORMS_MAX = 16 };

int main(void)
{
    cl_platform_id platforms[PLATFORMS_MAX];
    cl_device_id device = NULL;
    cl_uint count = 0;
    clGetPlatformIDs(PLATFORMS_MAX, platforms, &count);
    for (cl_uint i = 0; i < count && i < PLATFORMS_MAX && !device; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_ulong memory = 0;
    char name[256] = "";
    if (!device || clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof memory, &memory, NULL)) {
        fputs("OpenCL finds no device; the image needs the card's driver, and `files` its device files\n",
              stderr);
        return EXIT_FAILURE;
    }
    if (memory > strtoull(getenv(LAYER_QUOTA_VARIABLE) ?: "0", NULL, 10)) {
        fputs("OpenCL's loader has not taken the layer that keeps the quotas\n", stderr);
        return EXIT_FAILURE;
    }
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    fprintf(stderr, "sharing %s\n", name);
    return EXIT_SUCCESS;
}
