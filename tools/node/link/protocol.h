/* What zonectl and the agent in the root zone say to each other over the multiplexer. */
#pragma once

#include <stdint.h>

#define NODE_PORT_NAME "hedge.node"
#define NODE_FORWARD_VARIABLE "HEDGE_FORWARD" /* port numbers, each followed by a colon */

enum { NODE_FORWARDS_MAX = 16 };

/* What the agent offers. The services that it asks for are the numbers of forwarded ports. */
enum node_service {
    NODE_SERVICE_API,
    NODE_SERVICE_EXEC,
    NODE_SERVICE_SYNC,
    NODE_SERVICE_CRI,
    NODE_SERVICE_TUNNEL,
    NODE_SERVICE_ORCHESTRATOR,
    NODE_SERVICES,
};

/* Asked for in place of a port: the one that the node's NODE_OUTSIDE_PORT names at that moment. */
enum { NODE_OUTSIDE_SERVICE = 0 };

/* The only note. The agent sends it, and the relay returns it with the time filled in. */
struct node_clock_note {
    uint64_t asked_monotonic_ns, realtime_ns;
};

/* Input has credit of its own, so that a signal never waits behind input that the command does not read. */
enum { NODE_EXEC_WINDOW = 512 * 1024, NODE_EXEC_CHUNK = 64 * 1024 };

enum node_exec_frame {
    /* To the agent */
    NODE_EXEC_ARGUMENT, /* one argument, without its NUL */
    NODE_EXEC_TERMINAL, /* the value of TERM; asks for a terminal */
    NODE_EXEC_RESIZE,   /* struct winsize */
    NODE_EXEC_START,
    NODE_EXEC_INPUT,  /* empty at the end of input */
    NODE_EXEC_SIGNAL, /* a number */
    /* From the agent */
    NODE_EXEC_OUTPUT, /* the channel is 1 or 2 */
    NODE_EXEC_CREDIT, /* a number: bytes of input passed on */
    NODE_EXEC_EXIT,   /* a number: the exit code, as a shell gives it */
};

enum node_sync_frame {
    /* To the agent */
    NODE_SYNC_OFFER, /* struct node_sync_offer; answered by WANT or HAVE */
    NODE_SYNC_DATA,  /* after WANT: the contents, or a link's target; empty at the end, answered by HAVE */
    NODE_SYNC_FINISH,
    /* From the agent */
    NODE_SYNC_WANT,
    NODE_SYNC_HAVE,
    NODE_SYNC_DONE,   /* a number: how many files were installed or removed */
    NODE_SYNC_FAILED, /* the reason, in place of any other answer */
};

struct node_sync_offer {
    uint64_t size;
    int64_t modified_s;
    uint32_t modified_ns, mode;
    char path[1024]; /* absolute */
};
