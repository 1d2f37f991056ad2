/* What the toolstack and zone-memory say to each other, a struct in each packet. Both are of one release. */
#pragma once

#include "lib/base.h"

enum { MEMORY_STREAM_FD = 0, MEMORY_LINE_FD = 1 };

/* The first packet. */
struct memory_order {
    enum memory_work { MEMORY_SAVE, MEMORY_SEND, MEMORY_RESTORE, MEMORY_RECEIVE, MEMORY_DUMP } work;
    uint32_t domain;
    uint64_t memory;
    uint32_t store_port, console_port; /* to restore or receive */
    unsigned limit_s;                  /* 0 is none */
};

/* AFTER_ROUND and SUSPEND wait for an int, as the xen_sender's functions return it. */
struct memory_report {
    enum { MEMORY_PROGRESS, MEMORY_AFTER_ROUND, MEMORY_SUSPEND, MEMORY_END } kind;
    uint64_t done, total, store_frame;
    struct err failure;
};
