#include "supervisor/host/resolv_conf.h"

#include <netinet/in.h>

#define DNS_PORT 53
#define TIMEOUT_SECONDS_MAX 30
#define ATTEMPTS_MAX 5

static struct text next_word(struct text *line)
{
    *line = text_trim(*line);
    size_t length = size_min(text_find(*line, ' '), text_find(*line, '\t'));
    struct text word = text_head(*line, length);
    *line = text_skip(*line, length);
    return word;
}

static void take_option(struct text option, struct resolv_conf *conf)
{
    struct text name = text_split(&option, ':');
    uint64_t value;
    conf->tcp_only |= text_equal(name, TEXT("use-vc"));
    if (!text_to_number(option, UINT32_MAX, &value) || value == 0)
        return;
    if (text_equal(name, TEXT("timeout")))
        conf->timeout_ms = 1000 * (unsigned)size_min(value, TIMEOUT_SECONDS_MAX);
    else if (text_equal(name, TEXT("attempts")))
        conf->attempts = (unsigned)size_min(value, ATTEMPTS_MAX);
}

static void take_line(struct text line, struct resolv_conf *conf)
{
    line = text_head(line, size_min(text_find(line, '#'), text_find(line, ';')));
    struct text keyword = next_word(&line);
    struct endpoint server = {.port = DNS_PORT};
    if (text_equal(keyword, TEXT("options"))) {
        while (line.length)
            take_option(next_word(&line), conf);
    } else if (text_equal(keyword, TEXT("nameserver")) && conf->server_count < RESOLVERS_MAX) {
        struct text zone = next_word(&line);
        if (!address_parse(text_split(&zone, '%'), &server.address))
            return;
        conf->zones[conf->server_count] = zone;
        conf->servers[conf->server_count++] = server;
    }
}

struct resolv_conf resolv_conf_parse(struct text content)
{
    struct resolv_conf conf = {.timeout_ms = 2000, .attempts = 2};
    while (content.length)
        take_line(text_split(&content, '\n'), &conf);
    if (conf.server_count == 0)
        conf.servers[conf.server_count++] =
            (struct endpoint){address_from_u32(INADDR_LOOPBACK), DNS_PORT};
    return conf;
}
