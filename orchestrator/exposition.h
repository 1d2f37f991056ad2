/* Prometheus's text format. All of a family's samples have to follow its heading. */
#pragma once

#include <stdio.h>

#include "lib/base.h"
#include "proto/operations.pb-c.h"

struct exposition {
    FILE *out;
    const char *family;
};

/* Name, value, name, value ..., ending with NULL. The values may be any text. */
#define labels_of(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `name` comes after "hedge_". One that ends in _total is a counter, and one in _duration_seconds a
 * histogram. */
void expose_family(struct exposition *exposition, const char *name, const char *help);

/* `labels` may be NULL. */
void expose_sample(const struct exposition *exposition, const char *const *labels, double value);
void expose_histogram(const struct exposition *exposition, const char *const *labels,
                      const Hedge__V1__Tally *tally);

/* A family of one sample. */
void expose_single(struct exposition *exposition, const char *name, const char *help, double value);
