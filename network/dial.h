/* Makes one connection for a zone without a network, and carries its bytes. It blocks. */
#pragma once

#include "lib/framed.h"
#include "lib/settings.h"
#include "network/zone-net.h"

/* The client hears of a failure only by the end of its connection. The flow log has the verdict. */
void dial_serve(const struct settings *settings, const Hedge__Net__Request *request, struct framed *client);
