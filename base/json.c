#include "base/json.h"

#include <errno.h>
#include <stdio.h>

/* jansson gives its allocator no context. */
static json_malloc_t allocate;
static json_free_t release;
static bool exhausted;

/* After one failure every allocation fails, including the last, which jansson does check. */
static void *allocate_until_failure(size_t size)
{
    void *memory = exhausted ? NULL : allocate(size);
    exhausted = !memory;
    return memory;
}

static void watch_allocations(void)
{
    exhausted = false;
    json_get_alloc_funcs(&allocate, &release);
    json_set_alloc_funcs(allocate_until_failure, release);
}

json_t *json_from_text(struct text text, size_t flags, json_error_t *fault)
{
    watch_allocations();
    json_t *value = json_loadb(text.data ? text.data : "", text.length, flags, fault);
    json_set_alloc_funcs(allocate, release);
    if (exhausted && fault)
        (void)snprintf(fault->text, sizeof fault->text, "there is no memory to read it");
    if (!value)
        errno = exhausted ? ENOMEM : EINVAL;
    return value;
}

char *json_to_text(const json_t *value, size_t flags)
{
    watch_allocations();
    char *text = json_dumps(value, flags);
    json_set_alloc_funcs(allocate, release);
    return text;
}
