/* zone-tunnel: mutual TLS for one connection between two nodes. It reads the node's key, and gives up all
 * else before it reads a byte from the network. */
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "daemon/migration/tunnel/launch.h"
#include "daemon/migration/tunnel/relay.h"
#include "lib/confine.h"
#include "lib/framed-wait.h"
#include "lib/text.h"
#include "lib/units.h"
#include "proto/migration.pb-c.h"

/* The fastest first. */
#define CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

/* OpenSSL does without what else it tries, such as the time zone. */
static const struct sock_filter permitted[] = {
    LOAD_NATIVE_CALL,
    ALLOW(read),
    ALLOW(write),
    ALLOW(poll),
    ALLOW(sendto),
    ALLOW(shutdown),
    ALLOW(alarm),
    ALLOW(brk),
    ALLOW(mmap),
    ALLOW(munmap),
    ALLOW(futex),
    ALLOW(getrandom),
    ALLOW(getpid),
    ALLOW(clock_gettime),
    ALLOW(gettimeofday),
    ALLOW(time),
    ALLOW(restart_syscall),
    ALLOW(exit_group),
    NO_SUCH_CALL,
};

static const char *last_problem(void)
{
    unsigned long code = ERR_get_error();
    return ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code) ?: "the connection ended";
}

static int load_files(SSL_CTX *context, char **arguments, struct err *e)
{
    /* Without a password it would ask a terminal for one. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (!SSL_CTX_use_certificate_chain_file(context, arguments[TUNNEL_CERTIFICATE]))
        return err_set(e, EINVAL, "migration.certificate %s: %s", arguments[TUNNEL_CERTIFICATE],
                       last_problem());
    if (!SSL_CTX_use_PrivateKey_file(context, arguments[TUNNEL_KEY], SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context))
        return err_set(e, EINVAL, "migration.key %s: %s", arguments[TUNNEL_KEY], last_problem());
    if (!SSL_CTX_load_verify_file(context, arguments[TUNNEL_AUTHORITY]))
        return err_set(e, EINVAL, "migration.ca_file %s: %s", arguments[TUNNEL_AUTHORITY], last_problem());
    return 0;
}

static int prepare(SSL **tls, char **arguments, struct err *e)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, CIPHERS))
        return err_set(e, EIO, "set up OpenSSL: %s", last_problem());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, 256 * KIB);
    if (load_files(context, arguments, e) < 0)
        return -1;
    bool is_ready = (*tls = SSL_new(context)) && SSL_set_fd(*tls, TUNNEL_WIRE_FD) &&
                    fcntl(TUNNEL_WIRE_FD, F_SETFL, O_NONBLOCK) == 0;
    for (char **name = arguments + TUNNEL_FIRST_NAME; is_ready && *name; name++)
        is_ready = X509_VERIFY_PARAM_add1_host(SSL_get0_param(*tls), *name, 0);
    if (!is_ready)
        return err_set(e, EIO, "set up OpenSSL: %s", last_problem());
    SSL_set_hostflags(*tls, X509_CHECK_FLAG_NO_WILDCARDS);
    return 0;
}

static int confine(const char *user, struct err *e)
{
    uint64_t id = 0;
    if (number_parse(user, 1, UINT32_MAX - 1, &id, e) < 0 || confine_limit(RLIMIT_CORE, 0, e) < 0 ||
        confine_limit(RLIMIT_AS, 256 * MIB, e) < 0)
        return -1;
    return confine_to_user((uid_t)id, e) < 0 ? -1 : confine_calls(permitted, COUNT_OF(permitted), e);
}

/* The side that dials hears only with the first byte whether its own certificate has passed. */
static int shake_hands(SSL *tls, bool dials, struct err *e)
{
    uint64_t deadline = monotonic_ns() + TUNNEL_HANDSHAKE_S * NS_PER_S;
    char welcome = 0;
    (dials ? SSL_set_connect_state : SSL_set_accept_state)(tls);
    for (int result; (result = dials ? SSL_read(tls, &welcome, 1) : SSL_write(tls, &welcome, 1)) <= 0;) {
        int problem = SSL_get_error(tls, result);
        uint64_t now = monotonic_ns();
        if (SSL_get_verify_result(tls) != X509_V_OK)
            return err_set(e, EACCES, "the peer's certificate is refused: %s",
                           X509_verify_cert_error_string(SSL_get_verify_result(tls)));
        if (problem != SSL_ERROR_WANT_READ && problem != SSL_ERROR_WANT_WRITE)
            return err_set(e, EACCES, "%s%s",
                           dials ? "the peer refuses this node, as its journal will explain: " : "",
                           last_problem());
        struct pollfd wire = {TUNNEL_WIRE_FD, problem == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, 0};
        if (now >= deadline || poll(&wire, 1, (int)((deadline - now) / NS_PER_MS)) == 0)
            return err_set(e, ETIMEDOUT, "no handshake within %d s", TUNNEL_HANDSHAKE_S);
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc <= TUNNEL_FIRST_NAME) {
        fprintf(stderr, "zone-tunnel is started by zoned\n");
        return EXIT_FAILURE;
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    SSL *tls = NULL;
    struct err e;
    Hedge__Migration__Greeting greeting = HEDGE__MIGRATION__GREETING__INIT;
    if (prepare(&tls, argv, &e) < 0 || confine(argv[TUNNEL_UID], &e) < 0 ||
        shake_hands(tls, text_equal(argv[TUNNEL_ROLE], TUNNEL_DIALS), &e) < 0)
        greeting.problem = e.text;
    else
        greeting.peer = (char *)SSL_get0_peername(tls);
    struct framed plain = framed_make(TUNNEL_PLAIN_FD, 0);
    if (framed_send_wait(&plain, &greeting, TUNNEL_HANDSHAKE_S * 1000, &(struct err){0}) < 0 ||
        *greeting.problem)
        _exit(EXIT_FAILURE);
    relay_run(tls);
    _exit(EXIT_SUCCESS);
}
