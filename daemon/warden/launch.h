/* How zoned starts a warden: as root, for a domain that is built, running or crashed, one at a time.
 *
 *   zone-warden --zone UUID --domain ID --console-port N --uid U --log-size BYTES
 *
 * The domain needs its console page under GNTTAB_RESERVED_CONSOLE, and a xenstore directory `data` that it
 * may write. Standard error is the journal. The warden exits with 0 after `finish` or SIGTERM. While it lives
 * it maps the domain's pages, so a destroyed domain lingers until then. */
#pragma once

#include "lib/base.h"

#define WARDEN_PROGRAM "zone-warden"

#define WARDEN_OPTION_ZONE "--zone"
#define WARDEN_OPTION_DOMAIN "--domain"
#define WARDEN_OPTION_CONSOLE_PORT "--console-port"
#define WARDEN_OPTION_UID "--uid"           /* also its group; not 0 */
#define WARDEN_OPTION_LOG_SIZE "--log-size" /* for each container */

enum {
    WARDEN_LISTEN_FD = 3,  /* a listening, non-blocking unix socket */
    WARDEN_LOG_DIR_FD = 4, /* the zone's log directory, owned by the uid */
};

/* For Control.version and Status.version. */
#define WARDEN_PROTOCOL_VERSION 1

/* The limits for framed_make. A packed ToZone may itself take at most 1 MiB. */
#define WARDEN_REQUEST_MAX (MIB + KIB)
#define WARDEN_ANSWER_MAX (68 * KIB)
