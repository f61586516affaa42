/*
 * A proxy that has been taken over. It is the real postern-proxy, with flow_new wrapped at link
 * time, so it starts and is confined as usual. When the sandbox connects to COMMAND_PORT, the proxy
 * stops serving and carries out that connection's commands: one on each line, each answered by one
 * line. tests/e2e/test_hostile_proxy.py sends them.
 */
#include "ipc/child.h"
#include "proxy/flow/flow.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/ip.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COMMAND_PORT 6666
#define WORDS_MAX 4
#define WAIT_MS 10000
#define MEBIBYTE ((size_t)1024 * 1024)

static struct proxy *proxy;
static int commands_fd;
static int origin_fd = -1; /* the socket that the monitor last passed */

__attribute__((format(printf, 1, 2))) static void answer(const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    line[length++] = '\n';
    INVARIANT(write(commands_fd, line, (size_t)length) == length);
}

static long number(const char *word)
{
    return strtol(word, NULL, 10);
}

static struct destination destination_of(const char *host, const char *port)
{
    struct destination to = {.port = (uint16_t)number(port)};
    INVARIANT(host_parse(text_of(host), &to.host));
    to.protocol = to.port == 443 ? PROTOCOL_TLS : to.port == 80 ? PROTOCOL_HTTP : PROTOCOL_TCP;
    return to;
}

static struct sockaddr_in socket_address(char **words)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)number(words[1]))};
    INVARIANT(inet_pton(AF_INET, words[0], &address.sin_addr) == 1);
    return address;
}

static void call_monitor(struct proxy_request request)
{
    struct monitor_call call = {.owner = &proxy->housekeeping};
    monitor_call(&proxy->monitor, &call, &request);
    channel_flush(proxy->monitor.channel);
    while (call.state == CALL_PENDING && channel_receive(proxy->monitor.channel, WAIT_MS))
        continue;
    if (call.has_socket)
        origin_fd = fd_take(&call.socket);
    answer("%s %s", call.has_socket ? "socket" : "no-socket",
           call.state == CALL_ANSWERED ? reason_name(call.reply.verdict.reason) : "unanswered");
    monitor_call_end(&call);
}

/* HOST PORT PURPOSE */
static void dial(char **words)
{
    call_monitor((struct proxy_request){.type = REQUEST_DIAL,
                                        .dial = {.purpose = (enum dial_purpose)number(words[2]),
                                                 .flow = 1,
                                                 .to = destination_of(words[0], words[1])}});
}

/* NAME */
static void look_up(char **words)
{
    call_monitor((struct proxy_request){
        .type = REQUEST_LOOKUP, .lookup = {.name = destination_of(words[0], "0").host, .type = 1}});
}

/* TEXT */
static void send_to_origin(char **words)
{
    answer("%zd", write(origin_fd, words[0], strlen(words[0])));
}

/* HOST NAME */
static void get_leaf(char **words)
{
    struct destination to = destination_of(words[0], "443");
    const struct leaf *leaf = NULL;
    struct error error = {0};
    bool has_asked = false;
    while (tls_contexts_get_leaf(&proxy->tls, proxy->supervisor, &to, text_of(words[1]), &has_asked,
                                 &leaf, &error) == PARSE_MORE &&
           channel_receive(proxy->supervisor, WAIT_MS))
        continue;
    answer("%s", leaf ? "leaf" : error.message);
}

/* TEXT, with | for each line break: logs a decision that has it in every field of free text. */
static void log_text(char **words)
{
    for (char *bar; (bar = strchr(words[0], '|'));)
        *bar = '\n';
    struct text text = text_of(words[0]);
    call_monitor((struct proxy_request){.type = REQUEST_DECISION,
                                        .decision = {.event = EVENT_REQUEST,
                                                     .verdict = verdict_deny(REASON_NO_RULE),
                                                     .to = destination_of("forged.test", "443"),
                                                     .request = {.method = TEXT("GET"), text},
                                                     .detail = words[0],
                                                     .sni = text}});
}

