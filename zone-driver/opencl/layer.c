#include "zone-driver/opencl/layer.h"

#include <CL/cl_layer.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { GRAIN = 4096, DEVICES_MAX = 64 };

static const cl_icd_dispatch *driver;
static cl_ulong quota;
static _Atomic cl_ulong used;

/* No driver spends less than a page on one. */
static cl_ulong cost_of(size_t size)
{
    return size > quota ? CL_ULONG_MAX : roundup((cl_ulong)size, GRAIN);
}

static bool charge(size_t size)
{
    cl_ulong before = used;
    while (cost_of(size) <= quota - before)
        if (atomic_compare_exchange_weak(&used, &before, before + cost_of(size)))
            return true;
    return false;
}

static void on_freed(cl_mem object, void *size)
{
    (void)object;
    used -= cost_of((uintptr_t)size);
}

static cl_int fill_image(cl_command_queue queue, cl_mem image, const cl_image_desc *shape)
{
    size_t region[] = {shape->image_width, 1, 1};
    if (shape->image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
        region[1] = shape->image_array_size;
    else if (shape->image_type != CL_MEM_OBJECT_IMAGE1D)
        region[1] = shape->image_height;
    if (shape->image_type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
        region[2] = shape->image_array_size;
    else if (shape->image_type == CL_MEM_OBJECT_IMAGE3D)
        region[2] = shape->image_depth;
    return driver->clEnqueueFillImage(queue, image, (cl_uint[4]){0}, (size_t[3]){0}, region, 0, NULL, NULL);
}

/* `shape` is NULL for a buffer. */
static cl_int clear(cl_context context, cl_mem object, size_t size, const cl_image_desc *shape)
{
    cl_device_id devices[DEVICES_MAX];
    cl_int result = driver->clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL);
    cl_command_queue queue = result ? NULL : driver->clCreateCommandQueue(context, devices[0], 0, &result);
    if (!queue)
        return result;
    result = shape ? fill_image(queue, object, shape)
                   : driver->clEnqueueFillBuffer(queue, object, (cl_uint[1]){0},
                                                 size % sizeof(cl_uint) ? 1 : sizeof(cl_uint), 0, size, 0,
                                                 NULL, NULL);
    result = result ?: driver->clFinish(queue);
    driver->clReleaseCommandQueue(queue);
    return result;
}

static cl_mem fail(cl_int cause, cl_int *failure)
{
    if (failure)
        *failure = cause;
    return NULL;
}

/* Takes over an object that `size` has been charged for. Its maker's own data needs no clearing. */
static cl_mem hand_out(cl_context context, cl_mem object, size_t size, const void *data,
                       const cl_image_desc *shape, cl_int *failure)
{
    void *label = (void *)(uintptr_t)size; /* NOLINT(performance-no-int-to-ptr) */
    cl_int result = driver->clSetMemObjectDestructorCallback(object, on_freed, label);
    if (result)
        on_freed(object, label);
    else if (!data)
        result = clear(context, object, size, shape);
    if (result)
        driver->clReleaseMemObject(object);
    return result ? fail(result, failure) : object;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *failure)
{
    if (!charge(size))
        return fail(CL_MEM_OBJECT_ALLOCATION_FAILURE, failure);
    cl_mem buffer = driver->clCreateBuffer(context, flags, size, data, failure);
    if (!buffer)
        used -= cost_of(size);
    return buffer ? hand_out(context, buffer, size, data, NULL, failure) : NULL;
}

/* Only the driver knows an image's size. One that is a view of another object has no memory of its own. */
static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *data, cl_int *failure)
{
    cl_mem image = driver->clCreateImage(context, flags, format, shape, data, failure);
    if (!image || shape->buffer)
        return image;
    size_t size = 0;
    if (driver->clGetMemObjectInfo(image, CL_MEM_SIZE, sizeof size, &size, NULL) == CL_SUCCESS &&
        charge(size))
        return hand_out(context, image, size, data, shape, failure);
    driver->clReleaseMemObject(image);
    return fail(CL_MEM_OBJECT_ALLOCATION_FAILURE, failure);
}

/* PoCL's server has no other way to allocate, and uses this one only if it is told to. */
static void *refuse_shared_memory(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
    (void)context, (void)flags, (void)size, (void)alignment;
    return NULL;
}

static cl_int describe_device(cl_device_id device, cl_device_info what, size_t size, void *value,
                              size_t *needed)
{
    cl_int result = driver->clGetDeviceInfo(device, what, size, value, needed);
    if (result == CL_SUCCESS && value &&
        (what == CL_DEVICE_GLOBAL_MEM_SIZE || what == CL_DEVICE_MAX_MEM_ALLOC_SIZE))
        *(cl_ulong *)value = MIN(*(cl_ulong *)value, quota);
    return result;
}

cl_int clGetLayerInfo(cl_layer_info what, size_t size, void *value, size_t *needed)
{
    cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (what != CL_LAYER_API_VERSION || (value && size < sizeof version))
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, &version, sizeof version);
    if (needed)
        *needed = sizeof version;
    return CL_SUCCESS;
}

/* The loader passes on whatever our table leaves out. */
cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *below, cl_uint *our_count,
                   const cl_icd_dispatch **ours)
{
    static const cl_icd_dispatch calls = {.clCreateBuffer = create_buffer,
                                          .clCreateImage = create_image,
                                          .clSVMAlloc = refuse_shared_memory,
                                          .clGetDeviceInfo = describe_device};
    driver = below;
    quota = strtoull(getenv(LAYER_QUOTA_VARIABLE) ?: "0", NULL, 10) / GRAIN * GRAIN;
    *our_count = MIN(count, sizeof calls / sizeof(void *));
    *ours = &calls;
    return CL_SUCCESS;
}
