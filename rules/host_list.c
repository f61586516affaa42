#include "rules/host_list.h"

#include "rules/rule_set.h"

#include <stdlib.h>

struct host_list {
    struct buffer image;
    const struct rule_set *set;
};

static bool fill(struct host_list *list, const char *const *entries, size_t count,
                 struct error *error)
{
    CLEANUP(buffer_free) struct buffer members = BUFFER(IMAGE_SIZE_MAX);
    list->image = BUFFER(IMAGE_SIZE_MAX);
    for (size_t i = 0; i < count; i++) {
        CLEANUP(pointer_free) struct rule *rule = rule_parse(text_of(entries[i]), error);
        if (!rule)
            return false;
        if (rule_is_l7(rule))
            return error_set(error, "'%s' has a method or a path; write HOST[:PORT]", rule->text);
        if (!rule_set_stage(&list->image, &members, rule))
            return error_memory(error);
    }
    uint32_t set = rule_set_compile(&list->image, &members);
    if (list->image.failed)
        return error_memory(error);
    list->set = image_at(&list->image, set);
    return true;
}

struct host_list *host_list_new(const char *const *entries, size_t count, struct error *error)
{
    struct host_list *list = calloc(1, sizeof *list);
    if (list ? fill(list, entries, count, error) : error_memory(error))
        return list;
    host_list_free(list);
    return NULL;
}

void host_list_free(struct host_list *list)
{
    if (list)
        buffer_free(&list->image);
    free(list);
}

static bool has(const struct rule_set *set, const struct host *host, uint16_t port)
{
    struct budget budget = {VERDICT_STEPS_MAX};
    struct host_search search = {
        .sets = &set, .set_count = 1, .host = host, .budget = &budget, .broad = true};
    for (const struct rule *rule; (rule = host_search_next(&search));) {
        if (rule_denies_port(rule, port))
            return true;
    }
    return false;
}

bool host_list_has(const struct host_list *list, const struct host *host, uint16_t port,
                   const struct address *address)
{
    return list && (has(list->set, host, port) ||
                    (address && has(list->set, &(struct host){.address = *address}, port)));
}
