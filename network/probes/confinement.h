/* For a process that reads a zone's bytes, or kubelet's in its place. */
#pragma once

#include "lib/base.h"

int probes_confine_calls(struct err *e);
