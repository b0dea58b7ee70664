#include "agent/lease/redis-tls.h"

#include "agent/settings/redis-url.h"

#include "k8s/util/text.h"

#ifdef HAVE_HIREDIS_SSL

#include <hiredis/hiredis.h>
#include <hiredis/hiredis_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "agent/net/lookup.h"

/* We set OpenSSL up ourselves because hiredis's own set-up does not check the server's name. */
struct redis_tls {
    SSL_CTX *context;
};

static char *
unusable(const char *key, const char *path)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    AUTO_FREE char *quoted = str_quote(path);
    ERR_clear_error();
    return xasprintf("cannot use %s %s: %s", key, quoted, str_or(reason, "unreadable"));
}

static char *
load_files(SSL_CTX *context, const struct redis_settings *settings)
{
    const char *ca = settings->ca_file;
    if (*ca ? !SSL_CTX_load_verify_locations(context, ca, NULL)
            : !SSL_CTX_set_default_verify_paths(context)) {
        return unusable("redis.ca_file", ca);
    }
    const char *cert = settings->cert_file;
    if (*cert && !SSL_CTX_use_certificate_chain_file(context, cert)) {
        return unusable("redis.cert_file", cert);
    }
    const char *key = str_or(settings->key_file, cert);
    if (*key && !SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM)) {
        return unusable("redis.key_file", key);
    }
    return NULL;
}

/* Without this, OpenSSL would ask the terminal about an encrypted key. */
static int
no_passphrase(char *buffer UNUSED, int size UNUSED, int writing UNUSED, void *aux UNUSED)
{
    return -1;
}

struct redis_tls *
redis_tls_create(const struct redis_settings *settings, char **error)
{
    struct redis_tls *tls = xmalloc(sizeof *tls);
    tls->context = SSL_CTX_new(TLS_client_method());
    if (!tls->context) {
        mem_exhausted();
    }
    SSL_CTX_set_min_proto_version(tls->context, TLS1_2_VERSION);
    SSL_CTX_set_verify(tls->context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_passwd_cb(tls->context, no_passphrase);
    *error = load_files(tls->context, settings);
    if (*error) {
        redis_tls_destroy(tls);
        return NULL;
    }
    return tls;
}

void
redis_tls_destroy(struct redis_tls *tls)
{
    if (tls) {
        SSL_CTX_free(tls->context);
        free(tls);
    }
}

SSL *
redis_tls_start(struct redis_tls *tls, redisContext *redis, const char *host)
{
    SSL *session = SSL_new(tls->context);
    bool named =
        session && (lookup_is_numeric(host)
                        ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host)
                        : SSL_set1_host(session, host) && SSL_set_tlsext_host_name(session, host));
    if (!named || redisInitiateSSL(redis, session) != REDIS_OK) {
        SSL_free(session);
        ERR_clear_error();
        return NULL;
    }
    SSL_up_ref(session); /* hiredis frees its own reference before we can ask what went wrong. */
    return session;
}

const char *
redis_tls_finish(SSL *session)
{
    long result = session ? SSL_get_verify_result(session) : X509_V_OK;
    SSL_free(session);
    ERR_clear_error(); /* libcurl shares this queue. */
    return result == X509_V_OK ? NULL : X509_verify_cert_error_string(result);
}

#else

struct redis_tls *
redis_tls_create(const struct redis_settings *settings UNUSED, char **error)
{
    *error = xstrdup(redis_url_tls_unsupported());
    return NULL;
}

void
redis_tls_destroy(struct redis_tls *tls UNUSED)
{
}

struct ssl_st *
redis_tls_start(struct redis_tls *tls UNUSED, struct redisContext *redis UNUSED,
                const char *host UNUSED)
{
    return NULL;
}

const char *
redis_tls_finish(struct ssl_st *session UNUSED)
{
    return NULL;
}

#endif
