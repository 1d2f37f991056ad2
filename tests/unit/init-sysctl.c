#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "zone-init/sysctl.h"

#include <cmocka.h>

static void expect(const char *name, const char *path_or_cause)
{
    struct err e = {0};
    scoped_free char *path = sysctl_path(name, &e);
    if (path)
        assert_string_equal(path, path_or_cause);
    else if (!strstr(e.text, path_or_cause) || !strstr(e.text, name))
        fail_msg("\"%s\" lacks \"%s\" or the name", e.text, path_or_cause);
}

static void the_first_separator_decides(void **state)
{
    (void)state;
    expect("net.core.somaxconn", "/proc/sys/net/core/somaxconn");
    expect("net/core/somaxconn", "/proc/sys/net/core/somaxconn");
    expect("net.ipv4.conf.eth0/100.rp_filter", "/proc/sys/net/ipv4/conf/eth0.100/rp_filter");
    expect("net/ipv4/conf/eth0.100/rp_filter", "/proc/sys/net/ipv4/conf/eth0.100/rp_filter");
}

static void only_those_of_a_namespace_are_allowed(void **state)
{
    (void)state;
    expect("kernel.shm_rmid_forced", "/proc/sys/kernel/shm_rmid_forced");
    expect("kernel.sem", "/proc/sys/kernel/sem");
    expect("fs.mqueue.msg_max", "/proc/sys/fs/mqueue/msg_max");
    const char *refused[] = {"vm.swappiness", "kernel.core_pattern", "kernel.hostname", "net", "network.x"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        expect(refused[i], "is not one that");
}

static void a_name_is_no_path(void **state)
{
    (void)state;
    const char *names[] = {"",          "/net/core/x", "net/../kernel/panic", "net.//.kernel.panic",
                           "net..core", "net.core."};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        expect(names[i], "is not the name of a sysctl");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_separator_decides),
        cmocka_unit_test(only_those_of_a_namespace_are_allowed),
        cmocka_unit_test(a_name_is_no_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
