#include "network/filter/node-addresses.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "lib/log.h"
#include "lib/netlink.h"
#include "lib/timer.h"
#include "network/filter/maps.h"

enum { RETRY_MS = 1000, NEWS_SIZE = 8192 };

/* A socket that is bound to every address gets these too. */
static const char *const always[] = {"0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8"};

static struct {
    sd_event *loop;
    int map;
    struct timer *retry;
} follower;

struct keys {
    struct node_key *items;
    size_t count;
};

static void keys_add(struct keys *keys, struct in6_addr address, uint32_t bits)
{
    keys->items = xreallocarray(keys->items, keys->count + 1, sizeof *keys->items);
    keys->items[keys->count++] = (struct node_key){bits, address_for_filter(address)};
}

static void add_interface(struct keys *keys, const struct ifaddrs *interface)
{
    int family = interface->ifa_addr ? interface->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET6) {
        struct in6_addr address = ((const struct sockaddr_in6 *)interface->ifa_addr)->sin6_addr;
        if (IN6_IS_ADDR_LINKLOCAL(&address))
            return;
        keys_add(keys, address, ADDRESS_BITS);
        /* A router also answers at the first address of its subnet. */
        for (size_t i = 0; i < COUNT_OF(address.s6_addr32); i++)
            address.s6_addr32[i] &=
                ((const struct sockaddr_in6 *)interface->ifa_netmask)->sin6_addr.s6_addr32[i];
        keys_add(keys, address, ADDRESS_BITS);
    } else if (family == AF_INET) {
        in_addr_t own = ((const struct sockaddr_in *)interface->ifa_addr)->sin_addr.s_addr;
        in_addr_t hosts = ~((const struct sockaddr_in *)interface->ifa_netmask)->sin_addr.s_addr;
        /* All of a range on loopback is local. */
        bool is_range = interface->ifa_flags & IFF_LOOPBACK;
        keys_add(keys, address_of_ipv4(&(in_addr_t){is_range ? own & ~hosts : own}),
                 ADDRESS_BITS - (is_range ? (uint32_t)__builtin_popcount(hosts) : 0));
        if (ntohl(hosts) > 1)
            keys_add(keys, address_of_ipv4(&(in_addr_t){own | hosts}), ADDRESS_BITS);
    }
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct node_key));
}

static void remove_others(const struct keys *wanted)
{
    struct keys stale = {0};
    struct node_key key;
    for (bool first = true; bpf_map_get_next_key(follower.map, first ? NULL : &key, &key) == 0;
         first = false) {
        if (bsearch(&key, wanted->items, wanted->count, sizeof key, compare_keys))
            continue;
        stale.items = xreallocarray(stale.items, stale.count + 1, sizeof key);
        stale.items[stale.count++] = key;
    }
    for (size_t i = 0; i < stale.count; i++)
        bpf_map_delete_elem(follower.map, &stale.items[i]);
    free(stale.items);
}

static int renew(struct err *e)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) < 0)
        return err_sys(e, "list the node's addresses");
    struct keys keys = {0};
    for (size_t i = 0; i < COUNT_OF(always); i++) {
        struct rule rule;
        rule_parse(always[i], &rule, e);
        keys_add(&keys, rule.address, rule.prefix_length);
    }
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next)
        add_interface(&keys, interface);
    freeifaddrs(interfaces);
    scoped_free struct node_key *items = keys.items;
    qsort(items, keys.count, sizeof *items, compare_keys);
    remove_others(&keys);
    for (size_t i = 0; i < keys.count; i++)
        if (bpf_map_update_elem(follower.map, &items[i], &(uint8_t){1}, BPF_ANY) < 0)
            return err_sys(e, "store the node's addresses");
    return 0;
}

static void renew_until_done(void *unused)
{
    struct err e;
    if (renew(&e) == 0)
        return;
    log_error("%s", e.text);
    timer_set(&follower.retry, follower.loop, RETRY_MS, renew_until_done, unused);
}

/* Each pod's interface has one, and the filter knows them by their prefix. */
static bool is_about_link_local(const struct nlmsghdr *news)
{
    const struct ifaddrmsg *address = NLMSG_DATA(news);
    return address->ifa_family == AF_INET6 && address->ifa_scope == RT_SCOPE_LINK;
}

static int on_news(sd_event_source *source, int fd, uint32_t events, void *unused)
{
    (void)source, (void)events;
    scoped_free struct nlmsghdr *news = xcalloc(1, NEWS_SIZE);
    bool matters = false;
    for (ssize_t size; (size = recv(fd, news, NEWS_SIZE, MSG_DONTWAIT)) >= 0 || errno == ENOBUFS;)
        matters |= size < 0 || !is_about_link_local(news);
    if (matters)
        renew_until_done(unused);
    return 0;
}

int node_addresses_follow(sd_event *loop, const struct settings *settings, struct err *e)
{
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    follower.loop = loop;
    int news = netlink_open(e);
    if (news < 0 || (follower.map = maps_open(settings, "node", e)) < 0)
        return -1;
    if (bind(news, (struct sockaddr *)&groups, sizeof groups) < 0)
        return err_sys(e, "watch the node's addresses");
    sd_event_source *source = NULL;
    int result = sd_event_add_io(loop, &source, news, EPOLLIN, on_news, NULL);
    /* So the gateway that a zone's plugins made is known before the request to join that zone is served. */
    if (result < 0 || (result = sd_event_source_set_priority(source, SD_EVENT_PRIORITY_IMPORTANT)) < 0)
        return err_code(e, -result, "watch the node's addresses");
    return renew(e);
}

bool node_addresses_may_hold(const struct settings *settings, const struct in6_addr *address)
{
    struct err ignored;
    scoped_fd int map = maps_open(settings, "node", &ignored);
    struct node_key key = {ADDRESS_BITS, address_for_filter(*address)};
    return map < 0 || bpf_map_lookup_elem(map, &key, &(uint8_t){0}) == 0 || errno != ENOENT;
}
