/* Preloaded into zoned, to strike between two exact steps. The size of /run/die-at/FUNCTION counts down the
 * calls to that function, and the call that would empty it kills zoned first. `step` counts all but ioctl.
 * If /run/die-at/instead has pairs of a word and a file, each is written there, and zoned goes on. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static void strike(void)
{
    char word[16], path[256];
    FILE *instead = fopen("/run/die-at/instead", "re");
    int written = 0;
    for (; instead && fscanf(instead, "%15s %255s", word, path) == 2; written++) {
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        if (write(fd, word, strlen(word)) < 0)
            perror(path);
        close(fd);
    }
    if (!written)
        raise(SIGKILL);
    if (instead)
        fclose(instead);
}

static void count_down(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || (status.st_size > 1 && truncate(path, status.st_size - 1) == 0))
        return;
    if (unlink(path) == 0)
        strike();
}

#define counted(function) \
    (count_down("/run/die-at/" #function), (__typeof__(function) *)dlsym(RTLD_NEXT, #function))
#define counted_step(function) (count_down("/run/die-at/step"), counted(function))

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
{
    return counted_step(pthread_create)(thread, attributes, run, argument);
}

int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    return counted_step(connect)(fd, address, size);
}

int fsync(int fd)
{
    return counted_step(fsync)(fd);
}

int fdatasync(int fd)
{
    return counted_step(fdatasync)(fd);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list args;
    va_start(args, request);
    void *argument = va_arg(args, void *);
    va_end(args);
    return counted(ioctl)(fd, request, argument);
}
