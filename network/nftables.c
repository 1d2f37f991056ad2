#include "network/nftables.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <string.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#define TABLE "hedge"
enum { SOURCE_NAT_PRIORITY = 100, DEPTH_MAX = 8 };

/* One transaction. */
struct batch {
    uint8_t family;
    _Alignas(struct nlmsghdr) uint8_t bytes[2048];
    size_t size, depth;
    struct nlmsghdr *message;
    struct nlattr *nests[DEPTH_MAX];
};

static void *append(struct batch *batch, const void *data, size_t size)
{
    if (NLA_ALIGN(size) > sizeof batch->bytes - batch->size)
        abort();
    void *start = memcpy(batch->bytes + batch->size, data, size);
    batch->size += NLA_ALIGN(size);
    batch->message->nlmsg_len += NLA_ALIGN(size);
    for (size_t i = 0; i < batch->depth; i++)
        batch->nests[i]->nla_len += NLA_ALIGN(size);
    return start;
}

static void begin(struct batch *batch, uint16_t type, uint16_t flags)
{
    struct nfgenmsg subject = {.nfgen_family = batch->family, .res_id = htons(NFNL_SUBSYS_NFTABLES)};
    batch->depth = 0;
    batch->message = (struct nlmsghdr *)(batch->bytes + batch->size);
    append(batch, &(struct nlmsghdr){.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags}, NLMSG_HDRLEN);
    append(batch, &subject, sizeof subject);
}

static void put(struct batch *batch, uint16_t attribute, const void *data, size_t size)
{
    append(batch, &(struct nlattr){NLA_HDRLEN + size, attribute}, NLA_HDRLEN);
    append(batch, data, size);
}

static void put_text(struct batch *batch, uint16_t attribute, const char *text)
{
    put(batch, attribute, text, strlen(text) + 1);
}

static void put_number(struct batch *batch, uint16_t attribute, uint32_t number)
{
    put(batch, attribute, &(uint32_t){htonl(number)}, sizeof number);
}

/* It takes in all that follows, until the next expression or message. */
static void nest(struct batch *batch, uint16_t attribute)
{
    struct nlattr *head = append(batch, &(struct nlattr){NLA_HDRLEN, NLA_F_NESTED | attribute}, NLA_HDRLEN);
    batch->nests[batch->depth++] = head;
}

static void create(struct batch *batch, uint16_t type, uint16_t flags)
{
    _Static_assert((int)NFTA_TABLE_NAME == NFTA_CHAIN_TABLE && (int)NFTA_TABLE_NAME == NFTA_RULE_TABLE,
                   "one name");
    begin(batch, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | flags);
    put_text(batch, NFTA_TABLE_NAME, TABLE);
}

static void begin_table(struct batch *batch)
{
    begin(batch, NFNL_MSG_BATCH_BEGIN, 0);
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
    batch->depth = 1;
    nest(batch, NFTA_LIST_ELEM);
    put_text(batch, NFTA_EXPR_NAME, name);
    nest(batch, NFTA_EXPR_DATA);
}

static int commit(struct batch *batch, const char *purpose, struct err *e)
{
    /* So the first answer is either the first failure or this success. */
    batch->message->nlmsg_flags |= NLM_F_ACK;
    begin(batch, NFNL_MSG_BATCH_END, 0);
    struct {
        struct nlmsghdr header;
        int error;
    } answer;
    scoped_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (fd < 0 || send(fd, batch->bytes, batch->size, 0) < 0 || recv(fd, &answer, sizeof answer, 0) < 0)
        answer.error = -errno;
    return answer.error == 0 || answer.error == -EEXIST
               ? 0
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
    put(batch, NFTA_DATA_VALUE, &to, sizeof to);
    begin_expression(batch, "fwd");
    put_number(batch, NFTA_FWD_SREG_DEV, NFT_REG_1);
}

int nftables_cross_connect(const char *a, int a_index, const char *b, int b_index, struct err *e)
{
    struct batch batch = {.family = NFPROTO_NETDEV};
    begin_table(&batch);
    forward(&batch, a, b_index);
    forward(&batch, b, a_index);
    return commit(&batch, "join the zone (they need the module nft_fwd_netdev)", e);
}

static void compare(struct batch *batch, uint32_t how, const void *value, size_t size)
{
    begin_expression(batch, "cmp");
    put_number(batch, NFTA_CMP_SREG, NFT_REG_1);
    put_number(batch, NFTA_CMP_OP, how);
    nest(batch, NFTA_CMP_DATA);
    put(batch, NFTA_DATA_VALUE, value, size);
}

static void compare_prefix(struct batch *batch, uint32_t offset, uint32_t how, const uint8_t prefix[2])
{
    begin_expression(batch, "payload");
    put_number(batch, NFTA_PAYLOAD_DREG, NFT_REG_1);
    put_number(batch, NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
    put_number(batch, NFTA_PAYLOAD_OFFSET, offset);
    put_number(batch, NFTA_PAYLOAD_LEN, 2);
    compare(batch, how, prefix, 2);
}

int nftables_masquerade(const uint8_t prefix[2], const char *bridge, struct err *e)
{
    struct batch batch = {.family = NFPROTO_IPV4};
    begin_table(&batch);
    begin_chain(&batch, "outward", "nat", NF_INET_POST_ROUTING, SOURCE_NAT_PRIORITY);
    begin_rule(&batch, "outward");
    compare_prefix(&batch, offsetof(struct iphdr, saddr), NFT_CMP_EQ, prefix);
    begin_expression(&batch, "meta");
    put_number(&batch, NFTA_META_DREG, NFT_REG_1);
    put_number(&batch, NFTA_META_KEY, NFT_META_OIFNAME);
    char name[16] = {0};
    strncpy(name, bridge, sizeof name - 1);
    compare(&batch, NFT_CMP_NEQ, name, sizeof name);
    begin_expression(&batch, "masq");
    return commit(&batch, "give zones the node's address", e);
}
