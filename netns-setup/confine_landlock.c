#include "netns-setup/confine_landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SCOPE_ABSTRACT_SOCKETS (UINT64_C(1) << 0)
#define SCOPE_SIGNALS (UINT64_C(1) << 1)

/* The kernel's landlock_ruleset_attr. Older kernels take it as long as the new fields are 0. */
struct ruleset {
    uint64_t files, network, scopes;
};

int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return abi < 0 ? 0 : (int)abi;
}

uint64_t landlock_all_rights(void)
{
    static const uint8_t count_by_abi[] = {0, 13, 14, 15, 15, 16, 16, 16, 16, 17};
    size_t abi = size_min((size_t)landlock_abi(), ARRAY_LENGTH(count_by_abi) - 1);
    return (UINT64_C(1) << count_by_abi[abi]) - 1;
}

static bool grant_add(int ruleset, const struct landlock_grant *grant, struct error *error)
{
    CLEANUP(fd_close) int fd = open(grant->path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {.allowed_access = grant->rights, .parent_fd = fd};
    if (fd < 0 || syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0))
        return error_system(error, "cannot add %s to the Landlock rules", grant->path);
    return true;
}

bool landlock_confine(uint64_t rights, const struct landlock_grant *grants, size_t grant_count,
                      struct error *error)
{
    struct ruleset wanted = {.files = rights};
    if (landlock_abi() >= LANDLOCK_ABI_SCOPES)
        wanted.scopes = SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS;
    if (!wanted.files && !wanted.scopes)
        return true;
    CLEANUP(fd_close)
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &wanted, sizeof wanted, 0);
    if (ruleset < 0)
        return error_system(error, "cannot make Landlock rules");
    for (size_t i = 0; i < grant_count; i++)
        if (!grant_add(ruleset, &grants[i], error))
            return false;
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 ||
           error_system(error, "cannot enforce the Landlock rules");
}
