/* The messages between Postern's processes, and the channel that carries them. */
#include "base/task.h"
#include "ipc/codec.h"
#include "ipc/proxy_request.h"
#include "tests/unit/expect.h"
#include "tests/unit/properties_ipc.h"

#include <unistd.h>

static void each_message_decodes_and_no_changed_byte_breaks_a_decoder(void **state UNUSED)
{
    static const uint8_t values[] = {0, 1, 4, 6, 'A', 0xff};
    size_t refused = 0;
    for (size_t index = 0; index < IPC_SAMPLES; index++) {
        CLEANUP(buffer_free) struct buffer input = BUFFER(CHANNEL_MESSAGE_MAX);
        ipc_sample(index, &input);
        assert_true(property_ipc_message(buffer_text(&input)));
        /* Beyond this there are only tables of numbers, which are not checked. */
        for (size_t at = 1; at < size_min(buffer_length(&input), 200); at++) {
            char original = input.data[at];
            for (size_t i = 0; i < ARRAY_LENGTH(values); i++) {
                input.data[at] = (char)values[i];
                refused += !property_ipc_message(buffer_text(&input));
            }
            input.data[at] = original;
        }
    }
    assert_true(refused > IPC_SAMPLES);
}

static bool decode_name(const char *name, struct host *host)
{
    CLEANUP(buffer_free) struct buffer bytes = BUFFER(1024);
    struct codec encoder = {.out = &bytes};
    struct text text = text_of(name);
    codec_address(&encoder, &(struct address){0});
    codec_text(&encoder, &text, SIZE_MAX);
    struct codec decoder = {.in = cursor_over(buffer_text(&bytes))};
    *host = (struct host){0};
    codec_host(&decoder, host);
    return codec_is_complete(&decoder);
}

static void a_host_is_decoded_to_canonical_form_or_refused(void **state UNUSED)
{
    struct host host;
    assert_true(decode_name("A.Test.", &host));
    assert_string_equal(host.text, "a.test");
    assert_false(decode_name("a.test\r\nx: y", &host));
    assert_false(decode_name("10.77.0.130", &host)); /* an address that poses as a name */
}

static void a_long_text_is_cut_by_its_sender_and_refused_by_its_receiver(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer bytes = BUFFER(1024);
    const char *string = "abcdef";
    codec_string(&(struct codec){.out = &bytes}, &string, 4);
    for (size_t most = 3; most <= 4; most++) {
        struct codec decoder = {.in = cursor_over(buffer_text(&bytes))};
        string = NULL;
        codec_string(&decoder, &string, most);
        assert_int_equal(codec_is_complete(&decoder), most == 4);
        expect_text(text_of(string), most == 4 ? "abcd" : "");
    }
}

static void a_datagram_holds_at_most_a_batch(void **state UNUSED)
{
    static const char empty_messages[4 * (CHANNEL_BATCH_MAX + 1)];
    assert_true(property_ipc_datagram((struct text){empty_messages, 4 * CHANNEL_BATCH_MAX}));
    assert_false(property_ipc_datagram((struct text){empty_messages, sizeof empty_messages}));
}

struct receiver {
    struct channel *channel;
    uint32_t count;
    size_t fds;
    const char *fault;
    bool closed;
};

static bool on_message(void *owner, struct channel_message *message)
{
    struct receiver *receiver = owner;
    struct monitor_reply reply;
    assert_true(monitor_reply_decode(message->bytes, &reply));
    assert_int_equal(reply.id, receiver->count++);
    assert_int_equal(message->fd_count, reply.id % 100 == 99);
    receiver->fds += message->fd_count;
    return true;
}

static void on_closed(void *owner, const char *fault)
{
    ((struct receiver *)owner)->closed = true;
    ((struct receiver *)owner)->fault = fault;
}

/* Sends up to `count` messages before any is read, each hundredth with a descriptor. */
static uint32_t transfer(uint32_t count, size_t queue_max, bool accepts_fds,
                         struct receiver *receiver)
{
    struct channel_options options = {on_message, on_closed, queue_max, accepts_fds};
    struct ev_loop *loop = event_loop_new();
    int fds[2];
    assert_true(channel_pair(fds, &(struct error){0}));
    struct channel *sender = channel_new(loop, fds[0], &options, NULL);
    *receiver = (struct receiver){.channel = channel_new(loop, fds[1], &options, receiver)};
    uint32_t sent = 0;
    while (sent < count && monitor_reply_send(sender, &(struct monitor_reply){.id = sent},
                                              sent % 100 == 99 ? STDERR_FILENO : -1))
        sent++;
    channel_flush(sender);
    while (channel_backlog(sender) && !receiver->closed)
        ev_run(loop, EVRUN_ONCE);
    channel_free(sender);
    while (!receiver->closed)
        ev_run(loop, EVRUN_ONCE);
    channel_free(receiver->channel);
    ev_loop_destroy(loop);
    return sent;
}

static void a_slow_peer_gets_every_message_and_descriptor_in_order(void **state UNUSED)
{
    struct receiver receiver;
    assert_int_equal(transfer(30000, SIZE_MAX, true, &receiver), 30000);
    assert_true(receiver.count == 30000 && receiver.fds == 300 && !receiver.fault);
}

static void a_full_queue_refuses_a_message_and_loses_no_other(void **state UNUSED)
{
    struct receiver receiver;
    uint32_t sent = transfer(UINT32_MAX, 4096, true, &receiver);
    assert_true(sent > 0 && receiver.count == sent && !receiver.fault);
}

static void a_descriptor_closes_a_channel_that_takes_none(void **state UNUSED)
{
    struct receiver receiver;
    transfer(100, SIZE_MAX, false, &receiver);
    assert_non_null(receiver.fault);
    assert_int_equal(receiver.fds, 0);
}

static void a_ledger_with_a_repeated_or_invalid_name_is_refused(void **state UNUSED)
{
    assert_true(property_ledger_names(TEXT("a.test\nb.test\nunfinish")));
    assert_false(property_ledger_names(TEXT("a.test\nA.test\n")));
    assert_false(property_ledger_names(TEXT("a.test\n\nb.test\n")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_message_decodes_and_no_changed_byte_breaks_a_decoder),
        cmocka_unit_test(a_host_is_decoded_to_canonical_form_or_refused),
        cmocka_unit_test(a_long_text_is_cut_by_its_sender_and_refused_by_its_receiver),
        cmocka_unit_test(a_datagram_holds_at_most_a_batch),
        cmocka_unit_test(a_slow_peer_gets_every_message_and_descriptor_in_order),
        cmocka_unit_test(a_full_queue_refuses_a_message_and_loses_no_other),
        cmocka_unit_test(a_descriptor_closes_a_channel_that_takes_none),
        cmocka_unit_test(a_ledger_with_a_repeated_or_invalid_name_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
