/* For a process that reads a zone's bytes, or kubelet's in its place. */
#pragma once

#include "lib/settings.h"

int probes_confine(const struct settings *settings, struct err *e);
