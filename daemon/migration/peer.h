/* A connection to another node's zoned, through a zone-tunnel. All but peer_cut block. */
#pragma once

#include "daemon/zoned.h"
#include "lib/framed.h"
#include "proto/migration.pb-c.h"

enum { MIGRATION_VERSION = 1 };

#define SAID(kind) HEDGE__MIGRATION__MESSAGE__KIND_##kind

/* A message for the length of a statement: to_peer(PIECE, .piece = &piece). */
#define to_peer(kind, ...) \
    (&(Hedge__Migration__Message){PROTOBUF_C_MESSAGE_INIT(&hedge__migration__message__descriptor), \
                                  .version = MIGRATION_VERSION, .kind_case = SAID(kind), __VA_ARGS__})
#define NO_CONTENT (&(Hedge__Migration__Empty)HEDGE__MIGRATION__EMPTY__INIT)

struct peer {
    struct framed framed;
    pid_t tunnel;
    char name[PEER_NAME_MAX + 1]; /* as its certificate has proved it */
    int timeout_ms;
    bool is_cut;
    bool has_refused; /* the last failure was its own word */
};
#define PEER_INIT \
    { \
        .framed.fd = -1 \
    }

/* Fails with the reason if there is none of that name. */
const struct peer_settings *peer_find(const struct settings *settings, const char *name, struct err *e);

int peer_dial(struct peer *peer, const struct zoned *zoned, const char *name, struct err *e);
int peer_accept(struct peer *peer, const struct zoned *zoned, int connection, struct err *e);
void peer_close(struct peer *peer);

/* From any thread. What it is waiting for fails, and so does all that follows. */
void peer_cut(struct peer *peer);

int peer_send(struct peer *peer, const Hedge__Migration__Message *message, struct err *e);
void peer_refuse(struct peer *peer, const struct err *failure);

/* These return a message to free, or NULL. A `failure` is one here too. */
Hedge__Migration__Message *peer_receive(struct peer *peer, struct err *e);
Hedge__Migration__Message *peer_ask(struct peer *peer, const Hedge__Migration__Message *question,
                                    Hedge__Migration__Message__KindCase answer, struct err *e);

/* Replaces a failure with the peer's own, if it has sent one. */
void peer_explain(struct peer *peer, struct err *e);

/* For what is not framed. */
int peer_make_blocking(const struct peer *peer, struct err *e);
