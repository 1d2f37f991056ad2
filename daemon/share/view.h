/* What a file server sees of the node: one volume, and nothing else. */
#pragma once

#include "lib/base.h"
#include "proto/share.pb-c.h"

#define VIEW_PATH "/v"

/* Finds the source, checks it against the policy and describes it. Unless it is a device, the caller is then
 * alone in a mount namespace that has only the source, at VIEW_PATH. The caller has one thread. */
int view_enter(const Hedge__Share__Order *order, Hedge__Share__Opened *opened, struct err *e);
