#include "ipc/fake_ip.h"

#include "base/cursor.h"
#include "base/file.h"
#include "ipc/shared_state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A /16 without its first and last address. */
#define FAKE_IPS_MAX 65534

struct fake_ip {
    uint32_t index;
    uint8_t length;
    char name[];
};

static bool make_room(struct fake_ips *table, uint32_t index)
{
    if (index < table->capacity)
        return true;
    uint32_t capacity = 2 * index + 8;
    struct fake_ip **grown = reallocarray(table->by_index, capacity, sizeof(struct fake_ip *));
    if (!grown)
        return false;
    memset(grown + table->capacity, 0, (capacity - table->capacity) * sizeof(struct fake_ip *));
    table->by_index = grown;
    table->capacity = capacity;
    return true;
}

static bool add(struct fake_ips *table, uint32_t index, struct text name)
{
    struct fake_ip *added = index < FAKE_IPS_MAX && make_room(table, index)
                                ? malloc(sizeof *added + name.length)
                                : NULL;
    if (!added)
        return false;
    added->index = index;
    added->length = (uint8_t)name.length;
    memcpy(added->name, name.data, name.length);
    if (!hashmap_put(&table->by_name, (struct text){added->name, added->length}, added)) {
        free(added);
        return false;
    }
    table->by_index[index] = added;
    return true;
}

/* A line with no end was never given out, and the next name is written over it. */
bool fake_ips_load(struct fake_ips *table, int ledger_fd, const struct address_range *range,
                   struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer ledger = BUFFER(LEDGER_NAMES_OFFSET + (FAKE_IPS_MAX + 1) * (NAME_LENGTH_MAX + 1));
    *table =
        (struct fake_ips){.first = address_to_u32(&range->first) + 1, .end = LEDGER_NAMES_OFFSET};
    if (!blob_read(ledger_fd, &ledger, error))
        return error_prefix(error, "the sandbox's ledger");
    struct cursor lines = cursor_over(text_skip(buffer_text(&ledger), LEDGER_NAMES_OFFSET));
    for (struct text line; cursor_until(&lines, '\n', &line);) {
        struct host name;
        if (!host_parse(line, &name) || hashmap_get(&table->by_name, host_text(&name)))
            return error_set(error,
                             "the sandbox's ledger is damaged; detach it and attach it again");
        if (!add(table, table->by_name.count, host_text(&name)))
            return error_memory(error);
        table->end += (off_t)line.length + 1;
    }
    return true;
}

void fake_ips_free(struct fake_ips *table)
{
    hashmap_free(&table->by_name, free);
    free(table->by_index);
}

bool fake_ips_find(const struct fake_ips *table, const struct address *address, struct host *name)
{
    uint32_t index = address_to_u32(address) - table->first;
    if (address->version != 4 || index >= table->capacity || !table->by_index[index])
        return false;
    const struct fake_ip *found = table->by_index[index];
    *name = (struct host){.length = found->length};
    memcpy(name->text, found->name, found->length);
    return true;
}

static bool save(struct fake_ips *table, int ledger_fd, const struct host *name)
{
    char line[NAME_LENGTH_MAX + 1];
    size_t length = name->length + 1U;
    memcpy(line, name->text, name->length);
    line[name->length] = '\n';
    if (pwrite(ledger_fd, line, length, table->end) != (ssize_t)length)
        return false;
    table->end += (off_t)length;
    return true;
}

bool fake_ips_assign(struct fake_ips *table, int ledger_fd, const struct host *name,
                     struct address *address)
{
    const struct fake_ip *found = hashmap_get(&table->by_name, host_text(name));
    uint32_t index = found ? found->index : table->by_name.count;
    *address = address_from_u32(table->first + index);
    if (found)
        return true;
    if (!add(table, index, host_text(name)))
        return false;
    if (save(table, ledger_fd, name))
        return true;
    free(hashmap_remove(&table->by_name, host_text(name)));
    table->by_index[index] = NULL;
    return false;
}

bool fake_ips_set(struct fake_ips *table, const struct host *name, const struct address *address)
{
    return hashmap_get(&table->by_name, host_text(name)) ||
           add(table, address_to_u32(address) - table->first, host_text(name));
}
