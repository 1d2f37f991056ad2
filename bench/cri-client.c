/* cri-client SOCKET METHOD COUNT: makes the call on its input COUNT times. Prints a line with the
 * microseconds that each took, and then the last answer. */
#include <inttypes.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/message.h"
#include "lib/rpc-client.h"
#include "lib/rpc-common.h"
#include "lib/units.h"
#include "proto/cri.pb-c.h"

#define SERVICE (&runtime__v1__runtime_service__descriptor)

static void *read_request(const char *name, struct err *e)
{
    const ProtobufCMethodDescriptor *method = protobuf_c_service_descriptor_get_method_by_name(SERVICE, name);
    scoped_free uint8_t *packed = xcalloc(1, RPC_MESSAGE_MAX);
    ssize_t size = read_full(STDIN_FILENO, packed, RPC_MESSAGE_MAX);
    void *request =
        method && size >= 0 ? protobuf_c_message_unpack(method->input, NULL, (size_t)size, packed) : NULL;
    if (!request)
        err_record(e, EINVAL, "the input is no request for %s", name);
    return request;
}

static int time_calls(struct rpc_client *client, const char *method, const void *request, uint64_t count,
                      struct err *e)
{
    /* This one pays for the connection. */
    Runtime__V1__VersionRequest greeting = RUNTIME__V1__VERSION_REQUEST__INIT;
    scoped_message void *answer = rpc_client_call(client, SERVICE, "Version", &greeting, e);
    for (uint64_t i = 0; answer && i < count; i++) {
        message_free(answer);
        uint64_t began = monotonic_ns();
        answer = rpc_client_call(client, SERVICE, method, request, e);
        printf("%" PRIu64 " ", (monotonic_ns() - began) / 1000);
    }
    if (!answer)
        return -1;
    ProtobufCBinaryData packed = message_pack(answer);
    scoped_free uint8_t *data = packed.data;
    putchar('\n');
    return fflush(stdout) != 0 || write_all(STDOUT_FILENO, data, packed.len) < 0 ? err_sys(e, "write") : 0;
}

static int run(int argc, char **argv, struct err *e)
{
    uint64_t count = 0;
    if (argc != 4)
        return err_set(e, EINVAL, "usage: cri-client SOCKET METHOD COUNT <REQUEST");
    if (number_parse(argv[3], 1, 100000, &count, e) < 0)
        return -1;
    scoped_message void *request = read_request(argv[2], e);
    struct rpc_client *client = request ? rpc_client_connect(argv[1], e) : NULL;
    if (!client)
        return -1;
    int result = time_calls(client, argv[2], request, count, e);
    rpc_client_close(client);
    return result;
}

int main(int argc, char **argv)
{
    struct err e;
    if (run(argc, argv, &e) == 0)
        return 0;
    fprintf(stderr, "cri-client: %s\n", e.text);
    return 1;
}
