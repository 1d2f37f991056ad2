/* Seccomp profiles become classic BPF here, so that a zone has only to load them. The caller frees the data.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/base.h"

/* RuntimeDefault, for a container with these capabilities. */
int seccomp_default_program(uint64_t capabilities, ProtobufCBinaryData *program, struct err *e);

/* A profile in the OCI's JSON. `logs` says whether it asks for refused calls to be logged. */
int seccomp_file_program(const char *path, ProtobufCBinaryData *program, bool *logs, struct err *e);
