/* Open addressing with linear probing, at most three quarters full, hashed with SipHash-1-3. */
#include "base/hashmap.h"

#include "base/random.h"

#include <stdlib.h>
#include <string.h>

struct hashmap_slot {
    const char *key;
    uint32_t length, hash;
    void *value; /* NULL: the slot is free */
};

static uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void sip_round(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void sip_absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

uint32_t siphash(const uint64_t secret[2], struct text key)
{
    uint64_t v[4] = {secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d,
                     secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573};
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= key.length; at += sizeof word) {
        memcpy(&word, key.data + at, sizeof word);
        sip_absorb(v, word);
    }
    uint64_t last = (uint64_t)key.length << 56;
    for (unsigned shift = 0; at < key.length; at++, shift += 8)
        last |= (uint64_t)(uint8_t)key.data[at] << shift;
    sip_absorb(v, last);
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(v);
    return (uint32_t)(v[0] ^ v[1] ^ v[2] ^ v[3]);
}

static uint32_t hash_of(struct text key)
{
    static uint64_t secret[2];
    if (!secret[0] && !secret[1])
        random_bytes(secret, sizeof secret);
    return siphash(secret, key);
}

/* The slot that holds `key`, or the free one where it belongs. */
static struct hashmap_slot *find_slot(const struct hashmap *table, struct text key, uint32_t hash)
{
    for (uint32_t at = hash;; at++) {
        struct hashmap_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->value ||
            (slot->hash == hash && text_equal((struct text){slot->key, slot->length}, key)))
            return slot;
    }
}

static bool hashmap_grow(struct hashmap *table)
{
    if (table->capacity > UINT32_MAX / 4)
        return false;
    struct hashmap grown = {.count = table->count,
                            .capacity = table->capacity ? table->capacity * 2 : 4};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (uint32_t i = 0; i < table->capacity; i++) {
        const struct hashmap_slot *old = &table->slots[i];
        if (old->value)
            *find_slot(&grown, (struct text){old->key, old->length}, old->hash) = *old;
    }
    free(table->slots);
    *table = grown;
    return true;
}

void *hashmap_get(const struct hashmap *table, struct text key)
{
    return table->count ? find_slot(table, key, hash_of(key))->value : NULL;
}

bool hashmap_put(struct hashmap *table, struct text key, void *value)
{
    INVARIANT(value && key.length <= UINT32_MAX);
    if (table->count >= table->capacity / 4 * 3 && !hashmap_grow(table))
        return false;
    uint32_t hash = hash_of(key);
    struct hashmap_slot *slot = find_slot(table, key, hash);
    table->count += !slot->value;
    *slot = (struct hashmap_slot){key.data, (uint32_t)key.length, hash, value};
    return true;
}

void *hashmap_remove(struct hashmap *table, struct text key)
{
    struct hashmap_slot *slot = table->count ? find_slot(table, key, hash_of(key)) : NULL;
    void *value = slot ? slot->value : NULL;
    if (!value)
        return NULL;
    /* Move back each later entry whose probe sequence passes through the hole. */
    uint32_t mask = table->capacity - 1;
    uint32_t hole = (uint32_t)(slot - table->slots);
    for (uint32_t at = (hole + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
        if (((at - table->slots[at].hash) & mask) >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole].value = NULL;
    table->count--;
    return value;
}

void *hashmap_next(const struct hashmap *table, size_t *position)
{
    while (*position < table->capacity) {
        void *value = table->slots[(*position)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void hashmap_free(struct hashmap *table, void (*release)(void *))
{
    size_t position = 0;
    for (void *value; release && (value = hashmap_next(table, &position));)
        release(value);
    free(table->slots);
    *table = (struct hashmap){0};
}
