/* Uses the first OpenCL device as each word of its input says, and prints a line for each. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WORDS = 16384,
    BYTES = WORDS * sizeof(cl_uint),
    MIB = 1 << 20,
    PIECES = 16,
    HOARD_MAX = 1024,
    SIDE = 64
};

static const char *source =
    "kernel void advance(global uint *data, ulong seed) {"
    "    size_t i = get_global_id(0); data[i] = data[i] * 3 + i * seed; }"
    "kernel void mark(global uint *data, ulong seed) { data[get_global_id(0)] = data[get_global_id(0)] ? 1 : 2; }"
    "kernel void crash(global uint *data, ulong place) { *(global volatile uint *)place = data[0]; }";

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_uint expected[WORDS], found[WORDS];

static void check(cl_int result, const char *what)
{
    if (result == CL_SUCCESS)
        return;
    printf("%s has failed with %d\n", what, result);
    _exit(EXIT_FAILURE);
}

static cl_mem make_buffer(void)
{
    cl_int result = 0;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, &result);
    check(result, "a buffer");
    return buffer;
}

static void run(const char *name, cl_mem buffer, cl_ulong number)
{
    cl_int result = 0;
    cl_kernel kernel = clCreateKernel(program, name, &result);
    check(result ?: clSetKernelArg(kernel, 0, sizeof buffer, &buffer) ?: clSetKernelArg(kernel, 1, sizeof number, &number), name);
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){WORDS}, NULL, 0, NULL, NULL), name);
    check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, found, 0, NULL, NULL), "a read");
    clReleaseKernel(kernel);
}

/* Each round builds on what the last has left on the device. */
static void compute(cl_uint seed)
{
    static cl_mem kept;
    if (!kept)
        check(clEnqueueWriteBuffer(queue, kept = make_buffer(), CL_TRUE, 0, BYTES, expected, 0, NULL, NULL),
              "a write");
    run("advance", kept, seed);
    for (cl_uint i = 0; i < WORDS; i++)
        expected[i] = expected[i] * 3 + i * seed;
    puts(memcmp(found, expected, BYTES) == 0 ? "right" : "wrong");
}

/* Counts the words of new buffers that are not zero, and leaves none so. */
static void look(void)
{
    cl_mem buffers[PIECES];
    int count = 0;
    for (int i = 0; i < PIECES; i++) {
        run("mark", buffers[i] = make_buffer(), 0);
        for (int k = 0; k < WORDS; k++)
            count += found[k] != 2;
    }
    for (int i = 0; i < PIECES; i++)
        clReleaseMemObject(buffers[i]);
    printf("%d left over\n", count);
}

static cl_mem make_piece(bool is_image, cl_int *result)
{
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE * 4, .image_height = SIDE * 4};
    static const cl_uint ones[4] = {1, 1, 1, 1};
    cl_mem piece = is_image ? clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, result)
                            : clCreateBuffer(context, CL_MEM_READ_WRITE, MIB, NULL, result);
    if (piece)
        *result = (is_image ? clEnqueueFillImage(queue, piece, ones, (size_t[3]){0},
                                                 (size_t[]){SIDE, SIDE, 1}, 0, NULL, NULL)
                            : clEnqueueFillBuffer(queue, piece, ones, sizeof ones, 0, MIB, 0, NULL, NULL))
                      ?: clFinish(queue);
    return piece;
}

static void hoard(bool as_images)
{
    static cl_mem pieces[HOARD_MAX];
    cl_int result = 0;
    int count = 0;
    while (count < HOARD_MAX && !result)
        pieces[count++] = make_piece(as_images, &result);
    printf("%d MiB, then %d\n", count - 1, result);
    while (count--)
        if (pieces[count])
            clReleaseMemObject(pieces[count]);
}

static void open_device(void)
{
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    cl_ulong memory = 0;
    cl_int result = clGetPlatformIDs(1, &platform, NULL)
                        ?: clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    check(result ?: clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof memory, &memory, NULL),
          "the search for a device");
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &result);
    check(result, "a context");
    queue = clCreateCommandQueue(context, device, 0, &result);
    check(result, "a queue");
    program = clCreateProgramWithSource(context, 1, &source, NULL, &result);
    check(result ?: clBuildProgram(program, 1, &device, "", NULL, NULL), "the build");
    printf("a device of %d MiB\n", (int)(memory / MIB));
}

/* The words: a seed to compute with, look, hoard, images or crash. */
int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    open_device();
    for (char word[32]; scanf("%31s", word) == 1;)
        if (strcmp(word, "look") == 0)
            look();
        else if (strcmp(word, "hoard") == 0 || strcmp(word, "images") == 0)
            hoard(*word == 'i');
        else if (strcmp(word, "crash") == 0)
            run("crash", make_buffer(), sizeof(cl_uint));
        else
            compute((cl_uint)strtoul(word, NULL, 10));
    return EXIT_SUCCESS;
}
