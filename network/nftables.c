#include "network/nftables.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <string.h>
#include <sys/uio.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "lib/netlink.h"

#define TABLE "hedge"
enum { SOURCE_NAT_PRIORITY = 100, MESSAGES_MAX = 10, DEPTH_MAX = 5 };

/* One transaction. */
struct batch {
    uint8_t family;
    struct netlink_request messages[MESSAGES_MAX], *message;
    struct rtattr *nests[DEPTH_MAX];
    size_t count, depth;
};

static void end_nests(struct batch *batch, size_t depth_left)
{
    while (batch->depth > depth_left)
        netlink_end_nest(batch->message, batch->nests[--batch->depth]);
}

static void begin(struct batch *batch, uint16_t type, uint16_t flags)
{
    struct nfgenmsg subject = {.nfgen_family = batch->family, .res_id = htons(NFNL_SUBSYS_NFTABLES)};
    end_nests(batch, 0);
    batch->message = &batch->messages[batch->count++];
    netlink_begin(batch->message, type, &subject, sizeof subject);
    batch->message->header.nlmsg_flags = NLM_F_REQUEST | flags;
}

static void put_text(struct batch *batch, uint16_t attribute, const char *text)
{
    netlink_put(batch->message, attribute, text, strlen(text) + 1);
}

static void put_number(struct batch *batch, uint16_t attribute, uint32_t number)
{
    netlink_put_u32(batch->message, attribute, htonl(number));
}

/* It takes in all that follows, until the next expression or message. */
static void nest(struct batch *batch, uint16_t attribute)
{
    batch->nests[batch->depth++] = netlink_begin_nest(batch->message, attribute);
}

static void create(struct batch *batch, uint16_t type, uint16_t flags)
{
    _Static_assert((int)NFTA_TABLE_NAME == NFTA_CHAIN_TABLE && (int)NFTA_TABLE_NAME == NFTA_RULE_TABLE,
                   "one name");
    begin(batch, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | flags);
    put_text(batch, NFTA_TABLE_NAME, TABLE);
}

static void begin_table(struct batch *batch, bool replaces)
{
    begin(batch, NFNL_MSG_BATCH_BEGIN, 0);
    if (replaces) {
        begin(batch, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_DELTABLE, 0);
        put_text(batch, NFTA_TABLE_NAME, TABLE);
    }
    create(batch, NFT_MSG_NEWTABLE, NLM_F_EXCL);
}

static void begin_chain(struct batch *batch, const char *name, const char *type, uint32_t hook,
                        uint32_t priority)
{
    create(batch, NFT_MSG_NEWCHAIN, 0);
    put_text(batch, NFTA_CHAIN_NAME, name);
    put_text(batch, NFTA_CHAIN_TYPE, type);
    nest(batch, NFTA_CHAIN_HOOK);
    put_number(batch, NFTA_HOOK_HOOKNUM, hook);
    put_number(batch, NFTA_HOOK_PRIORITY, priority);
}

static void begin_rule(struct batch *batch, const char *chain)
{
    create(batch, NFT_MSG_NEWRULE, NLM_F_APPEND);
    put_text(batch, NFTA_RULE_CHAIN, chain);
    nest(batch, NFTA_RULE_EXPRESSIONS);
}

static void begin_expression(struct batch *batch, const char *name)
{
    end_nests(batch, 1);
    nest(batch, NFTA_LIST_ELEM);
    put_text(batch, NFTA_EXPR_NAME, name);
    nest(batch, NFTA_EXPR_DATA);
}

/* Returns 1 if the table exists already. */
static int commit(struct batch *batch, const char *purpose, struct err *e)
{
    /* So the first answer is either the first failure or this success. */
    batch->message->header.nlmsg_flags |= NLM_F_ACK;
    begin(batch, NFNL_MSG_BATCH_END, 0);
    struct iovec parts[MESSAGES_MAX];
    for (size_t i = 0; i < batch->count; i++)
        parts[i] = (struct iovec){&batch->messages[i], batch->messages[i].header.nlmsg_len};
    struct {
        struct nlmsghdr header;
        int error;
    } answer;
    scoped_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (fd < 0 || writev(fd, parts, (int)batch->count) < 0 || recv(fd, &answer, sizeof answer, 0) < 0)
        answer.error = -errno;
    return answer.error == 0 || answer.error == -EEXIST
               ? answer.error != 0
               : err_code(e, -answer.error, "make the nftables rules that %s", purpose);
}

