#include "tests/unit/properties_ipc.h"

#include "base/file.h"
#include "base/task.h"
#include "ipc/command.h"
#include "ipc/fake_ip.h"
#include "ipc/proxy_request.h"
#include "ipc/shared_state.h"

#include <string.h>
#include <sys/socket.h>

union any_message {
    struct proxy_request request;
    struct monitor_reply reply;
    struct ipc_command command;
    struct ipc_report report;
};

/* One end is a channel, and the other a bare socket. */
struct test_channel {
    struct channel *channel;
    int peer;
    struct buffer received; /* the messages, each after its length again */
    size_t count;
    bool has_fault;
};

static bool on_message(void *owner, struct channel_message *message)
{
    struct test_channel *test = owner;
    INVARIANT(!test->has_fault && !message->fd_count);
    buffer_add_u32(&test->received, (uint32_t)message->bytes.length);
    buffer_add(&test->received, message->bytes);
    test->count++;
    return true;
}

static void on_closed(void *owner, const char *fault)
{
    ((struct test_channel *)owner)->has_fault = fault != NULL;
}

static void test_channel_open(struct test_channel *test)
{
    static const struct channel_options options = {on_message, on_closed, 1, false};
    static struct ev_loop *loop;
    int fds[2];
    loop = loop ? loop : event_loop_new();
    INVARIANT(loop && channel_pair(fds, &(struct error){0}));
    *test = (struct test_channel){channel_new(loop, fds[0], &options, test), fds[1],
                                  .received = BUFFER(2 * CHANNEL_MESSAGE_MAX)};
    INVARIANT(test->channel);
}

static void encode(enum ipc_decoder decoder, union any_message *message, struct buffer *out)
{
    static struct test_channel test;
    static char datagram[2 * CHANNEL_MESSAGE_MAX];
    if (!test.channel)
        test_channel_open(&test);
    bool sent = decoder == DECODER_REQUEST ? proxy_request_send(test.channel, &message->request)
                : decoder == DECODER_REPLY ? monitor_reply_send(test.channel, &message->reply, -1)
                : decoder == DECODER_COMMAND
                    ? ipc_command_send(test.channel, &message->command, NULL, 0)
                    : ipc_report_send(test.channel, &message->report);
    channel_flush(test.channel);
    ssize_t length = recv(test.peer, datagram, sizeof datagram, 0);
    INVARIANT(sent && length > 0);
    buffer_add(out, text_skip((struct text){datagram, (size_t)length}, sizeof(uint32_t)));
}

static bool decode(enum ipc_decoder decoder, struct text bytes, union any_message *message)
{
    return decoder == DECODER_REQUEST   ? proxy_request_decode(bytes, &message->request)
           : decoder == DECODER_REPLY   ? monitor_reply_decode(bytes, &message->reply)
           : decoder == DECODER_COMMAND ? ipc_command_decode(bytes, &message->command)
                                        : ipc_report_decode(bytes, &message->report);
}

/* The policy is asked about a host as it is decoded, so it must be in canonical form. */
static void check_host(const struct host *host)
{
    struct host again;
    INVARIANT(host->length == strlen(host->text));
    INVARIANT(!host->length || (host_parse(host_text(host), &again) && host_equal(host, &again)));
}

static void check_destination(const struct destination *to)
{
    check_host(&to->host);
    INVARIANT(to->protocol <= PROTOCOL_HTTP);
}

static void check_request(const struct proxy_request *request)
{
    INVARIANT(request->type < REQUEST_TYPE_COUNT);
    if (request->type == REQUEST_DECISION) {
        /* A proxy must not write the records that the supervisor does, such as `policy`. */
        enum log_event event = request->decision.event;
        INVARIANT(event == EVENT_DNS || event == EVENT_CONNECT || event == EVENT_REQUEST);
        INVARIANT(request->decision.verdict.reason < REASON_COUNT && !request->decision.count);
        check_destination(&request->decision.to);
    } else if (request->type == REQUEST_DIAL) {
        INVARIANT(request->dial.purpose < DIAL_PURPOSE_COUNT && request->dial.to.host.length);
        check_destination(&request->dial.to);
    } else if (request->type == REQUEST_LOOKUP) {
        INVARIANT(request->lookup.name.length && !request->lookup.name.address.version);
        check_host(&request->lookup.name);
    }
}

static void check_report(const struct ipc_report *report)
{
    INVARIANT(report->type < REPORT_TYPE_COUNT && report->hint.kind < HINT_KIND_COUNT);
    INVARIANT(report->type != REPORT_SIGN || report->sign.name.length);
    check_host(&report->sign.name);
    check_destination(&report->sign.to);
}

bool property_ipc_message(struct text input)
{
    union any_message message, other;
    if (input.length == 0 || input.length >= CHANNEL_MESSAGE_MAX)
        return false;
    enum ipc_decoder decoder = (enum ipc_decoder)((uint8_t)input.data[0] % DECODER_COUNT);
    struct text bytes = text_skip(input, 1);
    if (!decode(decoder, bytes, &message))
        return false;
    if (decoder == DECODER_REQUEST)
        check_request(&message.request);
    if (decoder == DECODER_REPORT)
        check_report(&message.report);

    CLEANUP(buffer_free) struct buffer first = BUFFER(2 * CHANNEL_MESSAGE_MAX);
    CLEANUP(buffer_free) struct buffer second = BUFFER(2 * CHANNEL_MESSAGE_MAX);
    encode(decoder, &message, &first);
    INVARIANT(decode(decoder, buffer_text(&first), &other));
    encode(decoder, &other, &second);
    INVARIANT(text_equal(buffer_text(&first), buffer_text(&second)));

    buffer_add_byte(&first, 0);
    INVARIANT(!decode(decoder, buffer_text(&first), &other));
    for (size_t cut = 0; cut < bytes.length; cut += 1 + bytes.length / 16)
        INVARIANT(!decode(decoder, text_head(bytes, cut), &other));
    INVARIANT(!decode(decoder, text_head(bytes, bytes.length - 1), &other));
    return true;
}

