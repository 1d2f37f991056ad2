/* Prints what a container's process sees: on each line the name of a fact, a tab and its value. With an
 * argument it only waits. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/keyctl.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define fact(kind, name, format, ...) printf("%s %s\t" format "\n", kind, name, __VA_ARGS__)
#define EACH(word, ...) for (const char **word = (const char *[]){__VA_ARGS__, NULL}; *word; word++)

/* Lasts until the next call. */
static char *contents(const char *path)
{
    static char text[1 << 16];
    int fd = open(path, O_RDONLY);
    size_t size = 0;
    for (ssize_t count; fd >= 0 && (count = read(fd, text + size, sizeof text - 1 - size)) > 0;)
        size += (size_t)count;
    text[size] = '\0';
    if (fd < 0)
        snprintf(text, sizeof text, "%s", strerrorname_np(errno));
    else
        close(fd);
    return text;
}

static char *one_line(char *text)
{
    for (char *at = text; (at = strpbrk(at, "\t\n"));)
        *at = ' ';
    return text;
}

static void show_process(void)
{
    char *rest = contents("/proc/self/status");
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, ":");
        EACH (start, "Uid", "Gid", "Groups", "Umask", "Cap", "NoNewPrivs", "Seccomp", "SigBlk", "SigIgn",
              "SigPnd", "ShdPnd")
            if (strncmp(name, *start, strlen(*start)) == 0)
                fact("status", name, "%s", one_line(line));
    }
    EACH (path, "/proc/self/oom_score_adj", "/proc/self/uid_map", "/proc/self/gid_map",
          "/proc/self/setgroups", "/proc/self/attr/current")
        fact("process", strrchr(*path, '/') + 1, "%s", one_line(contents(*path)));
    fact("process", "first", "%d", getpid() == 1);
    fact("process", "init", "%s", one_line(contents("/proc/1/comm")));
    fact("process", "leader", "%d %d", getsid(0) == getpid(), getpgrp() == getpid());
    fact("process", "priority", "%d %d", getpriority(PRIO_PROCESS, 0), sched_getscheduler(0));
    fact("process", "personality", "%d", personality(0xffffffff));
    fact("process", "securebits", "%d", prctl(PR_GET_SECUREBITS, 0, 0, 0, 0));
    fact("process", "dumpable", "%d", prctl(PR_GET_DUMPABLE, 0, 0, 0, 0));
    char text[256] = "";
    fact("process", "directory", "%s", getcwd(text, sizeof text));
    gethostname(text, sizeof text);
    fact("process", "hostname", "%s", text);
    memset(text, 0, sizeof text);
    syscall(SYS_keyctl, KEYCTL_DESCRIBE, KEY_SPEC_SESSION_KEYRING, text, sizeof text - 1);
    fact("process", "keyring", "%d", strstr(text, ";_ses") != NULL);
    for (char **variable = environ; *variable; variable++)
        fact("env", strndupa(*variable, strcspn(*variable, "=")), "%s", strchrnul(*variable, '='));
}

static void show_limits(void)
{
    /* In the kernel's order. */
    int resource = 0;
    EACH (name, "cpu", "fsize", "data", "stack", "core", "rss", "nproc", "nofile", "memlock", "as", "locks",
          "sigpending", "msgqueue", "nice", "rtprio", "rttime") {
        struct rlimit limit = {0};
        getrlimit(resource++, &limit);
        fact("limit", *name, "%ld %ld", (long)limit.rlim_cur, (long)limit.rlim_max);
    }
    EACH (name, "kernel/msgmax", "kernel/shmmax", "kernel/sem", "kernel/domainname", "fs/mqueue/msg_max",
          "net/core/somaxconn", "net/ipv4/ip_unprivileged_port_start", "net/ipv4/ping_group_range",
          "net/ipv4/ip_local_port_range", "net/ipv4/ip_forward", "vm/max_map_count", "fs/protected_symlinks",
          "fs/protected_hardlinks", "fs/protected_fifos", "fs/protected_regular",
          "fs/inotify/max_user_instances", "kernel/pid_max", "kernel/dmesg_restrict", "vm/mmap_min_addr") {
        char path[256];
        snprintf(path, sizeof path, "/proc/sys/%s", *name);
        fact("sysctl", *name, "%s", one_line(contents(path)));
    }
}

