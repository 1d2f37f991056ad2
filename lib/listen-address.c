#include "lib/listen-address.h"

#include <arpa/inet.h>
#include <string.h>

#include "lib/units.h"

int listen_address_parse(const char *text, union listen_address *address, struct err *e)
{
    const char *colon = strrchr(text, ':');
    uint64_t port = 0;
    if (colon && number_parse(colon + 1, 1, UINT16_MAX, &port, e) == 0) {
        bool is_ipv6 = text[0] == '[' && colon[-1] == ']';
        scoped_free char *host = xstrndup(text + is_ipv6, (size_t)(colon - text) - (is_ipv6 ? 2 : 0));
        /* The family and the port are at the same place in both. */
        address->ipv6 = (struct sockaddr_in6){.sin6_family = is_ipv6 ? AF_INET6 : AF_INET,
                                              .sin6_port = htons((uint16_t)port)};
        void *place = is_ipv6 ? (void *)&address->ipv6.sin6_addr : (void *)&address->ipv4.sin_addr;
        if (inet_pton(address->any.sa_family, host, place) == 1)
            return 0;
    }
    return err_set(e, EINVAL, "\"%s\" is not an address and port such as 127.0.0.1:9779 or [::]:9779", text);
}
