#include "ipc/fake_ip.h"

#include "base/cursor.h"
#include "base/file.h"
#include "base/hashmap.h"
#include "proxy/protocol.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A /16 without its first and last address. */
#define STAND_INS_MAX 65534

struct stand_in {
    uint32_t index;
    uint8_t length;
    char name[];
};

struct stand_ins {
    int fd;
    off_t end;
    uint32_t first; /* the address for index 0 */
    struct hashmap by_name;
    struct stand_in **by_index;
    uint32_t capacity;
};

static struct stand_in *stand_ins_add(struct stand_ins *stand_ins, struct text name)
{
    uint32_t index = stand_ins->by_name.count;
    if (index == STAND_INS_MAX)
        return NULL;
    if (index == stand_ins->capacity) {
        uint32_t capacity = index ? index * 2 : 8;
        struct stand_in **grown =
            reallocarray(stand_ins->by_index, capacity, sizeof(struct stand_in *));
        if (!grown)
            return NULL;
        stand_ins->by_index = grown;
        stand_ins->capacity = capacity;
    }
    struct stand_in *added = malloc(sizeof *added + name.length);
    if (!added)
        return NULL;
    added->index = index;
    added->length = (uint8_t)name.length;
    memcpy(added->name, name.data, name.length);
    if (!hashmap_put(&stand_ins->by_name, (struct text){added->name, added->length}, added)) {
        free(added);
        return NULL;
    }
    stand_ins->by_index[index] = added;
    return added;
}

/* A line with no end was never given out, and the next name is written over it. */
static bool stand_ins_load(struct stand_ins *stand_ins, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer ledger =
        BUFFER(LEDGER_NAMES_OFFSET + (STAND_INS_MAX + 1) * (NAME_LENGTH_MAX + 1));
    if (!blob_read(stand_ins->fd, &ledger, error))
        return error_prefix(error, "the sandbox's ledger");
    struct cursor lines = cursor_over(text_skip(buffer_text(&ledger), LEDGER_NAMES_OFFSET));
    for (struct text line; cursor_until(&lines, '\n', &line);) {
        struct host name;
        if (!host_parse(line, &name) || hashmap_get(&stand_ins->by_name, host_text(&name)))
            return error_set(error,
                             "the sandbox's ledger is damaged; detach it and attach it again");
        if (!stand_ins_add(stand_ins, host_text(&name)))
            return error_memory(error);
        stand_ins->end += (off_t)line.length + 1;
    }
    return true;
}

struct stand_ins *stand_ins_open(int ledger_fd, const struct address_range *range,
                                 struct error *error)
{
    struct stand_ins *stand_ins = malloc(sizeof *stand_ins);
    if (!stand_ins) {
        fd_close(&ledger_fd);
        error_memory(error);
        return NULL;
    }
    *stand_ins = (struct stand_ins){
        .fd = ledger_fd, .end = LEDGER_NAMES_OFFSET, .first = address_to_u32(&range->first) + 1};
    if (stand_ins_load(stand_ins, error))
        return stand_ins;
    stand_ins_free(stand_ins);
    return NULL;
}

void stand_ins_free(struct stand_ins *stand_ins)
{
    if (!stand_ins)
        return;
    fd_close(&stand_ins->fd);
    hashmap_free(&stand_ins->by_name, free);
    free(stand_ins->by_index);
    free(stand_ins);
}

static bool stand_ins_save(struct stand_ins *stand_ins, const struct host *name)
{
    char line[NAME_LENGTH_MAX + 1];
    size_t length = name->length + 1U;
    memcpy(line, name->text, name->length);
    line[name->length] = '\n';
    if (pwrite(stand_ins->fd, line, length, stand_ins->end) != (ssize_t)length)
        return false;
    stand_ins->end += (off_t)length;
    return true;
}

bool stand_ins_assign(struct stand_ins *stand_ins, const struct host *name, struct address *address)
{
    const struct stand_in *found = hashmap_get(&stand_ins->by_name, host_text(name));
    if (!found) {
        if (!(found = stand_ins_add(stand_ins, host_text(name))))
            return false;
        if (!stand_ins_save(stand_ins, name)) {
            free(hashmap_remove(&stand_ins->by_name, host_text(name)));
            return false;
        }
    }
    *address = address_from_u32(stand_ins->first + found->index);
    return true;
}

bool stand_ins_find(const struct stand_ins *stand_ins, const struct address *address,
                    struct host *name)
{
    uint32_t index = address_to_u32(address) - stand_ins->first;
    if (address->version != 4 || index >= stand_ins->by_name.count)
        return false;
    const struct stand_in *found = stand_ins->by_index[index];
    name->address = (struct address){0};
    name->length = found->length;
    memcpy(name->text, found->name, found->length);
    name->text[found->length] = '\0';
    return true;
}
