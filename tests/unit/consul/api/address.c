#include "consul/api/address.h"

#include <string.h>

#include "k8s/util/text.h"
#include "tests/unit/harness.h"

TEST(forms)
{
    static const char *const cases[][2] = {
        {"http://127.0.0.1:8500", "http://127.0.0.1:8500"},
        {"https://consul.example:8501/", "https://consul.example:8501"},
        {"https://consul.example/behind/a-proxy/", "https://consul.example/behind/a-proxy"},
        {"10.0.0.7:8500", "http://10.0.0.7:8500"},
        {"consul", "http://consul"},
        {"[fd00::7]:8500", "http://[fd00::7]:8500"},
        {"http://[::1]", "http://[::1]"},
        {"https://fd00::7:8501", "https://[fd00::7]:8501"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct consul_address address;
        REQUIRE(!consul_address_parse(cases[i][0], &address));
        CHECK_STR(address.url, cases[i][1]);
        CHECK(!address.unix_socket);
        consul_address_clear(&address);
    }
}

TEST(unix_socket)
{
    struct consul_address address;
    REQUIRE(!consul_address_parse("unix:///run/consul/http@1.sock", &address));
    CHECK_STR(address.unix_socket, "/run/consul/http@1.sock");
    consul_address_clear(&address);
}

TEST(refusals_quote_the_value)
{
    static const char *const cases[] = {
        "",         "unix://", "ftp://consul", "http://",         ":8500",    "consul:",
        "consul:0", "a b:1",   "[::1:8500",    "$(HOST_IP):8500", "consul?x", "http://c/?token=1",
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct consul_address address;
        AUTO_FREE char *error = consul_address_parse(cases[i], &address);
        AUTO_FREE char *quoted = str_quote(cases[i]);
        CHECK_HAS(error, quoted);
    }
}

TEST(a_password_is_not_quoted)
{
    struct consul_address address;
    AUTO_FREE char *error = consul_address_parse("http://me:hunter2@consul:8500", &address);
    CHECK(error && !strstr(error, "hunter2"));
}
