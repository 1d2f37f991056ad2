#include "tools/zonectl/interrupts.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "lib/file.h"
#include "lib/text.h"
#include "tools/zonectl/output.h"
#include "tools/zonectl/terminal.h"

enum { INTERRUPTS_TO_GIVE_UP = 3 };

static char *_Atomic parting_hint; /* set once signals are collected */
static atomic_uint waiting[NSIG], interrupts;
static sem_t posted;

void interrupts_post(int number)
{
    waiting[number]++;
    sem_post(&posted);
}

int interrupts_next(void)
{
    while (sem_wait(&posted) < 0)
        continue;
    int number = 1;
    while (!waiting[number])
        number++;
    waiting[number]--;
    return number;
}

static void on_signal(int number)
{
    int saved = errno;
    const char *hint = parting_hint;
    if (!hint && number != SIGWINCH)
        leave(128 + number);
    if (hint && number == SIGINT && ++interrupts == INTERRUPTS_TO_GIVE_UP) {
        terminal_restore();
        write_all(STDERR_FILENO, hint, strlen(hint));
        leave(128 + number);
    }
    interrupts_post(number);
    errno = saved;
}

void interrupts_catch(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM, SIGWINCH};
    sem_init(&posted, 0, 0);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction before;
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, &before);
        bool under_nohup = numbers[i] == SIGHUP && before.sa_handler == SIG_IGN;
        if (under_nohup)
            signal(SIGHUP, SIG_IGN);
    }
}

void interrupts_collect(const char *name)
{
    scoped_free char *safe = text_make_printable(xstrdup(name));
    parting_hint =
        xasprintf("\nzonectl: giving up after %d interrupts; the process may be ignoring them, and "
                  "\"zonectl kill %s\" ends its container\n",
                  INTERRUPTS_TO_GIVE_UP, safe);
    /* A closed pipe then fails the write, which restores the terminal. */
    signal(SIGPIPE, SIG_IGN);
}
