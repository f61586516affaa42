/*
 * Usage: delay MILLISECONDS FD FD
 * Passes packets between two tun devices, each that much later. For kernels without netem.
 */
#include "base/clock.h"

#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define MTU 1500
#define QUEUE_LENGTH 65536 /* 1 GB/s for 100 ms; a packet that does not fit waits in the kernel */

struct delayed_packet {
    uint64_t due_us;
    ssize_t size;
    char bytes[MTU];
};

struct delay_queue {
    int from, to;
    size_t first, count;
    struct delayed_packet packets[QUEUE_LENGTH];
};

static void take_arrivals(struct delay_queue *queue, uint64_t due_us)
{
    for (; queue->count < QUEUE_LENGTH; queue->count++) {
        struct delayed_packet *packet =
            &queue->packets[(queue->first + queue->count) % QUEUE_LENGTH];
        packet->due_us = due_us;
        packet->size = read(queue->from, packet->bytes, sizeof packet->bytes);
        if (packet->size <= 0)
            return;
    }
}

/* Returns when the next packet is due, or UINT64_MAX if there is none. */
static uint64_t deliver(struct delay_queue *queue, uint64_t now)
{
    for (; queue->count; queue->count--, queue->first = (queue->first + 1) % QUEUE_LENGTH) {
        const struct delayed_packet *packet = &queue->packets[queue->first];
        if (packet->due_us > now)
            return packet->due_us;
        if (write(queue->to, packet->bytes, (size_t)packet->size) < 0)
            err(1, "write");
    }
    return UINT64_MAX;
}

int main(int count, char **words)
{
    static struct delay_queue queues[2];
    if (count != 4)
        errx(2, "usage: delay MILLISECONDS FD FD");
    uint64_t delay_us = strtoull(words[1], NULL, 10) * 1000;
    queues[0].from = queues[1].to = (int)strtol(words[2], NULL, 10);
    queues[1].from = queues[0].to = (int)strtol(words[3], NULL, 10);
    for (;;) {
        uint64_t now = clock_monotonic_us(), next = now + 500000;
        struct pollfd devices[2];
        for (size_t i = 0; i < 2; i++) {
            take_arrivals(&queues[i], now + delay_us);
            next = size_min(next, deliver(&queues[i], now));
            devices[i] = (struct pollfd){.fd = queues[i].from, .events = POLLIN};
        }
        ppoll(devices, 2, &(struct timespec){.tv_nsec = (long)(next - now) * 1000}, NULL);
    }
}
