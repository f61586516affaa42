#include "netns-setup/diagnose.h"

#include "base/file.h"

#include <errno.h>
#include <unistd.h>

static bool setting_is(const char *path, const char *value)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(4096);
    struct error ignored;
    return file_read(path, &content, &ignored) &&
           text_equal(text_trim(buffer_text(&content)), text_of(value));
}

bool diagnose_apparmor(struct error *error)
{
    if (geteuid() == 0 ||
        !setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"))
        return false;
    error_remedy(error, "AppArmor restricts user namespaces here: install Postern's AppArmor "
                        "profile, or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0`");
    return true;
}

static bool diagnose_permission(struct error *error)
{
    if (diagnose_apparmor(error))
        return false;
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0"))
        return error_remedy(error, "user namespaces are switched off: run "
                                   "`sysctl kernel.unprivileged_userns_clone=1`, or use root");
    return error_remedy(error, "in a container, allow user namespaces in its seccomp profile, or "
                               "give it CAP_SYS_ADMIN and CAP_NET_ADMIN");
}

bool diagnose_namespaces(struct error *error)
{
    switch (error->number) {
    case EPERM:
    case EACCES:
        return diagnose_permission(error);
    case ENOSPC:
        return error_remedy(error, "namespaces are used up or switched off: raise the sysctls "
                                   "user.max_user_namespaces and user.max_net_namespaces");
    case EINVAL:
        return error_remedy(error, "the kernel needs CONFIG_USER_NS and CONFIG_NET_NS");
    case EMFILE:
        return error_remedy(error, "raise the limit on open files (`ulimit -n`)");
    default:
        return false;
    }
}

bool diagnose_modules(struct error *error, const char *modules)
{
    switch (error->number) {
    case ENOENT:
    case EINVAL:
    case EOPNOTSUPP:
    case EPROTONOSUPPORT:
        return error_remedy(error, "a kernel module may be missing: run `modprobe -a %s`", modules);
    default:
        return diagnose_namespaces(error);
    }
}
