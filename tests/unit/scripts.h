/* Scripts for the models of simulation.h: written out in a test, or drawn from a fixed seed. */
#pragma once

#include "tests/unit/expect.h"

#include <stdlib.h>

#define SCRIPT(...) \
    ((struct text){(const char *)(const uint8_t[]){__VA_ARGS__}, \
                   sizeof((const uint8_t[]){__VA_ARGS__})})

/*
 * Runs `count` scripts that follow `usual` round and round, with random events among its own.
 * `property` must return true for some but not all, or else the scripts would show little.
 */
static inline void run_random_scripts(bool (*property)(struct text), struct text usual,
                                      size_t count)
{
    unsigned short seed[3] = {1, 2, 3};
    size_t succeeded = 0;
    for (size_t round = 0; round < count; round++) {
        char script[60];
        for (size_t i = 0, next = 0; i < sizeof script; i += 2) {
            long random = nrand48(seed);
            bool is_usual = random % 5 < 3;
            script[i] = is_usual ? usual.data[next++ % usual.length] : (char)(random >> 8);
            script[i + 1] = is_usual ? usual.data[next++ % usual.length] : (char)(random >> 16);
        }
        succeeded += property((struct text){script, sizeof script});
    }
    assert_in_range(succeeded, count / 10, count - count / 10);
}
