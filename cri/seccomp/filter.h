/* A filter that is being put together, with runc's reading of rules. */
#pragma once

#include <seccomp.h>

#include "cri/seccomp/seccomp.h"

enum { ARGUMENTS_MAX = 6 };

struct filter {
    scmp_filter_ctx rules;
    uint32_t default_action;
    int newest_64, newest_32; /* the highest number that a rule names */
};

int filter_begin(struct filter *filter, uint32_t default_action, bool with_32_bits, struct err *e);
void filter_free(struct filter *filter);
#define scoped_filter scoped(filter_free) struct filter

/* A name that x86 does not have is passed over, since profiles are written for every architecture. */
int filter_add(struct filter *filter, const char *name, uint32_t action,
               const struct scmp_arg_cmp *conditions, unsigned count, struct err *e);

int filter_compile(const struct filter *filter, ProtobufCBinaryData *program, struct err *e);