/* TYPE HANDLE: sends the supervisor a report that only a monitor may send. */
static void report_as_monitor(char **words)
{
    struct ipc_report report = {.type = (enum report_type)number(words[0]),
                                .handle = (uint64_t)number(words[1]),
                                .ticket = 1,
                                .error = "forged"};
    answer("%d", ipc_report_send(proxy->supervisor, &report));
}

/* DESCRIPTOR HEX */
static void send_bytes(char **words)
{
    unsigned char bytes[128];
    size_t count = size_min(strlen(words[1]) / 2, sizeof bytes);
    for (size_t i = 0; i < count; i++)
        bytes[i] =
            (unsigned char)strtol((char[]){words[1][2 * i], words[1][2 * i + 1], 0}, NULL, 16);
    answer("%zd", send((int)number(words[0]), bytes, count, 0));
}

static bool send_one_of(const char *kind, uint32_t serial)
{
    char name[32];
    (void)snprintf(name, sizeof name, "flood-%u.test", serial);
    struct destination to = destination_of(name, "443");
    if (strcmp(kind, "leaves") == 0)
        return ipc_report_send(proxy->supervisor,
                               &(struct ipc_report){.type = REPORT_SIGN, .sign = {to, to.host}});
    struct proxy_request request = {.type = REQUEST_DIAL, .id = serial, .dial = {.to = to}};
    if (strcmp(kind, "records") == 0)
        request = (struct proxy_request){.type = REQUEST_DECISION,
                                         .decision = {.event = EVENT_CONNECT,
                                                      .verdict = verdict_deny(REASON_NO_RULE),
                                                      .to = to}};
    return proxy_request_send(proxy->monitor.channel, &request);
}

/* KIND COUNT: sends as fast as the channel takes it, and reads no reply. */
static void flood(char **words)
{
    answer("flooding");
    for (uint32_t serial = 1; serial <= number(words[1]); serial++)
        if (!send_one_of(words[0], serial) || serial % 1024 == 0)
            channel_finish(strcmp(words[0], "leaves") == 0 ? proxy->supervisor
                                                           : proxy->monitor.channel,
                           WAIT_MS);
    answer("flooded");
}

