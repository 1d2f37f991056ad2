/* start-client SOCKET DIRECTORY...: starts a pod for each directory, all at once, from the packed requests in
 * its files `sandbox` and `container`. Prints a line for each: its id, and the microseconds until its sandbox
 * ran and until the container's `log` had something in it. */
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/message.h"
#include "lib/rpc-client.h"
#include "lib/rpc-common.h"
#include "lib/units.h"
#include "proto/cri.pb-c.h"

#define SERVICE (&runtime__v1__runtime_service__descriptor)

enum { OUTPUT_DEADLINE_MS = 120000 };

struct start {
    struct rpc_client *client;
    Runtime__V1__RunPodSandboxRequest *sandbox;
    Runtime__V1__CreateContainerRequest *container;
    int directory, changes;
    pthread_t thread;
    struct err failure;
};

static pthread_barrier_t all_prepared;
static uint64_t began;

static void *read_request(int directory, const char *name, const ProtobufCMessageDescriptor *type,
                          struct err *e)
{
    size_t size = 0;
    scoped_free char *packed = file_read(directory, name, RPC_MESSAGE_MAX, &size, e);
    void *request = packed ? protobuf_c_message_unpack(type, NULL, size, (const uint8_t *)packed) : NULL;
    if (packed && !request)
        err_record(e, EINVAL, "%s is no %s", name, type->short_name);
    return request;
}

static int prepare(struct start *start, const char *socket, const char *path, struct err *e)
{
    start->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    start->changes = inotify_init1(IN_CLOEXEC);
    if (start->directory < 0 || inotify_add_watch(start->changes, path, IN_MODIFY) < 0)
        return err_sys(e, "watch %s", path);
    if (!(start->sandbox = read_request(start->directory, "sandbox",
                                        &runtime__v1__run_pod_sandbox_request__descriptor, e)) ||
        !(start->container = read_request(start->directory, "container",
                                          &runtime__v1__create_container_request__descriptor, e)) ||
        !(start->client = rpc_client_connect(socket, e)))
        return -1;
    /* This one pays for the connection. */
    Runtime__V1__VersionRequest greeting = RUNTIME__V1__VERSION_REQUEST__INIT;
    scoped_message void *answer = rpc_client_call(start->client, SERVICE, "Version", &greeting, e);
    return answer ? 0 : -1;
}

static int await_output(const struct start *start, struct err *e)
{
    char events[4096];
    for (struct stat log; fstatat(start->directory, "log", &log, 0) < 0 || !log.st_size;)
        if (poll(&(struct pollfd){start->changes, POLLIN, 0}, 1, OUTPUT_DEADLINE_MS) != 1 ||
            read(start->changes, events, sizeof events) < 0)
            return err_set(e, ETIMEDOUT, "the container wrote nothing");
    return 0;
}

static uint64_t microseconds(void)
{
    return (monotonic_ns() - began) / 1000;
}

static int start_pod(const struct start *start, struct err *e)
{
    scoped_message Runtime__V1__RunPodSandboxResponse *pod =
        rpc_client_call(start->client, SERVICE, "RunPodSandbox", start->sandbox, e);
    uint64_t ran = microseconds();
    if (!pod)
        return -1;
    Runtime__V1__CreateContainerRequest creation = *start->container;
    creation.pod_sandbox_id = pod->pod_sandbox_id;
    scoped_message Runtime__V1__CreateContainerResponse *container =
        rpc_client_call(start->client, SERVICE, "CreateContainer", &creation, e);
    if (!container)
        return -1;
    Runtime__V1__StartContainerRequest request = RUNTIME__V1__START_CONTAINER_REQUEST__INIT;
    request.container_id = container->container_id;
    scoped_message void *answer = rpc_client_call(start->client, SERVICE, "StartContainer", &request, e);
    if (!answer || await_output(start, e) < 0)
        return -1;
    printf("%s %" PRIu64 " %" PRIu64 "\n", pod->pod_sandbox_id, ran, microseconds());
    return 0;
}

static void *run_thread(void *argument)
{
    struct start *start = argument;
    struct err e;
    pthread_barrier_wait(&all_prepared);
    if (start_pod(start, &e) < 0)
        start->failure = e;
    return NULL;
}

static int run(const char *socket, char **paths, unsigned count, struct err *e)
{
    static struct start starts[64];
    if (!count || count > COUNT_OF(starts))
        return err_set(e, EINVAL, "usage: start-client SOCKET DIRECTORY..., with at most %zu",
                       COUNT_OF(starts));
    pthread_barrier_init(&all_prepared, NULL, count + 1);
    for (unsigned i = 0; i < count; i++) {
        if (prepare(&starts[i], socket, paths[i], e) < 0)
            return -1;
        if ((errno = pthread_create(&starts[i].thread, NULL, run_thread, &starts[i])))
            return err_sys(e, "start a thread");
    }
    began = monotonic_ns();
    pthread_barrier_wait(&all_prepared);
    int result = 0;
    for (unsigned i = 0; i < count; i++) {
        pthread_join(starts[i].thread, NULL);
        if (starts[i].failure.code)
            result = err_set(e, starts[i].failure.code, "%s", starts[i].failure.text);
    }
    return result;
}

int main(int argc, char **argv)
{
    struct err e;
    if (run(argv[argc > 1], argv + MIN(argc, 2), (unsigned)MAX(argc - 2, 0), &e) == 0)
        return 0;
    fprintf(stderr, "start-client: %s\n", e.text);
    return 1;
}
