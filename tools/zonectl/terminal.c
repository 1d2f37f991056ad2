#include "tools/zonectl/terminal.h"

#include <signal.h>
#include <stdatomic.h>
#include <termios.h>

static struct termios original;
static atomic_bool raw;

struct winsize terminal_size(void)
{
    struct winsize size = {0};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0)
            break;
    return size;
}

void terminal_restore(void)
{
    if (raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    raw = false;
}

bool terminal_is_raw(void)
{
    return raw;
}

static void restore_and_die(int number)
{
    terminal_restore();
    raise(number);
}

int terminal_make_raw(struct err *e)
{
    static const int fatal[] = {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGXCPU, SIGXFSZ};
    if (tcgetattr(STDIN_FILENO, &original) < 0)
        return err_sys(e, "read the terminal's settings");
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        sigaction(fatal[i], &(struct sigaction){.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND},
                  NULL);
    struct termios settings = original;
    cfmakeraw(&settings);
    raw = true;
    return tcsetattr(STDIN_FILENO, TCSANOW, &settings) < 0 ? err_sys(e, "put the terminal in raw mode") : 0;
}

size_t detach_keys_filter(struct detach_keys *keys, const uint8_t *typed, size_t size, uint8_t *out)
{
    size_t used = 0;
    for (size_t i = 0; i < size; i++) {
        keys->pressed = keys->holding && typed[i] == CTRL('Q');
        if (keys->pressed)
            break;
        if (keys->holding)
            out[used++] = CTRL('P');
        keys->holding = typed[i] == CTRL('P');
        if (!keys->holding)
            out[used++] = typed[i];
    }
    return used;
}
