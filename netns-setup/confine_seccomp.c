#include "netns-setup/confine_seccomp.h"

#include <errno.h>

/* These return 0 or a negative error number, as libseccomp does. */
static int group_add(scmp_filter_ctx context, const struct call_group *group)
{
    int result = 0;
    for (size_t i = 0; i < group->count && result == 0; i++) {
        const struct call_rule *rule = &group->rules[i];
        unsigned count = 0;
        while (count < ARRAY_LENGTH(rule->when) && rule->when[count].op)
            count++;
        result = seccomp_rule_add_array(context, group->action, rule->call, count, rule->when);
    }
    return result;
}

static int add_32_bit(scmp_filter_ctx context)
{
    switch (seccomp_arch_native()) {
    case SCMP_ARCH_X86_64:
        return seccomp_arch_add(context, SCMP_ARCH_X86);
    case SCMP_ARCH_AARCH64:
        return seccomp_arch_add(context, SCMP_ARCH_ARM);
    default:
        return 0;
    }
}

static int filter_fill(scmp_filter_ctx context, const struct call_filter *filter)
{
    int result = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    if (result == 0)
        result = seccomp_attr_set(context, SCMP_FLTATR_API_SYSRAWRC, 1);
    if (result == 0 && filter->with_32_bit)
        result = add_32_bit(context);
    for (size_t i = 0; i < filter->group_count && result == 0; i++)
        result = group_add(context, &filter->groups[i]);
    return result;
}

bool call_filter_listen(const struct call_filter *filter, int *listener, struct error *error)
{
    scmp_filter_ctx context = seccomp_init(filter->otherwise);
    int result = context ? filter_fill(context, filter) : -EINVAL;
    if (result == 0)
        result = seccomp_load(context);
    *listener = result == 0 ? seccomp_notify_fd(context) : -1;
    seccomp_release(context);
    if (result == 0)
        return true;
    errno = -result;
    error_system(error, "cannot load a seccomp filter");
    return error_remedy(error, "Postern needs a kernel with CONFIG_SECCOMP_FILTER");
}

bool call_filter_load(const struct call_filter *filter, struct error *error)
{
    int none;
    return call_filter_listen(filter, &none, error);
}
