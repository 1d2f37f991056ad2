#include "tools/node/lifecycle.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/settings.h"
#include "lib/units.h"
#include "tools/node/boot.h"
#include "tools/node/disk.h"
#include "tools/node/exec.h"
#include "tools/node/relay.h"
#include "tools/node/stage.h"

enum { SERVICES_DEADLINE_MS = 300000, POWER_OFF_DEADLINE_MS = 90000 };

/* No checks and no way back, as `zonectl upgrade` would have: a developer wants to see what is broken. */
#define RELOAD \
    "systemctl daemon-reload; rm -f " RELEASES_DIRECTORY "/running/*; systemctl restart hedge-prepare\n"
#define FINISH_BOOT "systemctl start multi-user.target\n"
#define DAEMONS(action) \
    "cd /usr/lib/systemd/system\n" \
    "[ ! -e zoned.service ] || systemctl " action " zone*.service ||\n" \
    "    { journalctl --no-pager -b -n 30 -u 'zone*.service'; exit 1; }\n"

static int start_services(const struct node *node, const char *script, struct err *e)
{
    scoped(wire_close) struct wire wire = {.fd = -1};
    if (node_script_start(node, script, &wire, e) < 0 ||
        node_script_finish(&wire, SERVICES_DEADLINE_MS, e) < 0)
        return err_wrap(e, "start the root zone's services");
    return 0;
}

/* Repeatable, so it also completes an `up` that was killed half way. */
static int finish_boot(const struct node *node, struct err *e)
{
    if (!node_machine_has_xen())
        return start_services(node, FINISH_BOOT, e);
    int changes = node_stage_install(node, e);
    if (changes < 0)
        return err_wrap(e, "install Hedge in the root zone");
    if (changes > 0)
        fprintf(stderr, "Installed %d changed file%s\n", changes, changes == 1 ? "" : "s");
    return start_services(node,
                          changes ? RELOAD DAEMONS("restart") FINISH_BOOT : DAEMONS("start") FINISH_BOOT, e);
}

/* Options that were left out ask for nothing. */
static int require_same_settings(const struct node *node, const struct node_machine *wanted, struct err *e)
{
    struct node_machine running;
    if (node_machine_load(node, &running, e) < 0)
        return -1;
    const char *differing = NULL;
    if (wanted->cpus && wanted->cpus != running.cpus)
        differing = "--cpus";
    if (wanted->memory && wanted->memory != running.memory)
        differing = "--memory";
    if (wanted->offline && !running.offline)
        differing = "--offline";
    for (size_t i = 0; i < wanted->forward_count; i++)
        if (!node_machine_forwards(&running, wanted->forwards[i]))
            differing = "--forward";
    if (differing)
        return err_set(e, EBUSY, "node %s is up with another setting of %s; take it down first", node->name,
                       differing);
    return 0;
}

static int start_node(const struct node *node, struct node_machine machine, struct err *e)
{
    uint64_t start = monotonic_ns();
    node_machine_fill_defaults(&machine);
    if (node_disk_prepare(node, e) < 0)
        return -1;
    if (node_disk_is_outdated(node))
        fprintf(stderr,
                "The disk of node %s comes from an earlier root zone image; \"zonectl node rm\" drops it\n",
                node->name);
    scoped_fd int relay = node_boot(node, &machine, e);
    if (relay < 0)
        return -1;
    fprintf(stderr, "The root zone answers; starting its services\n");
    if (finish_boot(node, e) < 0) {
        node_relay_stop(relay);
        node_boot_show_logs(node);
        return -1;
    }
    node_relay_settle();
    printf("Node %s is up after %" PRIu64 " s\n", node->name, (monotonic_ns() - start) / NS_PER_S);
    return 0;
}

int node_up(const struct node *node, const struct node_machine *wanted, struct err *e)
{
    if (node_boot_check_environment(e) < 0 || node_disk_check_build(e) < 0 ||
        node_make_directory(node, e) < 0)
        return -1;
    scoped_fd int lock = node_lock(node, e);
    pid_t relay = lock < 0 ? -1 : node_relay_pid(node, e);
    if (relay == 0)
        return start_node(node, *wanted, e);
    if (relay < 0 || require_same_settings(node, wanted, e) < 0 || finish_boot(node, e) < 0)
        return -1;
    printf("Node %s is already up\n", node->name);
    return 0;
}

int node_sync(const struct node *node, struct err *e)
{
    if (node_require_up(node, e) < 0)
        return -1;
    scoped_fd int lock = node_lock(node, e);
    int changes = lock < 0 ? -1 : node_stage_install(node, e);
    if (changes < 0 || start_services(node, RELOAD DAEMONS("restart"), e) < 0)
        return -1;
    printf("Node %s is in sync: %d file%s changed\n", node->name, changes, changes == 1 ? "" : "s");
    return 0;
}

static bool power_off(const struct node *node, int relay)
{
    /* The command may be ended by the shutdown that it asks for, so only the outcome counts. */
    struct err e = {0};
    scoped(wire_close) struct wire wire = {.fd = -1};
    if (node_script_start(node,
                          "exec systemctl start --no-block --job-mode=replace-irreversibly poweroff.target",
                          &wire, &e) == 0)
        wire_drain(&wire, POWER_OFF_DEADLINE_MS, &e);
    return node_relay_wait(relay, POWER_OFF_DEADLINE_MS);
}

int node_down(const struct node *node, struct err *e)
{
    if (!node_exists(node)) {
        printf("There is no node %s\n", node->name);
        return 0;
    }
    scoped_fd int lock = node_lock(node, e);
    scoped_fd int relay = lock < 0 ? -1 : node_relay_find(node, e);
    if (relay < 0 && e->code != ENOENT)
        return -1;
    if (relay >= 0 && !power_off(node, relay)) {
        fprintf(stderr, "The root zone did not shut down in %d s; cutting the power\n",
                POWER_OFF_DEADLINE_MS / 1000);
        node_relay_stop(relay);
    }
    printf("Node %s is down\n", node->name);
    return 0;
}

int node_remove(const struct node *node, struct err *e)
{
    if (!node_exists(node)) {
        printf("There is no node %s\n", node->name);
        return 0;
    }
    scoped_fd int lock = node_lock(node, e);
    scoped_fd int relay = lock < 0 ? -1 : node_relay_find(node, e);
    if (relay < 0 && e->code != ENOENT)
        return -1;
    if (relay >= 0)
        node_relay_stop(relay);
    if (tree_remove(node->directory, e) < 0)
        return -1;
    printf("Node %s is removed\n", node->name);
    return 0;
}
