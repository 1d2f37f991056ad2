/* Checks, as root in an empty working directory, what programs expect of a filesystem. It passes on the
 * node's own, so a shared volume is held to that. With arguments, it contends with copies of itself. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define check(condition) require(condition, #condition, __LINE__)
#define check_error(call, error) check((call) < 0 && errno == (error))

static void require(bool holds, const char *what, int line)
{
    if (holds)
        return;
    fprintf(stderr, "line %d: %s (errno: %s)\n", line, what, strerror(errno));
    exit(1);
}

static int make(const char *name, const char *text)
{
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0666);
    check(fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text));
    return fd;
}

static bool holds(const char *name, const char *text)
{
    char found[64] = "";
    int fd = open(name, O_RDONLY);
    return read(fd, found, sizeof found - 1) >= 0 && close(fd) == 0 && strcmp(found, text) == 0;
}

static struct stat status_of(const char *name)
{
    struct stat status;
    check(lstat(name, &status) == 0);
    return status;
}

static void in_child(void (*run)(void))
{
    if (fork() != 0)
        return;
    run();
    exit(0);
}

static void wait_for_children(void)
{
    for (int status; wait(&status) > 0;)
        check(status == 0);
}

static void data(void)
{
    enum { SIZE = 1000003 };
    static char out[SIZE], in[SIZE + 1];
    for (size_t i = 0; i < SIZE; i++)
        out[i] = (char)(i * 31 + i / 4099);
    int fd = make("data", ""), reader = open("data", O_RDONLY);
    check(pwrite(fd, out, SIZE, 0) == SIZE && fsync(fd) == 0 && fdatasync(fd) == 0);
    check(read(reader, in, sizeof in) == SIZE && memcmp(in, out, SIZE) == 0);
    check(pwrite(fd, "new", 3, 4095) == 3 && pread(reader, in, 3, 4095) == 3 && memcmp(in, "new", 3) == 0);
    check(truncate("data", 10) == 0 && pwrite(fd, "x", 1, 1 << 20) == 1);
    check(lseek(reader, 0, SEEK_HOLE) < 1 << 20 && lseek(reader, 1 << 19, SEEK_DATA) == 1 << 20);
    check(fallocate(fd, 0, 0, 2 << 20) == 0 && status_of("data").st_size == 2 << 20);
    check(fsync(open(".", O_RDONLY)) == 0);
}

static void map_again(void)
{
    char *same = mmap(NULL, 5, PROT_WRITE, MAP_SHARED, open("mapped", O_RDWR | O_APPEND), 0);
    check(same != MAP_FAILED);
    *same = 'F';
}

static void mappings(void)
{
    int fd = make("mapped", "first");
    char *page = mmap(NULL, 5, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    check(page != MAP_FAILED && *page == 'f');
    in_child(map_again);
    wait_for_children();
    check(*page == 'F' && pwrite(fd, "T", 1, 4) == 1 && page[4] == 'T');
    page[1] = 'I';
    check(munmap(page, 5) == 0 && close(fd) == 0 && holds("mapped", "FIrsT"));
}

static void names(void)
{
    check(mkdir("a", 0777) == 0 && mkdir("a/b", 0777) == 0 && close(make("a/b/one", "1")) == 0);
    check(rename("a", "c") == 0 && holds("c/b/one", "1"));
    check_error(rmdir("c"), ENOTEMPTY);
    check(link("c/b/one", "link") == 0 && status_of("link").st_ino == status_of("c/b/one").st_ino);
    check(unlink("link") == 0 && holds("c/b/one", "1") && status_of("c/b/one").st_nlink == 1);
    check(close(make("two", "2")) == 0);
    check_error(renameat2(AT_FDCWD, "two", AT_FDCWD, "c/b/one", RENAME_NOREPLACE), EEXIST);
    check(renameat2(AT_FDCWD, "two", AT_FDCWD, "c/b/one", RENAME_EXCHANGE) == 0 && holds("two", "1"));
    check(symlink("c/b/../b/one", "symlink") == 0 && holds("symlink", "2") && lchown("symlink", 5, 6) == 0);
    check(status_of("symlink").st_uid == 5 && status_of("c/b/one").st_uid == 0);

    int fd = make("unlinked", "kept");
    struct stat status;
    char again[32];
    snprintf(again, sizeof again, "/proc/self/fd/%d", fd);
    check(unlink("unlinked") == 0 && fchmod(fd, 0600) == 0 && ftruncate(fd, 3) == 0 && holds(again, "kep"));
    check(fstat(fd, &status) == 0 && status.st_nlink == 0 && lockf(fd, F_TLOCK, 0) == 0);
}

static void listing(void)
{
    enum { FILES = 60 };
    check(mkdir("many", 0777) == 0);
    char name[256];
    for (int i = 0; i < FILES; i++) {
        snprintf(name, sizeof name, "many/%0200d", i);
        check(mknod(name, S_IFREG | 0600, 0) == 0);
    }
    DIR *directory = opendir("many");
    check(directory);
    int removed = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_type == DT_REG && ++removed)
            check(unlinkat(dirfd(directory), entry->d_name, 0) == 0);
    check(removed == FILES && rmdir("many") == 0);
}

static void make_as_member(void)
{
    check(setgroups(1, (gid_t[]){123}) == 0 && setgid(1002) == 0 && setuid(1001) == 0);
    umask(027);
    check(close(make("group/file", "")) == 0 && mkdir("group/directory", 0777) == 0);
    check_error(open("forbidden", O_CREAT | O_WRONLY, 0600), EACCES);
    check(write(open("group/read-only", O_CREAT | O_WRONLY, 0400), "x", 1) == 1);
}

static void owners(void)
{
    check(mkdir("group", 0777) == 0 && chown("group", 0, 123) == 0 && chmod("group", 02770) == 0);
    in_child(make_as_member);
    wait_for_children();
    struct stat file = status_of("group/file");
    check(file.st_uid == 1001 && file.st_gid == 123 && file.st_mode == (S_IFREG | 0640));
    check(status_of("group/directory").st_mode == (S_IFDIR | 02750));
    check(utimes("group/file", (struct timeval[]){{1, 2}, {3, 4}}) == 0);
    check(status_of("group/file").st_mtim.tv_sec == 3 && status_of("group/file").st_mtim.tv_nsec == 4000);

    char found[16];
    check(setxattr("group", "user.a", "b", 1, 0) == 0 && getxattr("group", "user.a", found, 1) == 1);
    check(listxattr("group", found, sizeof found) == sizeof "user.a" && removexattr("group", "user.a") == 0);
}

static void sockets_and_pipes(void)
{
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int server = socket(AF_UNIX, SOCK_STREAM, 0);
    check(bind(server, (void *)&address, sizeof address) == 0 && listen(server, 1) == 0);
    check(chmod("socket", 0600) == 0);
    check(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0);
    check(mkfifo("pipe", 0600) == 0 && write(open("pipe", O_RDWR), "x", 1) == 1 && holds("pipe", "x"));
}

static int lock(int fd, int command, short type, off_t start)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = 10});
}

static void ignore(int number)
{
    (void)number;
}

static int ready[2];

static void contend(void)
{
    int fd = open("locked", O_RDWR);
    struct flock found = {.l_type = F_RDLCK};
    check(fcntl(fd, F_GETLK, &found) == 0 && found.l_type == F_WRLCK && found.l_len == 15);
    check_error(lock(fd, F_SETLK, F_RDLCK, 14), EAGAIN);
    check(lock(fd, F_SETLK, F_WRLCK, 15) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
    check_error(lock(fd, F_SETLKW, F_WRLCK, 0), EINTR);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    check(write(ready[1], "", 1) == 1 && lock(fd, F_SETLKW, F_WRLCK, 0) == 0);
}

static void locks(void)
{
    int fd = make("locked", ""), other = open("locked", O_RDWR);
    check(pipe(ready) == 0 && lock(fd, F_SETLK, F_WRLCK, 0) == 0 && lock(other, F_SETLK, F_WRLCK, 5) == 0);
    in_child(contend);
    check(close(ready[1]) == 0 && read(ready[0], &(char){0}, 1) == 1 && close(other) == 0);
    wait_for_children();

    other = open("locked", O_RDWR);
    check(flock(other, LOCK_EX) == 0 && lock(other, F_OFD_SETLK, F_WRLCK, 0) == 0);
    check_error(flock(fd, LOCK_SH | LOCK_NB), EAGAIN);
    check_error(lock(fd, F_OFD_SETLK, F_RDLCK, 0), EAGAIN);
    check(close(other) == 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && lock(fd, F_OFD_SETLK, F_WRLCK, 0) == 0);
}

enum { WRITERS = 6, LINES = 20 };

static void append_lines(void)
{
    for (int line = 0; line < LINES; line++) {
        int fd = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
        check(write(fd, "line\n", 5) == 5 && (line || fsync(fd) == 0) && close(fd) == 0);
    }
}

/* More of them than there are slots. */
static void many_at_once(void)
{
    for (int i = 0; i < WRITERS; i++)
        in_child(append_lines);
    wait_for_children();
    check(status_of("log").st_size == WRITERS * LINES * 5);
}

