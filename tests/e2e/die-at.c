/* Preloaded into zoned, to kill it between two exact steps. The size of /run/die-at/FUNCTION counts down
 * the calls to that function, and the call that would empty it is not made. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static void count_down(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || (status.st_size > 1 && truncate(path, status.st_size - 1) == 0))
        return;
    unlink(path);
    raise(SIGKILL);
}

#define counted(function) \
    (count_down("/run/die-at/" #function), (__typeof__(function) *)dlsym(RTLD_NEXT, #function))

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
{
    return counted(pthread_create)(thread, attributes, run, argument);
}

int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    return counted(connect)(fd, address, size);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list args;
    va_start(args, request);
    void *argument = va_arg(args, void *);
    va_end(args);
    return counted(ioctl)(fd, request, argument);
}
