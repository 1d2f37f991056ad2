/* The command line of `zonectl node`. */
#include "tools/node/node.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>

#include "lib/text.h"
#include "lib/units.h"
#include "tools/node/exec.h"
#include "tools/node/lifecycle.h"
#include "tools/node/status.h"

enum { CPUS_MAX = 64, EXEC_FAILURE_CODE = 125 };

struct request {
    const char *name;
    struct node node;
    struct node_machine machine;
    bool help, json, terminal;
    char **command;
};

static const struct option all_options[] = {
    {"help", no_argument, NULL, 'h'},         {"name", required_argument, NULL, 'N'},
    {"node", required_argument, NULL, 'N'},   {"cpus", required_argument, NULL, 'C'},
    {"memory", required_argument, NULL, 'M'}, {"forward", required_argument, NULL, 'F'},
    {"offline", no_argument, NULL, 'O'},      {"output", required_argument, NULL, 'o'},
    {"tty", no_argument, NULL, 't'},          {0},
};

static int run_up(const struct request *request, struct err *e)
{
    return node_up(&request->node, &request->machine, e);
}

static int run_down(const struct request *request, struct err *e)
{
    return node_down(&request->node, e);
}

static int run_status(const struct request *request, struct err *e)
{
    return node_status(&request->node, request->json, e);
}

static int run_exec(const struct request *request, struct err *e)
{
    return node_exec(&request->node, request->command, request->terminal, e);
}

static int run_sync(const struct request *request, struct err *e)
{
    return node_sync(&request->node, e);
}

static int run_remove(const struct request *request, struct err *e)
{
    return node_remove(&request->node, e);
}

static const struct node_verb {
    const char *name, *summary;
    int (*run)(const struct request *request, struct err *e);
    const char *option_codes, *option_help; /* beyond --name and --help */
    bool takes_command;
} verbs[] = {
    {"up", "Boot a node, unless it is up, and wait for its services", run_up, "CMFO",
     "      --cpus N         Processors, 1 to 64 (default 2)\n"
     "      --memory SIZE    Memory, at least 1g (default 4g); the root zone gets a quarter\n"
     "      --offline        Give the node no network card\n"
     "      --forward PORT   Lead 127.0.0.1:PORT in the root zone to that port here; up to 16 times\n",
     false},
    {"down", "Shut a node down, and keep its disk", run_down, "", "", false},
    {"status", "Show a node's state; exit with 1 if it is down", run_status, "o",
     "  -o, --output json    Print JSON\n", false},
    {"exec", "Run a command in the root zone, and exit with its code", run_exec, "t",
     "  -t, --tty            Give the command a terminal\n", true},
    {"sync", "Install what changed in the build's staging tree, and restart the daemons", run_sync, "", "",
     false},
    {"rm", "Stop a node at once, and delete its disk", run_remove, "", "", false},
};

static void list_verbs(void)
{
    printf("Usage: zonectl node COMMAND [OPTIONS]\n\n"
           "Manage a node: a QEMU machine that runs Xen and the root zone\n\nCommands:\n");
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        printf("  %-8s %s\n", verbs[i].name, verbs[i].summary);
    printf("\nRun \"zonectl node COMMAND --help\" for a command's options.\n");
}

static void show_help(const struct node_verb *verb)
{
    printf("Usage: zonectl node %s [OPTIONS]%s\n\n%s\n\nOptions:\n"
           "      --name NAME      The node (default: $HEDGE_NODE, or \"default\")\n%s",
           verb->name, verb->takes_command ? " [--] COMMAND [ARGUMENT...]" : "", verb->summary,
           verb->option_help);
}

static int set_memory(struct node_machine *machine, const char *text, struct err *e)
{
    if (size_parse(text, &machine->memory, e) < 0)
        return -1;
    if (machine->memory < GIB)
        return err_set(e, EINVAL, "a node needs at least 1 GiB, not %s", size_format(machine->memory).text);
    machine->memory -= machine->memory % MIB;
    return 0;
}

static int add_forward(struct node_machine *machine, const char *text, struct err *e)
{
    uint64_t port;
    if (number_parse(text, 1, UINT16_MAX, &port, e) < 0)
        return -1;
    if (node_machine_forwards(machine, port))
        return 0;
    if (machine->forward_count == NODE_FORWARDS_MAX)
        return err_set(e, E2BIG, "at most %d ports can be forwarded", NODE_FORWARDS_MAX);
    machine->forwards[machine->forward_count++] = port;
    return 0;
}

static int apply_option(struct request *request, int code, const char *value, struct err *e)
{
    switch (code) {
    case 'C':
        return number_parse(value, 1, CPUS_MAX, &request->machine.cpus, e) < 0 ? err_wrap(e, "--cpus") : 0;
    case 'M':
        return set_memory(&request->machine, value, e) < 0 ? err_wrap(e, "--memory") : 0;
    case 'F':
        return add_forward(&request->machine, value, e) < 0 ? err_wrap(e, "--forward") : 0;
    case 'o':
        request->json = text_equal(value, "json");
        return request->json ? 0 : err_set(e, EINVAL, "unknown output format \"%s\"; there is json", value);
    case 'N':
        request->name = value;
        return 0;
    case 'O':
        request->machine.offline = true;
        return 0;
    case 't':
        request->terminal = true;
        return 0;
    default:
        request->help = true;
        return 0;
    }
}

/* argv[0] is the verb. */
static int parse(const struct node_verb *verb, int argc, char **argv, struct request *request, struct err *e)
{
    optind = 0;
    for (int code, at = 1; (code = getopt_long(argc, argv, "+:ho:t", all_options, NULL)) >= 0; at = optind) {
        if (code == ':')
            return err_set(e, EINVAL, "%s needs a value", argv[at]);
        if (!strchr("hN", code) && !strchr(verb->option_codes, code))
            return err_set(e, EINVAL, "unknown option %s; see \"zonectl node %s --help\"", argv[at],
                           verb->name);
        if (apply_option(request, code, optarg, e) < 0)
            return -1;
    }
    request->command = argv + optind;
    if (optind < argc && !verb->takes_command)
        return err_set(e, EINVAL, "unexpected argument \"%s\"; a node is picked with --name", argv[optind]);
    if (optind == argc && verb->takes_command && !request->help)
        return err_set(e, EINVAL, "no command to run; see \"zonectl node %s --help\"", verb->name);
    return node_locate(request->name, &request->node, e);
}

static int run_verb(const struct node_verb *verb, const char *name, int argc, char **argv)
{
    struct err e = {0};
    struct request request = {.name = name ? name : getenv("HEDGE_NODE")};
    signal(SIGPIPE, SIG_IGN);
    int code = parse(verb, argc, argv, &request, &e);
    if (code == 0 && request.help)
        show_help(verb);
    else if (code == 0)
        code = verb->run(&request, &e);
    fflush(stdout);
    if (code >= 0)
        return code;
    fprintf(stderr, "zonectl: node %s: %s\n", verb->name, e.text);
    return verb->takes_command ? EXEC_FAILURE_CODE : 1;
}

int node_main(const char *name, int argc, char **argv)
{
    if (argc < 2 || text_equal(argv[1], "--help") || text_equal(argv[1], "-h")) {
        list_verbs();
        fflush(stdout);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (text_equal(argv[1], verbs[i].name))
            return run_verb(&verbs[i], name, argc - 1, argv + 1);
    fprintf(stderr, "zonectl: node: unknown command \"%s\"; see \"zonectl node --help\"\n", argv[1]);
    return 1;
}
