#include "netns-setup/gateway/tap.h"

#include "netns-setup/diagnose.h"
#include "netns-setup/gateway/ns_call.h"
#include "netns-setup/gateway/veth.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

bool tap_check_name(const char *name, struct error *error)
{
    size_t length = strlen(name);
    bool plain = length < IFNAMSIZ && ascii_is_letter(name[0]);
    for (size_t i = 0; plain && i < length; i++)
        plain = ascii_is_letter(name[i]) || ascii_is_digit(name[i]) || strchr("-_.", name[i]);
    if (!plain)
        return error_set(error, "a tap device's name is a letter and then up to 14 letters, "
                                "digits, '-', '_' or '.', such as tap0");
    if (!strcmp(name, "lo") || !strcmp(name, WIRE_SANDBOX_NAME) || !strcmp(name, TAP_BRIDGE_NAME))
        return error_set(error, "the name %s is taken in every sandbox; try tap0", name);
    return true;
}

struct device {
    struct ifreq request;
    uid_t user;
};

/* It always has an owner, because kernels differ over who may open a device that has none. */
static bool make_device(void *context, struct error *error)
{
    struct device *device = context;
    uid_t user = device->user ? device->user : geteuid();
    CLEANUP(fd_close) int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        error_system(error, "cannot open /dev/net/tun");
        return error_remedy(error, "run `modprobe tun`, and let this user read and write it");
    }
    if (ioctl(fd, TUNSETIFF, &device->request) < 0)
        return error_system(error, "cannot make the tap device");
    if (ioctl(fd, TUNSETOWNER, (unsigned long)user) < 0) {
        error_system(error, "cannot give the tap device to uid %u", user);
        return error_remedy(error, "--tap-user needs a uid that the sandbox's user namespace maps");
    }
    return ioctl(fd, TUNSETPERSIST, 1) == 0 || error_system(error, "cannot keep the tap device");
}

static bool make_bridge(struct mnl_socket *route)
{
    struct netlink_request request;
    struct nlmsghdr *message =
        rtnl_begin_link(&request, RTM_NEWLINK, NLM_F_CREATE, TAP_BRIDGE_NAME);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    mnl_attr_put_strz(message, IFLA_INFO_KIND, "bridge");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    mnl_attr_put_u8(message, IFLA_BR_MCAST_SNOOPING, 0);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);
    return netlink_tell(route, message) && rtnl_bring_up(route, TAP_BRIDGE_NAME);
}

static bool add_port(struct mnl_socket *route, const struct rtnl_link *bridge, const char *name)
{
    struct netlink_request request;
    struct nlmsghdr *message = rtnl_begin_link(&request, RTM_SETLINK, 0, name);
    mnl_attr_put_u32(message, IFLA_MASTER, (uint32_t)bridge->index);
    return netlink_tell(route, message);
}

bool tap_connect(const char *name, uid_t user, int sandbox, struct mnl_socket *route,
                 struct error *error)
{
    struct rtnl_link link;
    struct device device = {.request.ifr_flags = IFF_TAP | IFF_NO_PI, .user = user};
    (void)snprintf(device.request.ifr_name, sizeof device.request.ifr_name, "%s", name);
    if (!rtnl_get_link(route, name, &link) && !ns_call(sandbox, make_device, &device, error))
        return false;
    if (make_bridge(route) && rtnl_get_link(route, TAP_BRIDGE_NAME, &link) &&
        add_port(route, &link, WIRE_SANDBOX_NAME) && add_port(route, &link, name) &&
        rtnl_bring_up(route, name))
        return true;
    error_system(error, "cannot bridge the tap device to the gateway");
    return diagnose_modules(error, "bridge");
}

void tap_remove(const char *name, struct mnl_socket *route)
{
    rtnl_delete_link(route, name);
    rtnl_delete_link(route, TAP_BRIDGE_NAME);
}
