#include "daemon/volume/server.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/resident.h"
#include "daemon/share/refusals.h"
#include "daemon/share/view.h"
#include "daemon/volume/volumes.h"
#include "lib/driver.h"
#include "lib/file.h"
#include "lib/framed-wait.h"
#include "lib/message.h"
#include "lib/text.h"

/* The system, what it runs as root, and the state of the other runtimes. docs/volumes.md lists them. */
static char *const system_paths[] = {
    "/etc",
    "/proc",
    "/sys",
    "/dev",
    "/run",
    "/boot",
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/root",
    "/opt/cni",
    "/var/lib/cni",
    "/var/lib/containerd",
    "/var/lib/docker",
    "/var/lib/dpkg",
    "/var/lib/etcd",
    RELEASES_DIRECTORY,
    "/var/log/pods",
    "/var/spool/cron",
};

static size_t list_length(char *const *list)
{
    size_t count = 0;
    while (list[count])
        count++;
    return count;
}

Hedge__Share__Order *server_order(const struct volume *volume)
{
    const struct settings *settings = volume->zone->zoned->settings;
    char *const own_paths[] = {settings->state_directory, settings->runtime_directory,
                               settings->network.cni_config_directory};
    char *const *lists[] = {system_paths, own_paths, settings->network.cni_plugin_directories,
                            settings->volumes.protected_paths};
    const size_t counts[] = {COUNT_OF(system_paths), COUNT_OF(own_paths), list_length(lists[2]),
                             list_length(lists[3])};
    scoped_free char **protected_paths = NULL;
    Hedge__Share__Policy policy = HEDGE__SHARE__POLICY__INIT;
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        protected_paths =
            xreallocarray(protected_paths, policy.n_protected_paths + counts[list], sizeof(char *));
        for (size_t i = 0; i < counts[list]; i++)
            protected_paths[policy.n_protected_paths++] = lists[list][i];
    }
    policy.protected_paths = protected_paths;
    policy.n_allowed_paths = list_length(policy.allowed_paths = settings->volumes.allowed_paths);
    policy.n_readable_paths = list_length(policy.readable_paths = settings->volumes.readable_paths);
    policy.n_only_paths = list_length(policy.only_paths = settings->volumes.only_paths);
    policy.managed_directory = settings->kubernetes.kubelet_directory;
    policy.own_directory = volume->info->own_directory;

    Hedge__Share__Order order = HEDGE__SHARE__ORDER__INIT;
    order.domain = volume->zone->info->domain;
    order.source = volume->info->source;
    order.policy = &policy;
    order.read_only = volume->info->access != VOLUME_ACCESS(WRITE);
    order.only_top_read_only = volume->info->access == VOLUME_ACCESS(READ_TOP);
    order.follows_mounts = volume->info->follows_mounts;
    order.only_device = volume->info->kind == VOLUME_KIND(DEVICE);
    /* A directory would take the place of a disk that its driver has yet to offer. */
    order.create_missing = volume->info->create_missing && !order.only_device &&
                           !text_after(volume->info->source, DRIVER_DISK_LINKS "/");
    return message_copy(&order);
}

static char *group_of_zone(const struct zone *zone)
{
    return xasprintf("%s-volumes", zone->info->id);
}

static char *group_of(const struct volume *volume)
{
    scoped_free char *parent = group_of_zone(volume->zone);
    return xasprintf("%s/%u", parent, volume->number);
}

int server_find(const struct volume *volume, struct err *e)
{
    scoped_free char *group = group_of(volume);
    return resident_find(group, e);
}

uint64_t server_count_refusals(const struct volume *volume)
{
    struct err ignored; /* it has ended */
    scoped_free char *group = group_of(volume);
    scoped_free char *path = xasprintf("/proc/%d/fdinfo/%d", resident_pid(group, &ignored), REFUSALS_FD);
    scoped_free char *text = file_read(AT_FDCWD, path, KIB, NULL, &ignored);
    const char *count = text ? strstr(text, "eventfd-count:") : NULL;
    return count ? strtoull(strchr(count, ':') + 1, NULL, 16) : 0;
}

static int start(const struct volume *volume, pid_t *pid, struct err *e)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return err_sys(e, "make a socket");
    scoped_fd int ours = ends[0], theirs = ends[1];
    scoped_free char *group = group_of(volume);
    struct resident server = {group, volume->zone->zoned->server_path, (char *[]){SERVER_PROGRAM, NULL},
                              &theirs, 1};
    return resident_start(&server, pid, e) < 0 ? -1 : fd_take(&ours);
}

int server_start(const struct zone *zone, struct job *job, struct err *e)
{
    (void)zone;
    return (job->socket = start(job->volume, &job->pid, e)) < 0 ? -1 : 0;
}

Hedge__Share__Opened *server_open_device(const struct zone *zone, const Hedge__V1__Volume *info,
                                         struct err *e)
{
    /* No volume has the number 0. */
    const struct volume volume = {.zone = (struct zone *)zone, .info = (Hedge__V1__Volume *)info};
    int timeout_ms = (int)(zone->zoned->settings->zones.start_timeout / 2);
    pid_t pid = 0;
    int socket = start(&volume, &pid, e);
    if (socket < 0)
        return NULL;
    scoped(framed_close) struct framed server = framed_make(socket, SERVER_ANSWER_MAX);
    scoped_message Hedge__Share__Order *order = server_order(&volume);
    scoped_message Hedge__Share__Answer *answer =
        framed_send_wait(&server, order, timeout_ms, e) < 0
            ? NULL
            : framed_receive_wait(&server, &hedge__share__answer__descriptor, timeout_ms, e);
    scoped_free char *group = group_of(&volume);
    if (residents_end(group, &(struct err){0}) == 0)
        waitpid(pid, NULL, 0);
    if (answer && answer->kind_case == HEDGE__SHARE__ANSWER__KIND_OPENED)
        return message_copy(answer->opened);
    if (answer && answer->kind_case == HEDGE__SHARE__ANSWER__KIND_FAILURE)
        err_record(e, EPERM, "%s", text_make_printable(answer->failure->text));
    else if (answer)
        err_record(e, EPROTO, "its file server answered out of turn");
    return NULL;
}

/* A job's thread ends with it, so it need not come back from that namespace. */
int server_make_writable(const struct zone *zone, struct job *job, struct err *e)
{
    (void)zone;
    scoped_fd int server = server_find(job->volume, e);
    struct mount_attr change = {.attr_clr = MOUNT_ATTR_RDONLY};
    if (server < 0)
        return err_wrap(e, "its file server");
    if (unshare(CLONE_FS) < 0 || setns(server, CLONE_NEWNS) < 0 ||
        mount_setattr(AT_FDCWD, VIEW_PATH, 0, &change, sizeof change) < 0)
        return err_sys(e, "make it writable");
    return 0;
}

int server_end(const struct zone *zone, struct job *job, struct err *e)
{
    (void)zone;
    scoped_free char *group = group_of(job->volume);
    return residents_end(group, e);
}

int servers_end(const struct zone *zone, struct err *e)
{
    scoped_free char *group = group_of_zone(zone);
    return residents_end(group, e);
}
