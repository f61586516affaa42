#include "wire/hosts_file.h"

#include "base/hashmap.h"
#include "rules/host.h"

#include <stdlib.h>
#include <string.h>

struct hosts {
    struct hashmap entries;
};

struct hosts_entry {
    struct address *addresses;
    size_t count;
    char name[];
};

static void entry_free(void *pointer)
{
    struct hosts_entry *entry = pointer;
    free(entry->addresses);
    free(entry);
}

static struct hosts_entry *entry_for(struct hosts *hosts, struct text name)
{
    struct hosts_entry *entry = hashmap_get(&hosts->entries, name);
    if (entry)
        return entry;
    entry = calloc(1, sizeof *entry + name.length);
    if (!entry)
        return NULL;
    memcpy(entry->name, name.data, name.length);
    if (hashmap_put(&hosts->entries, (struct text){entry->name, name.length}, entry))
        return entry;
    free(entry);
    return NULL;
}

static bool entry_add(struct hosts_entry *entry, const struct address *address)
{
    for (size_t i = 0; i < entry->count; i++)
        if (address_equal(&entry->addresses[i], address))
            return true;
    if (entry->count == HOSTS_ADDRESSES_MAX)
        return true;
    struct address *addresses = reallocarray(entry->addresses, entry->count + 1, sizeof *address);
    if (!addresses)
        return false;
    entry->addresses = addresses;
    addresses[entry->count++] = *address;
    return true;
}

static struct text take_word(struct text *line)
{
    size_t start = 0;
    while (start < line->length && text_has(TEXT(" \t\r"), line->data[start]))
        start++;
    size_t end = start;
    while (end < line->length && !text_has(TEXT(" \t\r"), line->data[end]))
        end++;
    struct text word = text_skip(text_head(*line, end), start);
    *line = text_skip(*line, end);
    return word;
}

static bool add_line(struct hosts *hosts, struct text line)
{
    struct address address;
    if (!address_parse(take_word(&line), &address))
        return true;
    for (struct text word; (word = take_word(&line)).length;) {
        struct host host;
        if (!host_parse(word, &host) || host.address.version)
            continue;
        struct hosts_entry *entry = entry_for(hosts, host_text(&host));
        if (!entry || !entry_add(entry, &address))
            return false;
    }
    return true;
}

struct hosts *hosts_parse(struct text content)
{
    struct hosts *hosts = calloc(1, sizeof *hosts);
    while (hosts && content.length) {
        struct text line = text_split(&content, '\n');
        if (!add_line(hosts, text_split(&line, '#'))) {
            hosts_free(hosts);
            return NULL;
        }
    }
    return hosts;
}

void hosts_free(struct hosts *hosts)
{
    if (hosts)
        hashmap_free(&hosts->entries, entry_free);
    free(hosts);
}

size_t hosts_find(const struct hosts *hosts, struct text name, const struct address **addresses)
{
    const struct hosts_entry *entry = hosts ? hashmap_get(&hosts->entries, name) : NULL;
    *addresses = entry ? entry->addresses : NULL;
    return entry ? entry->count : 0;
}
