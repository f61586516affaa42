/* Mapping a layer's image, stacking layers, and reading what a policy holds. */
#include "rules/layer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void layer_release(struct layer_mapping *layer)
{
    if (--layer->references > 0)
        return;
    (void)munmap((void *)layer->image, layer->image->size);
    fd_close(&layer->fd);
    free(layer);
}

static bool secrets_fit(const struct policy *policy, const struct layer_image *image,
                        struct error *error)
{
    if (policy->secret_count + image->secret_count > SECRETS_MAX)
        return error_set(error, "the policies have more than %d secrets together; remove some",
                         SECRETS_MAX);
    const struct layer_secret *added = image_follow(&image->secrets);
    for (size_t i = 0; i < policy->secret_count; i++) {
        const char *name = policy_secret(policy, i).name;
        for (size_t j = 0; j < image->secret_count; j++) {
            if (strcmp(name, image_follow(&added[j].name)) == 0)
                return error_set(error,
                                 "the daemon's policy has a secret named %s too; remove "
                                 "one of the two",
                                 name);
        }
    }
    return true;
}

static bool policy_push(struct policy *policy, struct layer_mapping *layer, struct error *error)
{
    if (policy->layer_count == POLICY_LAYERS_MAX)
        return error_set(error, "a policy cannot have more than %d layers", POLICY_LAYERS_MAX);
    const struct layer_image *image = layer->image;
    const struct rule *internal_allow = image_follow(&image->internal_allow);
    bool locked = options_get(&policy->options, OPTION_LOCKED);
    if (locked && internal_allow)
        return error_set(error,
                         "the daemon's policy is locked, and '%s' would open internal "
                         "addresses; move that to the daemon's policy",
                         internal_allow->text);
    if (!secrets_fit(policy, image, error) ||
        !options_overlay(&policy->options, &image->options, error))
        return false;
    for (size_t i = 0; i < LIST_COUNT; i++)
        policy->lists[i][policy->layer_count] = image_follow(&image->lists[i]);
    policy->layers[policy->layer_count++] = layer;
    policy->unlocked_count += !locked;
    policy->secret_count += image->secret_count;
    policy->ask_rule_count += policy->lists[LIST_ASK][policy->layer_count - 1]->count;
    policy->apis |= image->apis;
    return true;
}

/* Moves a finished policy to the heap, and retains its layers. */
static struct policy *policy_keep(const struct policy *stacked, struct error *error)
{
    unsigned copies = policy_asks(stacked) ? APPROVAL_COUNT : 1;
    struct policy *policy = malloc(copies * sizeof *policy);
    if (!policy) {
        error_memory(error);
        return NULL;
    }
    for (unsigned i = 0; i < copies; i++) {
        policy[i] = *stacked;
        policy[i].approval = i;
    }
    policy->references = 1;
    for (size_t i = 0; i < policy->layer_count; i++)
        policy->layers[i]->references++;
    return policy;
}

/* The seals guarantee that the image can neither change nor shrink under the mapping. */
static const struct layer_image *image_map(int fd, struct error *error)
{
    const int needed = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK;
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & needed) != needed || fstat(fd, &status) != 0 ||
        status.st_size < (off_t)sizeof(struct layer_image) || status.st_size > IMAGE_SIZE_MAX) {
        error_set(error, "the descriptor is not a sealed policy image");
        return NULL;
    }
    /* Before Linux 6.7 a write-sealed file cannot be mapped MAP_SHARED. The pages are shared
     * anyway. */
    struct layer_image *image = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (image == MAP_FAILED) {
        error_system(error, "cannot map the policy");
        return NULL;
    }
    if (memcmp(image->magic, LAYER_MAGIC, sizeof LAYER_MAGIC) == 0 &&
        image->size == status.st_size && image->header_size == sizeof *image &&
        image->rule_size == sizeof(struct rule))
        return image;
    (void)munmap(image, (size_t)status.st_size);
    error_set(error, "the policy image was not made by this build of Postern; restart Postern");
    return NULL;
}

struct policy *policy_map(int fd, struct error *error)
{
    struct layer_mapping *layer = malloc(sizeof *layer);
    const struct layer_image *image = layer ? image_map(fd, error) : NULL;
    if (!image) {
        if (!layer)
            error_memory(error);
        free(layer);
        return NULL;
    }
    *layer = (struct layer_mapping){.references = 1, .image = image, .fd = -1};
    struct policy stacked = {0};
    struct policy *policy =
        policy_push(&stacked, layer, error) ? policy_keep(&stacked, error) : NULL;
    layer_release(layer);
    return policy;
}

int policy_fd(const struct policy *single_layer)
{
    INVARIANT(single_layer->layer_count == 1);
    return single_layer->layers[0]->fd;
}

struct policy *policy_layer(const struct policy *base, const struct policy *own,
                            struct error *error)
{
    struct policy stacked = *base;
    for (size_t i = 0; i < own->layer_count; i++) {
        if (!policy_push(&stacked, own->layers[i], error))
            return NULL;
    }
    return policy_keep(&stacked, error);
}

struct policy *policy_retain(const struct policy *policy)
{
    struct policy *counted = (struct policy *)policy;
    if (counted)
        counted->references++;
    return counted;
}

