#include "tools/node/state.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "lib/file.h"
#include "lib/socket.h"
#include "lib/text.h"
#include "tools/node/node.h"

enum { NAME_LENGTH_MAX = 63, FILE_NAME_ROOM = 64 };

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool is_valid_name(const char *name)
{
    return strspn(name, LETTERS_AND_DIGITS) > 0 && !name[strspn(name, LETTERS_AND_DIGITS "_.-")] &&
           strlen(name) <= NAME_LENGTH_MAX;
}

static char *find_home(void)
{
    static const struct {
        const char *variable, *suffix;
    } places[] = {{"HEDGE_HOME", ""}, {"XDG_STATE_HOME", "/hedge"}, {"HOME", "/.local/state/hedge"}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *value = getenv(places[i].variable);
        if (value && *value)
            return xasprintf("%s%s", value, places[i].suffix);
    }
    return NULL;
}

int node_locate(const char *name, struct node *node, struct err *e)
{
    node->name = name && *name ? name : "default";
    if (!is_valid_name(node->name))
        return err_set(e, EINVAL,
                       "node name \"%s\": use up to %d letters, digits and \"_.-\", and start with "
                       "a letter or digit",
                       node->name, NAME_LENGTH_MAX);
    scoped_free char *home = find_home();
    if (!home)
        return err_set(e, ENOENT, "nowhere to keep nodes: set HOME or HEDGE_HOME");
    size_t room = sizeof node->directory - FILE_NAME_ROOM;
    if ((size_t)snprintf(node->directory, room, "%s/nodes/%s", home, node->name) >= room)
        return err_code(e, ENAMETOOLONG, "the directory of node %s", node->name);
    return 0;
}

struct node_path node_file(const struct node *node, const char *file)
{
    struct node_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", node->directory, file);
    return path;
}

struct node_path node_build_file(const char *file)
{
    scoped_free char *program = xcalloc(1, PATH_MAX);
    struct node_path path;
    bool found = readlink("/proc/self/exe", program, PATH_MAX - 1) > 0;
    const char *home = found ? dirname(dirname(program)) : "build";
    /* The package hedge-node unpacks its files there. */
    snprintf(path.text, sizeof path.text, "%s/%s", strcmp(home, "/usr") == 0 ? "/var/lib/hedge-node" : home,
             file);
    return path;
}

bool node_exists(const struct node *node)
{
    return access(node->directory, F_OK) == 0 || errno != ENOENT;
}

int node_make_directory(const struct node *node, struct err *e)
{
    struct stat status;
    if (dir_make(node->directory, 0700, e) < 0)
        return -1;
    if (stat(node->directory, &status) < 0)
        return err_sys(e, "%s", node->directory);
    if (status.st_uid != geteuid())
        return err_set(e, EPERM, "%s belongs to another user", node->directory);
    return chmod(node->directory, 0700) < 0 ? err_sys(e, "make %s private", node->directory) : 0;
}

int node_lock(const struct node *node, struct err *e)
{
    scoped_fd int fd = open(node->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "open %s", node->directory);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        fprintf(stderr, "Waiting for another command on node %s\n", node->name);
        if (flock(fd, LOCK_EX) < 0)
            return err_sys(e, "lock %s", node->directory);
    }
    return fd_take(&fd);
}

pid_t node_relay_pid(const struct node *node, struct err *e)
{
    scoped_fd int fd = open(node_file(node, NODE_RUNNING_LOCK).text, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};
    if (fd < 0 && errno == ENOENT)
        return 0;
    if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0)
        return err_sys(e, "reach node %s in %s", node->name, node->directory);
    if (lock.l_type == F_UNLCK)
        return 0;
    return lock.l_pid > 0 ? lock.l_pid
                          : err_set(e, EBUSY, "node %s runs in another PID namespace", node->name);
}

int node_require_up(const struct node *node, struct err *e)
{
    pid_t relay = node_relay_pid(node, e);
    if (relay != 0)
        return relay < 0 ? -1 : 0;
    bool named = !text_equal(node->name, "default");
    return err_set(e, ENOENT, "node %s is not up; start it with \"zonectl node up%s%s\"", node->name,
                   named ? " --name " : "", named ? node->name : "");
}

/* A path too long for a socket address goes through *directory, which must then stay open. */
static char *socket_path(const struct node *node, const char *socket, int *directory, struct err *e)
{
    struct node_path path = node_file(node, socket);
    if (node_require_up(node, e) < 0)
        return NULL;
    if (strlen(path.text) < sizeof((struct sockaddr_un){0}.sun_path))
        return xstrdup(path.text);
    if ((*directory = open(node->directory, O_PATH | O_CLOEXEC)) < 0) {
        err_record_errno(e, errno, "open %s", node->directory);
        return NULL;
    }
    return xasprintf("/proc/self/fd/%d/%s", *directory, socket);
}

int node_connect(const struct node *node, const char *socket, struct err *e)
{
    scoped_fd int directory = -1;
    scoped_free char *path = socket_path(node, socket, &directory, e);
    if (!path)
        return -1;
    int fd = socket_connect(path, e);
    return fd < 0 ? err_wrap(e, "node %s", node->name) : fd;
}

char *node_api_socket(const char *name, struct err *e)
{
    struct node node;
    int kept_open = -1;
    return node_locate(name, &node, e) < 0 ? NULL : socket_path(&node, NODE_API_SOCKET, &kept_open, e);
}
