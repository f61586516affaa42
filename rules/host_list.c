#include "rules/host_list.h"

#include "rules/rule_set.h"

#include <stdlib.h>

struct host_list {
    struct rule_set set;
};

static bool fill(struct rule_set *set, const char *const *entries, size_t count,
                 struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        struct rule *rule = rule_parse(text_of(entries[i]), error);
        if (!rule_set_add(set, rule, error))
            return false;
        if (rule_is_narrow(rule))
            return error_set(error, "'%s' has a method or a path; write HOST[:PORT]", rule->text);
    }
    return rule_set_seal(set, error);
}

struct host_list *host_list_new(const char *const *entries, size_t count, struct error *error)
{
    struct host_list *list = calloc(1, sizeof *list);
    if (list ? fill(&list->set, entries, count, error) : error_memory(error))
        return list;
    host_list_free(list);
    return NULL;
}

void host_list_free(struct host_list *list)
{
    if (list)
        rule_set_free(&list->set);
    free(list);
}

static bool has(const struct rule_set *set, const struct host *host, uint16_t port)
{
    struct search search = {.sets = &set, .set_count = 1, .host = host, .broad = true};
    for (const struct rule *site; (site = search_next(&search));) {
        if (rule_denies_port(site, port))
            return true;
    }
    return false;
}

bool host_list_has(const struct host_list *list, const struct host *host, uint16_t port,
                   const struct address *address)
{
    return list && (has(&list->set, host, port) ||
                    (address && has(&list->set, &(struct host){.address = *address}, port)));
}
