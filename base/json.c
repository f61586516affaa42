#include "base/json.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

/* jansson has one allocator for all threads, and gives it no context. */
static json_malloc_t allocate;
static _Thread_local bool watching, exhausted;

/*
 * After one allocation fails, all later ones do too. jansson ignores some failures, but checks its
 * last allocation.
 */
static void *allocate_until_failure(size_t size)
{
    void *memory = watching && exhausted ? NULL : allocate(size);
    exhausted = !memory;
    return memory;
}

static void watch_allocations(void)
{
    json_malloc_t present;
    json_free_t release;
    json_get_alloc_funcs(&present, &release);
    if (present != allocate_until_failure) {
        allocate = present;
        json_set_alloc_funcs(allocate_until_failure, release);
    }
    exhausted = false;
    watching = true;
}

json_t *json_from_text(struct text text, size_t flags, json_error_t *fault)
{
    watch_allocations();
    json_t *value = json_loadb(text.data ? text.data : "", text.length, flags, fault);
    watching = false;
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
    watching = false;
    return text;
}

static void wipe_and_free(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

void json_wipe_on_free(void)
{
    json_set_alloc_funcs(malloc, wipe_and_free);
}
