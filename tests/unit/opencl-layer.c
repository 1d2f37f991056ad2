/* The layer, over a driver that hands out used memory. */
#include "zone-driver/opencl/layer.h"

#include <CL/cl_layer.h>

#include "tests/unit/lib-testing.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { PAGE = 4096, PAGES = 8, DIRT = 0xa5 };

struct _cl_mem {
    size_t size;
    void (*on_freed)(cl_mem, void *);
    void *label;
    uint8_t data[];
};

static const cl_icd_dispatch *layer;
static cl_int fill_result, failure;

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *result)
{
    if (!size)
        return *result = CL_INVALID_BUFFER_SIZE, NULL;
    cl_mem buffer = xcalloc(1, sizeof *buffer + size);
    memset(buffer->data, DIRT, buffer->size = size);
    return buffer;
}

static cl_int set_destructor(cl_mem buffer, void (*on_freed)(cl_mem, void *), void *label)
{
    buffer->on_freed = on_freed, buffer->label = label;
    return CL_SUCCESS;
}

static cl_int release(cl_mem buffer)
{
    buffer->on_freed(buffer, buffer->label);
    free(buffer);
    return CL_SUCCESS;
}

static cl_int fill(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t width, size_t offset,
                   size_t size, cl_uint count, const cl_event *after, cl_event *event)
{
    assert_int_equal(size % width, 0);
    for (size_t at = offset; at < offset + size; at += width)
        memcpy(buffer->data + at, pattern, width);
    return fill_result;
}

static cl_int describe_context(cl_context context, cl_context_info what, size_t size, void *value,
                               size_t *needed)
{
    memset(value, 0, size);
    return CL_SUCCESS;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *result)
{
    return (cl_command_queue)&layer;
}

static cl_int succeed(cl_command_queue queue)
{
    return CL_SUCCESS;
}

static int load_layer(void **state)
{
    static const cl_icd_dispatch driver = {.clCreateBuffer = create_buffer,
                                           .clSetMemObjectDestructorCallback = set_destructor,
                                           .clReleaseMemObject = release,
                                           .clEnqueueFillBuffer = fill,
                                           .clGetContextInfo = describe_context,
                                           .clCreateCommandQueue = create_queue,
                                           .clFinish = succeed,
                                           .clReleaseCommandQueue = succeed};
    setenv(LAYER_QUOTA_VARIABLE, "33000", true);
    return clInitLayer(sizeof driver / sizeof(void *), &driver, &(cl_uint){0}, &layer);
}

static cl_mem allocate(size_t size)
{
    return layer->clCreateBuffer(NULL, 0, size, NULL, &failure);
}

static void assert_all_is_free(void)
{
    cl_mem all = allocate(PAGES * PAGE);
    assert_non_null(all);
    assert_null(allocate(1));
    release(all);
}

static void buffers_are_zero_and_stay_within_the_quota(void **state)
{
    static const uint8_t zeroes[3 * PAGE];
    cl_mem held[PAGES + 1] = {0};
    size_t pages = 0;
    for (int round = 0; round < 2000; round++) {
        cl_mem *place = &held[seeded_below(COUNT_OF(held))];
        size_t size = *place ? (*place)->size : 1 + seeded_below(sizeof zeroes);
        if (*place) {
            release(pointer_take(*place));
            pages -= howmany(size, PAGE);
        } else if ((*place = allocate(size))) {
            assert_memory_equal((*place)->data, zeroes, size);
            pages += howmany(size, PAGE);
            assert_true(pages <= PAGES);
        } else {
            assert_int_equal(failure, CL_MEM_OBJECT_ALLOCATION_FAILURE);
            assert_true(pages + howmany(size, PAGE) > PAGES);
        }
    }
    for (size_t i = 0; i < COUNT_OF(held); i++)
        if (held[i])
            release(held[i]);
    assert_all_is_free();
}

static void what_fails_costs_nothing(void **state)
{
    assert_null(allocate(SIZE_MAX));
    assert_null(allocate(0));
    assert_int_equal(failure, CL_INVALID_BUFFER_SIZE);
    fill_result = CL_OUT_OF_RESOURCES;
    assert_null(allocate(PAGE));
    assert_int_equal(failure, CL_OUT_OF_RESOURCES);
    fill_result = CL_SUCCESS;
    assert_all_is_free();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_are_zero_and_stay_within_the_quota),
        cmocka_unit_test(what_fails_costs_nothing),
    };
    return cmocka_run_group_tests_name("opencl-layer", tests, load_layer, NULL);
}
