/*
 * A closed-loop load generator: each client is a thread that repeats one unit of work.
 *
 * Every client first does one unit unmeasured. Then it prints "ready" and waits for a line, works
 * until COUNT units are done or the time is up, prints its figures as JSON, and exits when its
 * input ends. So the caller can read a proxy's clock, or its memory, around the work alone.
 */
#include "base/clock.h"
#include "bench/tools/work.h"

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define CLIENTS_MAX 128
#define COUNT_MAX 1000000
#define MILLISECONDS_MAX 60000
#define LIFETIME_SECONDS 120
#define USAGE \
    "usage: load -n COUNT -t MILLISECONDS [-c CLIENTS] [-u BYTES_UP] [-d BYTES_DOWN] " \
    "[-s BYTES_PER_SECOND] [-a PROXY_ADDRESS -p PORT [-x]] [-r CA_FILE] WORK HOST"

struct load {
    struct target target;
    work *work;
    uint64_t clients, count, milliseconds;
    uint64_t deadline_us;
    pthread_barrier_t barrier;
    atomic_uint_fast64_t warmed, begun;
    uint32_t latencies_us[COUNT_MAX];
};

static uint64_t number(const char *text, uint64_t most)
{
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    if (end == text || *end || value > most)
        errx(2, "%s is no number from 0 to %" PRIu64, text, most);
    return value;
}

static void load_configure(struct load *load, int argc, char **argv)
{
    const char *given[128] = {
        ['c'] = "1", ['n'] = "0", ['t'] = "0", ['u'] = "0", ['d'] = "0", ['s'] = "0"};
    for (int option; (option = getopt(argc, argv, "c:n:t:u:d:s:a:p:xr:")) != -1;)
        given[option] = option == 'x' || option == '?' ? "" : optarg;
    load->clients = number(given['c'], CLIENTS_MAX);
    load->count = number(given['n'], COUNT_MAX);
    load->milliseconds = number(given['t'], MILLISECONDS_MAX);
    if (given['?'] || argc - optind != 2 || !(load->work = work_find(argv[optind])) ||
        !load->clients || !load->count || !load->milliseconds)
        errx(2, USAGE);
    struct target *target = &load->target;
    target->host = argv[optind + 1];
    target->tunnels_by_connect = given['x'];
    target->order = (struct order){.up = number(given['u'], UINT32_MAX),
                                   .down = number(given['d'], UINT32_MAX),
                                   .rate = number(given['s'], UINT32_MAX)};
    if (given['a'])
        target->address = socket_address(given['a'], given['p']);
    else if (load->work != work_find("visit"))
        target->address = socket_address(target->host, "443");
    target_prepare(target, given['r']);
}

static void *client_main(void *argument)
{
    struct load *load = argument;
    struct client client = {&load->target, .serial = COUNT_MAX + load->warmed++, .warming = true};
    load->work(&client);
    client.warming = false;
    pthread_barrier_wait(&load->barrier);
    pthread_barrier_wait(&load->barrier);
    while ((client.began_us = clock_monotonic_us()) < load->deadline_us &&
           (client.serial = load->begun++) < load->count) {
        load->work(&client);
        load->latencies_us[client.serial] = (uint32_t)(clock_monotonic_us() - client.began_us);
    }
    return NULL;
}

static int compare_latencies(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

static void load_report(struct load *load, uint64_t elapsed_us)
{
    size_t done = size_min(load->begun, load->count);
    qsort(load->latencies_us, done, sizeof load->latencies_us[0], compare_latencies);
    printf("{\"done\":%zu,\"elapsed_us\":%" PRIu64 ",\"p50_us\":%u,\"p99_us\":%u}\n", done,
           elapsed_us, load->latencies_us[done / 2], load->latencies_us[done * 99 / 100]);
}

int main(int argc, char **argv)
{
    static struct load load;
    static pthread_t threads[CLIENTS_MAX];
    alarm(LIFETIME_SECONDS);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    load_configure(&load, argc, argv);
    pthread_barrier_init(&load.barrier, NULL, (unsigned)load.clients + 1);
    for (size_t i = 0; i < load.clients; i++)
        if (pthread_create(&threads[i], NULL, client_main, &load) != 0)
            errx(1, "cannot start a thread");
    pthread_barrier_wait(&load.barrier);
    puts("ready");
    (void)getchar();

    uint64_t began = clock_monotonic_us();
    load.deadline_us = began + load.milliseconds * 1000;
    pthread_barrier_wait(&load.barrier);
    for (size_t i = 0; i < load.clients; i++)
        pthread_join(threads[i], NULL);
    load_report(&load, clock_monotonic_us() - began);
    while (getchar() != EOF)
        continue;
    return 0;
}
