#include "netns-setup/caps.h"

#include <errno.h>
#include <limits.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

bool privilege_bound(uint64_t kept, struct error *error)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return error_system(error, "cannot set no_new_privs");
    /*
     * This ends past the kernel's last capability, or at once without CAP_SETPCAP. Even then,
     * no_new_privs keeps an exec from bringing back what privilege_drop has taken.
     */
    for (unsigned long number = 0; number < 64; number++)
        if (!(kept & CAPABILITY(number)) && prctl(PR_CAPBSET_DROP, number, 0, 0, 0) != 0)
            break;
    return true;
}

bool privilege_drop(uint64_t kept, struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) != 0)
        return error_system(error, "cannot read capabilities");
    for (size_t i = 0; i < ARRAY_LENGTH(sets); i++) {
        sets[i].permitted &= (uint32_t)(kept >> (32 * i));
        sets[i].effective = sets[i].permitted;
        sets[i].inheritable = 0;
    }
    return syscall(SYS_capset, &header, sets) == 0 ||
           error_system(error, "cannot drop capabilities");
}

bool descriptors_keep_only(const int *kept, size_t count, struct error *error)
{
    for (int first = STDERR_FILENO + 1;;) {
        int next = INT_MAX;
        for (size_t i = 0; i < count; i++)
            if (kept[i] >= first && kept[i] < next)
                next = kept[i];
        if (next > first && syscall(SYS_close_range, first, next - 1, 0) != 0) {
            error_system(error, "cannot close inherited descriptors");
            return error_remedy(error, "Postern needs Linux 5.12 or later");
        }
        if (next == INT_MAX)
            return true;
        first = next + 1;
    }
}
