/* What zone-net's clients need beside proto/network.proto. */
#pragma once

#include "lib/message.h"
#include "proto/network.pb-c.h"

#define ZONE_NET_SOCKET "zone-net.sock" /* in the runtime directory */
#define ZONE_NET_RECORDS "networks"     /* in the state directory, with a file for each zone's UUID */
#define ZONE_NET_LOANS "loans"          /* likewise, for zones that have taken their addresses along */
#define FILTER_RECORDS "filters"        /* likewise, in the runtime directory */
#define ZONE_NET_MESSAGE_MAX (4 * MIB)

#define NET_REQUEST(kind) HEDGE__NET__REQUEST__KIND_##kind
#define NET_ANSWER(kind) HEDGE__NET__ANSWER__KIND_##kind

/* Messages for the length of a statement: net_answer(ALARM, .alarm = &alarm). */
#define net_request(kind, ...) \
    (&(Hedge__Net__Request){PROTOBUF_C_MESSAGE_INIT(&hedge__net__request__descriptor), \
                            .kind_case = NET_REQUEST(kind), __VA_ARGS__})
#define net_answer(kind, ...) \
    (&(Hedge__Net__Answer){PROTOBUF_C_MESSAGE_INIT(&hedge__net__answer__descriptor), \
                           .kind_case = NET_ANSWER(kind), __VA_ARGS__})

enum { HTTPS_PROBES_MAX = 32, PROBE_REQUEST_MAX = 4096 };

static inline bool net_probe_is_among(const Hedge__Net__HttpsProbe *probe, const Hedge__Net__Probes *known)
{
    for (size_t i = 0; i < known->n_https; i++)
        if (message_equal(known->https[i], probe))
            return true;
    return false;
}

/* How long a stream of answers waits for a client that does not read. */
enum { READER_WAIT_MS = 600000 };
