/* What each fuzz target has. They run as root, in an empty tmpfs of their own. */
#pragma once

#include "lib/file.h"
#include "lib/text.h"

struct input {
    const uint8_t *data;
    size_t size;
};

/* The target. Returns whether the input was sound, by which the replay knows that its seeds still fit. */
bool fuzz(struct input input);

#define require(condition) ((condition) ? (void)0 : abort())

/* These take from the front, and give zeros or nothing once it has run out. */
static inline struct input take_bytes(struct input *input, size_t size)
{
    struct input taken = {input->data, MIN(size, input->size)};
    input->data += taken.size, input->size -= taken.size;
    return taken;
}

static inline uint8_t take_byte(struct input *input)
{
    return input->size ? *take_bytes(input, 1).data : 0;
}

static inline uint16_t take_number(struct input *input)
{
    uint8_t low = take_byte(input);
    return (uint16_t)(low | take_byte(input) << 8);
}

static inline struct input take_part(struct input *input)
{
    return take_bytes(input, take_number(input));
}

/* The caller frees it. */
static inline char *as_text(struct input input)
{
    return xstrndup((const char *)input.data, input.size);
}

static inline const char *as_file(struct input input, const char *name)
{
    scoped_fd int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    require(fd >= 0 && write_all(fd, input.data, input.size) == 0);
    return name;
}

/* Reads each byte, for the sanitizer to judge. */
static inline void touch(const void *data, size_t size)
{
    if (size)
        free(xmemdup(data, size));
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