static void forward(struct batch *batch, const char *from, int to)
{
    begin_chain(batch, from, "filter", NF_NETDEV_INGRESS, INT32_MAX);
    put_text(batch, NFTA_HOOK_DEV, from);
    begin_rule(batch, from);
    begin_expression(batch, "immediate");
    put_number(batch, NFTA_IMMEDIATE_DREG, NFT_REG_1);
    nest(batch, NFTA_IMMEDIATE_DATA);
    netlink_put(batch->message, NFTA_DATA_VALUE, &to, sizeof to);
    begin_expression(batch, "fwd");
    put_number(batch, NFTA_FWD_SREG_DEV, NFT_REG_1);
}

int nftables_cross_connect(const char *a, int a_index, const char *b, int b_index, struct err *e)
{
    int result = 1;
    for (int replaces = 0; replaces <= 1 && result > 0; replaces++) {
        struct batch batch = {.family = NFPROTO_NETDEV};
        begin_table(&batch, replaces);
        forward(&batch, a, b_index);
        forward(&batch, b, a_index);
        result = commit(&batch, "join the zone (they need the module nft_fwd_netdev)", e);
    }
    return MIN(result, 0);
}

static void compare(struct batch *batch, uint32_t how, const void *value, size_t size)
{
    begin_expression(batch, "cmp");
    put_number(batch, NFTA_CMP_SREG, NFT_REG_1);
    put_number(batch, NFTA_CMP_OP, how);
    nest(batch, NFTA_CMP_DATA);
    netlink_put(batch->message, NFTA_DATA_VALUE, value, size);
}

static void compare_payload(struct batch *batch, uint32_t header, uint32_t offset, uint32_t how,
                            const void *value, uint32_t size)
{
    begin_expression(batch, "payload");
    put_number(batch, NFTA_PAYLOAD_DREG, NFT_REG_1);
    put_number(batch, NFTA_PAYLOAD_BASE, header);
    put_number(batch, NFTA_PAYLOAD_OFFSET, offset);
    put_number(batch, NFTA_PAYLOAD_LEN, size);
    compare(batch, how, value, size);
}

static void compare_fact(struct batch *batch, uint32_t key, uint32_t how, const void *value, size_t size)
{
    begin_expression(batch, "meta");
    put_number(batch, NFTA_META_DREG, NFT_REG_1);
    put_number(batch, NFTA_META_KEY, key);
    compare(batch, how, value, size);
}

static void accept_it(struct batch *batch)
{
    begin_expression(batch, "immediate");
    put_number(batch, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
    nest(batch, NFTA_IMMEDIATE_DATA);
    nest(batch, NFTA_DATA_VERDICT);
    put_number(batch, NFTA_VERDICT_CODE, NF_ACCEPT);
}

int nftables_admit_only_neighbours(const char *name, struct err *e)
{
    struct batch batch = {.family = NFPROTO_NETDEV};
    begin_table(&batch, true);
    begin_chain(&batch, name, "filter", NF_NETDEV_INGRESS, INT32_MAX);
    put_text(&batch, NFTA_HOOK_DEV, name);
    end_nests(&batch, 0);
    put_number(&batch, NFTA_CHAIN_POLICY, NF_DROP);
    begin_rule(&batch, name);
    compare_fact(&batch, NFT_META_PROTOCOL, NFT_CMP_EQ, &(uint16_t){htons(ETHERTYPE_ARP)}, sizeof(uint16_t));
    accept_it(&batch);
    begin_rule(&batch, name);
    compare_fact(&batch, NFT_META_L4PROTO, NFT_CMP_EQ, &(uint8_t){IPPROTO_ICMPV6}, 1);
    compare_payload(&batch, NFT_PAYLOAD_TRANSPORT_HEADER, 0, NFT_CMP_EQ, &(uint8_t){ND_NEIGHBOR_SOLICIT}, 1);
    accept_it(&batch);
    return commit(&batch, "stand in for the zone", e) < 0 ? -1 : 0;
}

int nftables_masquerade(const uint8_t prefix[2], const char *bridge, struct err *e)
{
    struct batch batch = {.family = NFPROTO_IPV4};
    begin_table(&batch, false);
    begin_chain(&batch, "outward", "nat", NF_INET_POST_ROUTING, SOURCE_NAT_PRIORITY);
    begin_rule(&batch, "outward");
    compare_payload(&batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, saddr), NFT_CMP_EQ, prefix, 2);
    char name[16] = {0};
    strncpy(name, bridge, sizeof name - 1);
    compare_fact(&batch, NFT_META_OIFNAME, NFT_CMP_NEQ, name, sizeof name);
    begin_expression(&batch, "masq");
    return commit(&batch, "give zones the node's address", e) < 0 ? -1 : 0;
}