/* Prints "busy" if it has to wait for the lock, and its process id once it has it. */
static void hold(const char *name)
{
    int fd = open(name, O_RDWR | O_CREAT, 0600);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        dprintf(STDOUT_FILENO, "busy\n");
        check(flock(fd, LOCK_EX) == 0);
    }
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    pause();
}

/* Once all its peers are there, counts in one file under a lock, and appends to another under none. */
static void count(long peers, long rounds)
{
    int gate = open("gate", O_RDWR | O_CREAT | O_APPEND, 0600), fd = open("counter", O_RDWR | O_CREAT, 0600);
    int reader = open("counter", O_RDONLY), log = open("appended", O_WRONLY | O_CREAT | O_APPEND, 0600);
    check(write(gate, "x", 1) == 1);
    while (pread(gate, &(char){0}, 1, peers - 1) == 0)
        usleep(20000);
    char line[100];
    memset(line, 'x', sizeof line);
    line[sizeof line - 1] = '\n';
    while (rounds--) {
        char number[24] = "";
        check(lock(fd, F_SETLKW, F_WRLCK, 0) == 0 && pread(reader, number, 8, 0) >= 0);
        snprintf(number, sizeof number, "%08ld", strtol(number, NULL, 10) + 1);
        check(pwrite(fd, number, 8, 0) == 8 && lock(fd, F_SETLK, F_UNLCK, 0) == 0);
        check(write(log, line, sizeof line) == sizeof line);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "hold") == 0)
        hold(argv[2]);
    if (argc == 4 && strcmp(argv[1], "count") == 0) {
        count(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
        return 0;
    }
    data();
    mappings();
    names();
    listing();
    owners();
    sockets_and_pipes();
    locks();
    many_at_once();
    return 0;
}
