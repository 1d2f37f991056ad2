/* What holds the namespaces of a pod under runc. Where they share one for processes, it reaps the orphans. */
#include <signal.h>
#include <unistd.h>

int main(void)
{
    signal(SIGCHLD, SIG_IGN);
    for (;;)
        pause();
}