static struct proxy_request sample_request(enum request_type type, const struct destination *to)
{
    struct proxy_request request;
    memset(&request, 0, sizeof request);
    request.type = type;
    request.id = 1;
    if (type == REQUEST_DECISION)
        request.decision = (struct log_decision){
            .event = EVENT_REQUEST,
            .verdict = {DECISION_ALLOW, REASON_RULE, "a.test"},
            .to = *to,
            .address = address_from_u32(1),
            .request = {.method = TEXT("POST"), .path = TEXT("/mcp"), .api = API_MCP},
            .detail = "detail"};
    else if (type == REQUEST_CLOSE)
        request.close = (struct log_close){.flow = 1, .to = *to, .why = "done"};
    else if (type == REQUEST_LOOKUP)
        request.lookup = (struct lookup_request){.name = to->host, .type = 1};
    else if (type == REQUEST_DIAL)
        request.dial = (struct dial_request){.to = *to, .via = "connect", .sni = TEXT("a.test")};
    else if (type == REQUEST_DEMOTE)
        request.demote.host = to->host;
    return request;
}

void ipc_sample(size_t index, struct buffer *out)
{
    _Static_assert(COMMAND_TYPE_COUNT <= IPC_SAMPLES / DECODER_COUNT, "each type has a sample");
    enum ipc_decoder decoder = (enum ipc_decoder)(index % DECODER_COUNT);
    size_t type = index / DECODER_COUNT;
    struct destination to = {.port = PORT_HTTPS, .protocol = PROTOCOL_TLS};
    union any_message message;
    INVARIANT(host_parse(TEXT("a.test"), &to.host));
    memset(&message, 0, sizeof message);
    if (decoder == DECODER_REQUEST) {
        message.request = sample_request((enum request_type)(type % REQUEST_TYPE_COUNT), &to);
    } else if (decoder == DECODER_REPLY) {
        message.reply = (struct monitor_reply){
            .id = 1, .error = type % 2 ? "refused" : NULL, .address = address_from_u32(1)};
    } else if (decoder == DECODER_COMMAND) {
        message.command.type = (enum command_type)(type % COMMAND_TYPE_COUNT);
        if (message.command.type == COMMAND_POLICY)
            message.command.policy = (struct policy_command){1, {{.name = "KEY", .value = "x"}}};
    } else {
        message.report = (struct ipc_report){.type = (enum report_type)(type % REPORT_TYPE_COUNT),
                                             .hint = {.key = TEXT("key"), .text = TEXT("text")},
                                             .sign = {.to = to, .name = to.host}};
    }
    buffer_add_byte(out, decoder);
    encode(decoder, &message, out);
}

bool property_ipc_datagram(struct text input)
{
    struct test_channel test;
    if (input.length == 0 || input.length > CHANNEL_MESSAGE_MAX)
        return false;
    test_channel_open(&test);
    INVARIANT(send(test.peer, input.data, input.length, 0) == (ssize_t)input.length);
    bool accepted = channel_receive(test.channel, 0);
    struct text received = buffer_text(&test.received);
    INVARIANT(text_starts(input, received) && test.count <= CHANNEL_BATCH_MAX);
    INVARIANT(accepted == (received.length == input.length) && accepted != test.has_fault);
    INVARIANT(accepted == channel_is_open(test.channel));
    channel_free(test.channel);
    fd_close(&test.peer);
    buffer_free(&test.received);
    return accepted;
}

bool property_ledger_names(struct text input)
{
    static const char counters[LEDGER_NAMES_OFFSET];
    struct error error;
    struct subnet subnet;
    CLEANUP(buffer_free) struct buffer ledger = BUFFER(1 << 20);
    buffer_add(&ledger, (struct text){counters, sizeof counters});
    buffer_add(&ledger, input);
    CLEANUP(fd_close) int fd = blob_make(buffer_text(&ledger), &error);
    INVARIANT(fd >= 0 && subnet_parse(TEXT(ADDRESS_PLAN_DEFAULT), &subnet));
    CLEANUP(fake_ips_free) struct fake_ips table;
    if (!fake_ips_load(&table, fd, &subnet.stand_ins, &error))
        return false;
    struct address address = address_from_u32(address_to_u32(&subnet.stand_ins.first) + 1), given;
    struct host name, found;
    while (text_has(input, '\n')) {
        INVARIANT(host_parse(text_split(&input, '\n'), &name));
        INVARIANT(fake_ips_find(&table, &address, &found));
        INVARIANT(text_equal(host_text(&found), host_text(&name)));
        INVARIANT(fake_ips_assign(&table, fd, &name, &given) && address_equal(&given, &address));
        address = address_from_u32(address_to_u32(&address) + 1);
    }
    INVARIANT(!fake_ips_find(&table, &address, &found));
    return true;
}
