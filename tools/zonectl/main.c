#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>

#include "lib/text.h"
#include "tools/node/node.h"
#include "tools/zonectl/terminal.h"
#include "tools/zonectl/verb.h"

enum { OWN_FAILURE_CODE = 125 };

/* Or the socket would take a closed stream's number, and get its output. */
static void reserve_standard_streams(void)
{
    struct pollfd streams[] = {{.fd = STDIN_FILENO}, {.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};
    poll(streams, COUNT_OF(streams), 0);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        if (streams[i].revents & POLLNVAL && open("/dev/null", O_RDONLY) < 0)
            leave(1);
}

/* An arena and a far-off stack for each thread would cost page tables, which are dear in a
 * PV root zone. */
static void make_threads_cheap(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 * KIB);
    pthread_setattr_default_np(&attributes);
    mallopt(M_ARENA_MAX, 1);
}

static bool wants_list(const char *word)
{
    return !word || text_equal(word, "-h") || text_equal(word, "--help");
}

static int run_node(char **args)
{
    int count = 0;
    while (args[count])
        count++;
    return node_main(api_chosen_node(), count, args);
}

static int run_verb_with(const struct verb *verb, char **args, struct err *e)
{
    if (verb->passes_exit_code)
        failure_code = OWN_FAILURE_CODE;
    int parsed = options_parse(&verb->syntax, common_options, args, e);
    if (parsed < 0) {
        complain("%s: %s", verb->name, e->text);
        return err_set(e, EINVAL, "see \"zonectl %s --help\"", verb->name);
    }
    if (parsed > 0) {
        help_show(verb);
        return 0;
    }
    make_threads_cheap();
    return verb->run(args, e);
}

static int dispatch(char **args, struct err *e)
{
    static const struct syntax before_verb = {.most = ANY_NUMBER, .takes_command = true};
    bool version = args[0] && text_equal(args[0], "--version");
    int parsed = version ? 0 : options_parse(&before_verb, common_options, args, e);
    if (parsed < 0)
        return -1;
    if (parsed > 0 || !args[0] || (verb_is_group(args[0]) && wants_list(args[1]))) {
        help_list(parsed == 0 && args[0] ? args[0] : "");
        return 0;
    }
    if (text_equal(args[0], "node"))
        exit(run_node(args));
    const struct verb *verb = verb_find(&args, e);
    return verb ? run_verb_with(verb, args, e) : -1;
}

int main(int argc, char **argv)
{
    reserve_standard_streams();
    struct err e = {0};
    int code = dispatch(argv + (argc > 0), &e);
    terminal_restore();
    if (code < 0)
        complain("%s", e.text);
    leave(code < 0 ? failure_code : code);
}
