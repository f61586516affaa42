/*
 * What `load` and `origin` say through a tunnel. To a proxy it looks like TLS, but neither end
 * spends anything on cryptography, so that they can keep the proxy busy.
 *
 *   load:    a real ClientHello, whose random field starts with a struct order
 *   origin:  ANSWER_SIZE bytes that start like a ServerHello
 *   load:    `up` bytes
 *   origin:  `down` bytes, and closes when the other side has
 *
 * With `repeats`, the origin then answers each further struct order that it receives: with `down`
 * bytes, and then with an event, which is its monotonic clock in microseconds.
 */
#pragma once

#include <stdint.h>

#define RECORD_HEADER_SIZE 5
#define HELLO_RANDOM_AT 11
#define HELLO_SIZE_MAX 2048
#define ANSWER_SIZE 1024
#define ANSWER_START "\x16\x03\x03\x03\xfb\x02\x00\x03\xf7\x03\x03"

struct order {
    uint64_t up, down;
    uint64_t rate; /* of `down`, in bytes a second; 0 for as fast as it goes */
    uint64_t repeats;
};
