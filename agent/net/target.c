#include "agent/net/target.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/util/text.h"

#define CONNECT_TIMEOUT_MS 5000L

/* With these the kernel gives up on a connection that silently drops packets after 30 s. */
#define KEEPALIVE_IDLE_S 15L
#define KEEPALIVE_INTERVAL_S 5L
#define UNACKNOWLEDGED_MS 30000

struct credential {
    char *file;
    char *data;
};

struct http_target {
    char *url;
    char *unix_socket;
    struct curl_slist *connect_to;
    struct credential ca, cert, key;
    bool insecure, multiplex, use_proxy;
};

static char *
copy_if_set(const char *string)
{
    return xstrdup_or_null(str_or(string, NULL));
}

static struct credential
credential_copy(struct pem pem)
{
    return (struct credential){copy_if_set(pem.file), copy_if_set(pem.data)};
}

/* libcurl verifies the URL's host, so that becomes 'name' and the real one is only connected to. */
static void
verify_as(struct http_target *target, const char *name)
{
    CURLU *url = curl_url();
    char *host = NULL, *port = NULL, *renamed = NULL;
    AUTO_FREE char *literal = strchr(name, ':') ? xasprintf("[%s]", name) : xstrdup(name);
    if (!curl_url_set(url, CURLUPART_URL, target->url, 0) &&
        !curl_url_get(url, CURLUPART_HOST, &host, 0) &&
        !curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
        !curl_url_set(url, CURLUPART_HOST, literal, 0) &&
        !curl_url_get(url, CURLUPART_URL, &renamed, 0)) {
        AUTO_FREE char *rule = xasprintf("::%s:%s", host, port);
        target->connect_to = curl_slist_append(NULL, rule);
        xreplace(&target->url, xstrdup(renamed));
    }
    curl_free(host);
    curl_free(port);
    curl_free(renamed);
    curl_url_cleanup(url);
}

struct http_target *
http_target_create(const struct http_server *server)
{
    struct http_target *target = xmalloc(sizeof *target);
    *target = (struct http_target){
        .url = xstrdup(server->url),
        .unix_socket = copy_if_set(server->unix_socket),
        .ca = credential_copy(server->ca),
        .cert = credential_copy(server->cert),
        .key = credential_copy(server->key),
        .insecure = server->insecure,
        .multiplex = server->multiplex,
        .use_proxy = server->use_proxy,
    };
    if (!str_empty(server->tls_server_name) && str_starts(server->url, "https://")) {
        verify_as(target, server->tls_server_name);
    }
    while (str_ends(target->url, "/")) {
        target->url[strlen(target->url) - 1] = '\0';
    }
    return target;
}

void
http_target_destroy(struct http_target *target)
{
    if (target) {
        struct credential *credentials[] = {&target->ca, &target->cert, &target->key};
        for (size_t i = 0; i < ARRAY_SIZE(credentials); i++) {
            free(credentials[i]->file);
            free(credentials[i]->data);
        }
        curl_slist_free_all(target->connect_to);
        free(target->unix_socket);
        free(target->url);
        free(target);
    }
}

static int
tune_socket(void *aux UNUSED, curl_socket_t fd, curlsocktype purpose UNUSED)
{
    /* This fails, harmlessly, on a Unix socket. */
    unsigned timeout = UNACKNOWLEDGED_MS;
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout, sizeof timeout);

    /* Or the kernel would go on sending a request that we have given up, and it could overwrite a
     * later one, even of the next meshlet. */
    struct linger discard = {.l_onoff = 1, .l_linger = 0};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &discard, sizeof discard);
    return CURL_SOCKOPT_OK;
}

static void
apply_credential(CURL *easy, const struct credential *credential, CURLoption as_file,
                 CURLoption as_blob)
{
    if (credential->data) {
        struct curl_blob blob = {credential->data, strlen(credential->data), CURL_BLOB_NOCOPY};
        curl_easy_setopt(easy, as_file, NULL);
        curl_easy_setopt(easy, as_blob, &blob);
    } else if (credential->file) {
        curl_easy_setopt(easy, as_file, credential->file);
    }
}

static void
apply_tls(const struct http_target *target, CURL *easy)
{
    apply_credential(easy, &target->ca, CURLOPT_CAINFO, CURLOPT_CAINFO_BLOB);
    apply_credential(easy, &target->cert, CURLOPT_SSLCERT, CURLOPT_SSLCERT_BLOB);
    apply_credential(easy, &target->key, CURLOPT_SSLKEY, CURLOPT_SSLKEY_BLOB);
    if (target->ca.file || target->ca.data) {
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL); /* Or the system's CAs stay trusted too. */
    }
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, ""); /* Never prompt. */
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long) CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, target->insecure ? 0L : 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, target->insecure ? 0L : 2L);

    /* Each connection reads the files afresh, so that rotated ones take effect. */
    curl_easy_setopt(easy, CURLOPT_CA_CACHE_TIMEOUT, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
}

void
http_target_apply(const struct http_target *target, CURL *easy, const char *path)
{
    AUTO_FREE char *url = xasprintf("%s%s", target->url, path);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, target->connect_to);
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, target->unix_socket);
    curl_easy_setopt(easy, CURLOPT_PROXY, target->use_proxy ? NULL : "");
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION,
                     (long) (target->multiplex ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));

    bool tls = str_starts(url, "https://");
    curl_easy_setopt(easy, CURLOPT_PIPEWAIT, (long) (tls && target->multiplex));
    if (tls) {
        apply_tls(target, easy);
    }

    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* Cancelling never waits for a name lookup. */
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, tune_socket);
}
