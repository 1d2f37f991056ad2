/* The process of a shared volume's file server, zone-share. All but the first three block. */
#pragma once

#include "daemon/job.h"
#include "proto/share.pb-c.h"

#define SERVER_PROGRAM "zone-share"

/* The caller frees it. */
never_null Hedge__Share__Order *server_order(const struct volume *volume);

/* Returns a pidfd. */
int server_find(const struct volume *volume, struct err *e);

/* How often it has had no room for another open file. */
uint64_t server_count_refusals(const struct volume *volume);

/* These are for job->volume. The first leaves job->pid and job->socket. */
job_work server_start;
job_work server_make_writable;
job_work server_end;

int servers_end(const struct zone *zone, struct err *e);

#define SERVER_ANSWER_MAX (4 * KIB)

/* Blocks. What the policy makes of a DEVICE volume now. The caller frees it. */
Hedge__Share__Opened *server_open_device(const struct zone *zone, const Hedge__V1__Volume *info,
                                         struct err *e);