static void show_cgroup(void)
{
    /* A JVM ignores its limits unless the kernel lists all of these. */
    EACH (name, "\ncpu\t", "\ncpuacct\t", "\ncpuset\t", "\nmemory\t")
        fact("cgroup", strndupa(*name + 1, strlen(*name) - 2), "%d",
             !!strstr(contents("/proc/cgroups"), *name));
    char own[256] = "";
    sscanf(contents("/proc/self/cgroup"), "0::%255s", own);
    fact("cgroup", "is-root", "%d", strcmp(own, "/") == 0);
    EACH (name, "cgroup.controllers", "cgroup.type", "cpu.max", "cpu.weight", "memory.max", "memory.high",
          "memory.min", "memory.oom.group", "memory.swap.max", "pids.max") {
        char path[512];
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", own, *name);
        fact("cgroup", *name, "%s", one_line(contents(path)));
    }
}

static void show_mounts(void)
{
    char *rest = contents("/proc/self/mountinfo");
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char path[256], flags[256], tag[64], type[64];
        sscanf(line, "%*s %*s %*s %*s %255s %255s %63[a-z-]", path, flags, tag);
        sscanf(strstr(line, " - "), " - %63s", type);
        /* One that another covers is not seen. */
        struct statx top = {0};
        statx(AT_FDCWD, path, 0, STATX_MNT_ID, &top);
        if (top.stx_mnt_id == strtoull(line, NULL, 10))
            fact("mount", path, "%s %s %s", type, flags, tag);
    }
    EACH (path, "/dev", "/dev/shm", "/volumes/memory") {
        struct statvfs filesystem;
        if (statvfs(*path, &filesystem) == 0)
            fact("size", *path, "%lu", filesystem.f_blocks * filesystem.f_frsize);
    }
}

static void show_file(const char *path)
{
    struct stat status;
    char target[256] = "";
    if (lstat(path, &status) < 0 ||
        (S_ISLNK(status.st_mode) && readlink(path, target, sizeof target - 1) < 0))
        return;
    fact("file", path, "%o %u:%u %u,%u %s", status.st_mode, status.st_uid, status.st_gid,
         major(status.st_rdev), minor(status.st_rdev), target);
}

static void show_directory(const char *path)
{
    DIR *directory = opendir(path);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        char inner[512];
        snprintf(inner, sizeof inner, "%s/%s", path[1] ? path : "", entry->d_name);
        if (entry->d_name[0] != '.' || strlen(entry->d_name) > 2)
            show_file(inner);
    }
    if (directory)
        closedir(directory);
}

static void show_files(void)
{
    for (int fd = 0; fd < 64; fd++) {
        struct stat status;
        if (fstat(fd, &status) == 0)
            printf("descriptor %d\t%o %u terminal=%d blocks=%d\n", fd, status.st_mode, status.st_uid,
                   isatty(fd), !(fcntl(fd, F_GETFL) & O_NONBLOCK));
    }
    show_file("/");
    EACH (path, "/", "/etc", "/dev", "/dev/pts", "/volumes", "/volumes/secret")
        show_directory(*path);
    EACH (path, "/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/volumes/secret/key")
        fact("text", *path, "%s", one_line(contents(*path)));
}

static void attempt(const char *name, long result)
{
    fact("try", name, "%s", result < 0 ? strerrorname_np(errno) : "done");
}

static void show_attempts(void)
{
    char byte;
    attempt("getrandom", getrandom(&byte, 1, GRND_NONBLOCK));
    EACH (path, "/dev/null", "/dev/tty", "/dev/ptmx", "/dev/fuse", "/dev/net/tun", "/dev/stdout")
        attempt(*path, open(*path, O_WRONLY | O_NOCTTY));
    EACH (path, "/made", "/dev/made", "/dev/shm/made", "/volumes/disk/made", "/volumes/memory/made",
          "/volumes/secret/made", "/volumes/host/made", "/volumes/host-read-only/made") {
        attempt(*path, mkdir(*path, 0755));
        rmdir(*path);
    }
    attempt("mknod", mknod("/node", S_IFCHR | 0600, makedev(1, 3)));
    attempt("open-made-node", open("/node", O_RDONLY));
    attempt("write-sysctl", open("/proc/sys/kernel/msgmax", O_WRONLY));
    attempt("raw-socket", socket(AF_INET, SOCK_RAW, IPPROTO_ICMP));
    struct sockaddr_in web = {.sin_family = AF_INET, .sin_port = htons(80)};
    int server = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    attempt("port-80", bind(server, (struct sockaddr *)&web, sizeof web));
    attempt("mount", mount("tmpfs", "/etc", "tmpfs", 0, NULL));
    attempt("unshare-user", unshare(CLONE_NEWUSER));
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        return pause();
    show_process();
    show_limits();
    show_cgroup();
    show_mounts();
    show_files();
    show_attempts();
    return 0;
}