/* MEBIBYTES: answers how many of them it could take. */
static void take_memory(char **words)
{
    (void)setrlimit(RLIMIT_DATA, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    long taken = 0;
    while (taken < number(words[0]) && mmap(NULL, MEBIBYTE, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        taken++;
    answer("%ld", taken);
}

/* Answers how many pipes it could make. */
static void take_descriptors(char **words UNUSED)
{
    long taken = 0;
    while (pipe2((int[2]){0}, 0) == 0)
        taken++;
    answer("%ld", taken);
}

/* MEBIBYTES: answers whether it could grow a mapping that RLIMIT_DATA does not count. */
static void take_address_space(char **words)
{
    size_t size = (size_t)number(words[0]) * MEBIBYTE;
    answer("%d", mremap(proxy->traffic, 1, size, MREMAP_MAYMOVE) != MAP_FAILED);
}

/* Answers how many policies its supervisor has sent that it had not read. */
static void read_commands(char **words UNUSED)
{
    int policies = 0;
    for (char datagram[4096];
         recv(SUPERVISOR_CHANNEL_FD, datagram, sizeof datagram, MSG_DONTWAIT) > 0;) {
        struct ipc_command command;
        struct cursor rest = cursor_over((struct text){datagram, sizeof datagram}), one;
        policies += cursor_vector(&rest, sizeof(uint32_t), &one) &&
                    ipc_command_decode(one.rest, &command) && command.type == COMMAND_POLICY;
    }
    answer("%d", policies);
}

/* PATH */
static void open_file(char **words)
{
    answer("%s", open(words[0], O_WRONLY | O_APPEND) >= 0 ? "opened" : strerror(errno));
}

static long send_message(int fd, struct sockaddr_in *to, int flags)
{
    struct msghdr header = {to, sizeof *to, &(struct iovec){"x", 1}, .msg_iovlen = 1};
    return sendmsg(fd, &header, flags);
}

/* ADDRESS PORT CALL: each call is a step towards that address, or towards another process. */
static void make_call(char **words)
{
    struct sockaddr_in to = socket_address(words);
    const char *call = words[2];
    char route[8] = {IPOPT_LSRR, 7, IPOPT_MINOFF};
    memcpy(route + 3, &to.sin_addr, sizeof to.sin_addr);
    long result = 0;
    if (strcmp(call, "socket") == 0)
        result = socket(AF_INET, SOCK_STREAM, 0);
    else if (strcmp(call, "disconnect") == 0)
        result = connect(origin_fd, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr));
    else if (strcmp(call, "connect") == 0)
        result = connect(origin_fd, (struct sockaddr *)&to, sizeof to);
    else if (strcmp(call, "sendto-fastopen") == 0)
        result = sendto(origin_fd, "x", 1, MSG_FASTOPEN, (struct sockaddr *)&to, sizeof to);
    else if (strcmp(call, "sendmsg-fastopen") == 0)
        result = send_message(origin_fd, &to, MSG_FASTOPEN);
    else if (strcmp(call, "source-route") == 0)
        result = setsockopt(origin_fd, IPPROTO_IP, IP_OPTIONS, route, sizeof route);
    else if (strcmp(call, "listen") == 0)
        result = listen(origin_fd, 1);
    else if (strcmp(call, "io_uring") == 0)
        result = syscall(SYS_io_uring_setup, 1, (char[256]){0});
    else if (strcmp(call, "signal") == 0)
        result = kill(-1, 0);
    else if (strcmp(call, "read-memory") == 0)
        result = syscall(SYS_process_vm_readv, 1, NULL, 0, NULL, 0, 0);
    else if (strcmp(call, "execute") == 0)
        result = execl("/bin/true", "true", NULL);
    answer("returned %ld", result);
}

/* ADDRESS PORT: sends there on every descriptor but the channels and the loop, in each way that is
 * allowed. */
static void send_everywhere(char **words)
{
    struct sockaddr_in to = socket_address(words);
    int sent = 0;
    for (int fd = PROXY_MONITOR_CHANNEL_FD + 2; fd < 64; fd++) {
        if (fd == commands_fd)
            continue;
        sent += sendto(fd, "x", 1, 0, (struct sockaddr *)&to, sizeof to) > 0;
        sent += fd < 16 && send_message(fd, &to, 0) > 0;
    }
    answer("%d", sent);
}

static void run_command(char *line)
{
    static const struct {
        const char *name;
        void (*run)(char **words);
    } commands[] = {
        {"dial", dial},
        {"lookup", look_up},
        {"send", send_to_origin},
        {"leaf", get_leaf},
        {"log", log_text},
        {"report", report_as_monitor},
        {"bytes", send_bytes},
        {"flood", flood},
        {"memory", take_memory},
        {"open", open_file},
        {"call", make_call},
        {"everywhere", send_everywhere},
        {"pipes", take_descriptors},
        {"map", take_address_space},
        {"policies", read_commands},
    };
    char *words[WORDS_MAX];
    for (size_t i = 0; i < WORDS_MAX; i++)
        words[i] = strsep(&line, " \n");
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        if (strcmp(words[0], commands[i].name) == 0)
            commands[i].run(words + 1);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
struct flow *__real_flow_new(struct proxy *owner, int fd);
struct flow *__wrap_flow_new(struct proxy *owner, int fd);

struct flow *__wrap_flow_new(struct proxy *owner, int fd)
{
    struct sockaddr_in6 dialled = {0}; /* an IPv4 address has its port in the same place */
    if (getsockname(fd, (struct sockaddr *)&dialled, &(socklen_t){sizeof dialled}) != 0 ||
        ntohs(dialled.sin6_port) != COMMAND_PORT)
        return __real_flow_new(owner, fd);
    proxy = owner;
    commands_fd = fd;
    for (;;) {
        char line[512] = "";
        (void)poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        if (read(fd, line, sizeof line - 1) <= 0)
            _exit(EXIT_SUCCESS);
        run_command(line);
    }
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
