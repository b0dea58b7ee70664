#include "consul/routes/render.h"

#include "k8s/gateway/hostname.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

TEST(a_host_has_its_port_unless_that_is_too_long_for_consul)
{
    AUTO_FREE char *longest = xasprintf("*.%063d", 0);
    AUTO_STRLIST struct strlist hosts = {0};
    render_hosts(longest, 80, &(struct gateway){0}, &hosts);
    render_hosts(HOSTNAME_ANY, 80, &(struct gateway){0}, &hosts);
    render_hosts("*.io", 80, &(struct gateway){0}, &hosts);
    REQUIRE(hosts.count == 4);
    CHECK_STR(hosts.items[3], "*.io:80");
}