void policy_release(const struct policy *policy)
{
    struct policy *counted = (struct policy *)policy;
    if (!counted || --counted->references > 0)
        return;
    for (size_t i = 0; i < counted->layer_count; i++)
        layer_release(counted->layers[i]);
    free(counted);
}

void policy_cleanup(struct policy **policy)
{
    policy_release(*policy);
    *policy = NULL;
}

enum policy_mode policy_mode(const struct policy *policy)
{
    return (enum policy_mode)options_get(&policy->options, OPTION_MODE);
}

const char *policy_mode_name(enum policy_mode mode)
{
    return mode == MODE_AUDIT ? "audit" : mode == MODE_ASK ? "ask" : "enforce";
}

bool policy_asks(const struct policy *policy)
{
    return policy->ask_rule_count > 0 || policy_mode(policy) == MODE_ASK;
}

size_t policy_ask_rule_count(const struct policy *policy)
{
    return policy->ask_rule_count;
}

static const struct policy *with_approval(const struct policy *policy, unsigned approval)
{
    return policy_asks(policy) ? policy - policy->approval + approval : policy;
}

const struct policy *policy_approve_connection(const struct policy *policy, enum protocol protocol)
{
    return with_approval(policy, (policy->approval & APPROVAL_REQUEST) | (protocol + 1U));
}

const struct policy *policy_approve_request(const struct policy *policy)
{
    return with_approval(policy, policy->approval | APPROVAL_REQUEST);
}

bool policy_inspects_all(const struct policy *policy)
{
    return options_get(&policy->options, OPTION_INSPECT);
}

bool policy_needs_ca(const struct policy *policy)
{
    for (size_t i = 0; i < policy->layer_count; i++) {
        if (policy->layers[i]->image->needs_ca)
            return true;
    }
    return policy_inspects_all(policy);
}

bool policy_cuts_on(const struct policy *policy, enum reason reason)
{
    return policy->options.cut_on >> reason & 1;
}

struct policy_limits policy_limits(const struct policy *policy)
{
    const struct policy_options *options = &policy->options;
    return (struct policy_limits){
        .connections = options_get(options, OPTION_CONNECTIONS),
        .connections_per_second = options_get(options, OPTION_CONNECTIONS_PER_SECOND),
        .upload = options_get(options, OPTION_UPLOAD),
        .download = options_get(options, OPTION_DOWNLOAD),
        .log = options_get(options, OPTION_LOG),
        .memory = options_get(options, OPTION_MEMORY),
    };
}

bool policy_has_optional_secrets(const struct policy *policy)
{
    for (size_t i = 0; i < policy->layer_count; i++)
        if (policy->layers[i]->image->has_optional_secrets)
            return true;
    return false;
}

/* Counts *index down through the layers, and returns NULL if it lies beyond them. */
static const struct rule *rule_at(const struct policy *policy, enum rule_list list, size_t *index)
{
    for (size_t i = 0; i < policy->layer_count; i++) {
        const struct rule_set *set = policy->lists[list][i];
        if (*index < set->count)
            return rule_set_at(set, *index);
        *index -= set->count;
    }
    return NULL;
}

bool policy_next_rule(const struct policy *policy, size_t *position, struct rule_summary *rule)
{
    size_t index = (*position)++;
    const struct rule *allowing = rule_at(policy, LIST_ALLOW, &index);
    const struct rule *found = allowing ? allowing : rule_at(policy, LIST_DENY, &index);
    if (!found)
        return false;
    *rule = (struct rule_summary){
        .text = found->text,
        .denies = !allowing,
        .preset = found->is_preset ? image_follow(&found->source) : NULL,
    };
    return true;
}

bool policy_next_range(const struct policy *policy, size_t *position, struct address_range *range)
{
    size_t start = 0;
    for (size_t i = 0; i < policy->layer_count; i++) {
        const struct rule_set *set = policy->lists[LIST_ALLOW][i];
        /* Ranges sort before all rules that have a suffix, so the first of those ends the walk. */
        while (*position - start < set->count) {
            const struct rule *rule = rule_set_at(set, (*position)++ - start);
            if (rule->kind == HOST_RANGE) {
                *range = rule->range;
                return true;
            }
            if (rule->suffix.length > 0)
                *position = start + set->count;
        }
        start += set->count;
    }
    return false;
}

/* Of all layers' port ranges that end at or after `port`, the one that starts first; or NULL. */
static const struct port_range *ports_from(const struct policy *policy, size_t port)
{
    const struct port_range *lowest = NULL;
    for (size_t i = 0; i < policy->layer_count; i++) {
        const struct layer_image *image = policy->layers[i]->image;
        const struct port_range *ranges = image_follow(&image->ports);
        size_t low = 0;
        for (size_t high = image->port_count; low < high;) {
            size_t middle = (low + high) / 2;
            if (ranges[middle].last < port)
                low = middle + 1;
            else
                high = middle;
        }
        if (low < image->port_count && (!lowest || ranges[low].first < lowest->first))
            lowest = &ranges[low];
    }
    return lowest;
}

bool policy_next_ports(const struct policy *policy, size_t *position, struct port_range *ports)
{
    const struct port_range *next = ports_from(policy, *position);
    if (!next)
        return false;
    ports->first = next->first;
    do {
        ports->last = next->last;
        *position = ports->last + 1U;
        next = ports_from(policy, *position);
    } while (next && next->first <= *position);
    return true;
}
