/* Unix stream sockets, non-blocking and close-on-exec. Both return a descriptor. */
#pragma once

#include <sys/socket.h>

#include "lib/base.h"

/* Replaces what is at `path` with a socket that only its owner can use. */
int socket_listen(const char *path, struct err *e);
int socket_connect(const char *path, struct err *e);

/* Fails with ECANCELED once the client has closed its end. -1 stands for one that never does. */
int socket_check_wanted(int client, struct err *e);

/* Breaks a TCP connection whose peer has gone without a word, within two minutes. Fails with errno set. */
int socket_keep_alive(int fd);
