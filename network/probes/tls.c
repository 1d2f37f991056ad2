#include "network/probes/tls.h"

#include <openssl/ssl.h>

enum { PIECE_SIZE = 1024, VALID_S = 3600 };

/* With these, all that the server says at once fits a frame. */
#define GROUPS "X25519:P-256"

/* The process is confined, and has no files. Each sleeping zone would pay for tables that it never reads. */
static SSL_CTX *new_context(const SSL_METHOD *method)
{
    return OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_SSL_STRINGS |
                                OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS,
                            NULL)
               ? SSL_CTX_new(method)
               : NULL;
}

static bool give_certificate(SSL_CTX *context)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    bool is_given = key && certificate && X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
                    X509_gmtime_adj(X509_getm_notAfter(certificate), VALID_S) &&
                    X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()) &&
                    SSL_CTX_use_certificate(context, certificate) && SSL_CTX_use_PrivateKey(context, key);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return is_given;
}

static SSL_CTX *new_server(void)
{
    SSL_CTX *context = new_context(TLS_server_method());
    if (context && give_certificate(context) && SSL_CTX_set1_groups_list(context, GROUPS) &&
        SSL_CTX_set_num_tickets(context, 0)) {
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        return context;
    }
    SSL_CTX_free(context);
    return NULL;
}

SSL *tls_accept(void)
{
    static SSL_CTX *server;
    server = server ?: new_server();
    SSL *tls = server ? SSL_new(server) : NULL;
    if (!tls)
        return NULL;
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_accept_state(tls);
    return tls;
}

bool tls_hear(SSL *tls, const uint8_t *bytes, size_t size, struct byte_queue *plain)
{
    uint8_t piece[PIECE_SIZE];
    size_t count = 0;
    if (!BIO_write_ex(SSL_get_rbio(tls), bytes, size, &count))
        return false;
    while (SSL_read_ex(tls, piece, sizeof piece, &count))
        byte_queue_add(plain, piece, count);
    return SSL_want_read(tls);
}

void tls_say(SSL *tls, struct byte_queue *reply)
{
    uint8_t piece[PIECE_SIZE];
    size_t count = 0;
    if (reply->size)
        SSL_write_ex(tls, byte_queue_front(reply), reply->size, &count);
    byte_queue_clear(reply);
    while (BIO_read_ex(SSL_get_wbio(tls), piece, sizeof piece, &count))
        byte_queue_add(reply, piece, count);
}

void tls_free(SSL *tls)
{
    SSL_free(tls);
}

size_t tls_ask(int socket, const uint8_t *request, size_t request_size, uint8_t *answer, size_t answer_size)
{
    SSL_CTX *context = new_context(TLS_client_method());
    SSL *tls = context ? SSL_new(context) : NULL;
    size_t size = 0, count = 0;
    if (tls && SSL_set_fd(tls, socket) && SSL_connect(tls) > 0 &&
        SSL_write_ex(tls, request, request_size, &count))
        while (size < answer_size && SSL_read_ex(tls, answer + size, answer_size - size, &count))
            size += count;
    SSL_free(tls);
    SSL_CTX_free(context);
    return size;
}
