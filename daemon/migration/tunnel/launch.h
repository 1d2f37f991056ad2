/* How zoned starts zone-tunnel. */
#pragma once

#define TUNNEL_DIALS "dial"
#define TUNNEL_ACCEPTS "accept"

/* Its arguments. The peer's certificate has to bear one of the names at their end. */
enum { TUNNEL_ROLE = 1, TUNNEL_UID, TUNNEL_CERTIFICATE, TUNNEL_KEY, TUNNEL_AUTHORITY, TUNNEL_FIRST_NAME };

/* A TCP connection, and a socket to zoned, on which it first sends a Greeting. */
enum { TUNNEL_WIRE_FD = 0, TUNNEL_PLAIN_FD = 1 };

enum { TUNNEL_HANDSHAKE_S = 30 };
