#include "netns-setup/gateway/netlink.h"
#include "netns-setup/gateway/nflog_reader.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/in.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ZEROS8 "\0\0\0\0\0\0\0\0"
#define IPV4(first, fragment, protocol) \
    first "\0\0\0\0\0" fragment "\x40" protocol "\0\0\xc6\x12\0\x02\xc0\xaf\x30\x09"
#define IPV6(next) "\x60\0\0\0\0\0" next "\x40" ZEROS8 ZEROS8 "\xfd\x77" ZEROS8 "\0\0\0\0\0\x09"
#define PORTS "\xff\xff\x01\xbb"

static struct text message_with(struct netlink_request *space, const char *prefix,
                                struct text packet)
{
    struct nfgenmsg header = {0};
    struct nlmsghdr *message =
        netlink_begin(space, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET, 0, &header, sizeof header);
    mnl_attr_put_strz(message, NFULA_PREFIX, prefix);
    mnl_attr_put_u32(message, NFULA_SEQ, htonl(7));
    mnl_attr_put(message, NFULA_PAYLOAD, packet.length, packet.data);
    return (struct text){space->bytes, message->nlmsg_len};
}

static void packets_are_described_as_far_as_they_go(UNUSED void **state)
{
    const struct {
        struct text packet;
        const char *protocol, *to;
    } cases[] = {
        {TEXT(IPV4("\x45", "\x40\0", "\x06") PORTS), "tcp", "192.175.48.9:443"},
        {TEXT(IPV4("\x46", "\0\0", "\x11") "\1\1\1\0" PORTS), "udp", "192.175.48.9:443"},
        {TEXT(IPV4("\x4f", "\0\0", "\x11") PORTS), "udp", "192.175.48.9:0"},
        {TEXT(IPV4("\x45", "\0\x01", "\x11") PORTS), "udp", "192.175.48.9:0"},
        {TEXT(IPV4("\x45", "\0\0", "\x06") "\xff\xff\x01"), "tcp", "192.175.48.9:0"},
        {TEXT(IPV4("\x45", "\0\0", "\x01") PORTS), "icmp", "192.175.48.9:0"},
        {TEXT(IPV4("\x45", "\0\0", "\x3a") PORTS), "58", "192.175.48.9:0"},
        {TEXT(IPV6("\x06") PORTS), "tcp", "[fd77::9]:443"},
        {TEXT(IPV6("\x3a") PORTS), "icmp", "[fd77::9]:0"},
        {TEXT(IPV6("\0") "\x3c\0\0\0\0\0\0\0\x11\1\0\0\0\0\0\0" ZEROS8 PORTS), "udp",
         "[fd77::9]:443"},
        {TEXT(IPV6("\x2c") "\x11\0\0\x01\0\0\0\0" PORTS), "udp", "[fd77::9]:443"},
        {TEXT(IPV6("\x2c") "\x11\0\0\x08\0\0\0\0" PORTS), "udp", "[fd77::9]:0"},
        {TEXT(IPV6("\x2b") "\x06\xff\0\0\0\0\0\0" PORTS), "tcp", "[fd77::9]:0"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct netlink_request space;
        struct nflog_entry entry;
        assert_true(nflog_parse(message_with(&space, "other", cases[i].packet), &entry));
        assert_string_equal(refusal_protocol_name(&entry.refusal).text, cases[i].protocol);
        assert_string_equal(endpoint_format(&entry.refusal.to).text, cases[i].to);
        assert_int_equal(entry.sequence, 7);
    }
}

static void the_prefix_names_the_set(UNUSED void **state)
{
    for (enum refusal_set set = REFUSAL_OTHER; set <= REFUSAL_INTERNAL; set++) {
        struct netlink_request space;
        struct nflog_entry entry;
        struct text message = message_with(&space, refusal_set_name(set), TEXT(IPV6("\x06")));
        assert_true(nflog_parse(message, &entry));
        assert_int_equal(entry.refusal.set, set);
    }
}

static void what_has_no_whole_header_is_not_described(UNUSED void **state)
{
    const struct text headers[] = {TEXT(IPV4("\x45", "\0\0", "\x06")), TEXT(IPV6("\x06"))};
    struct netlink_request space;
    struct nflog_entry entry;
    for (size_t i = 0; i < ARRAY_LENGTH(headers); i++) {
        for (size_t cut = 0; cut < headers[i].length; cut++)
            assert_false(nflog_parse(message_with(&space, "", text_head(headers[i], cut)), &entry));
        struct text whole = message_with(&space, "", headers[i]);
        for (size_t cut = 0; cut < whole.length; cut++)
            assert_false(nflog_parse(text_head(whole, cut), &entry));
    }
    assert_false(nflog_parse(message_with(&space, "", TEXT(IPV4("\x44", "\0\0", "\x06"))), &entry));
    assert_false(nflog_parse(message_with(&space, "", TEXT(IPV4("\x55", "\0\0", "\x06"))), &entry));
}

static void only_equal_refusals_are_folded(UNUSED void **state)
{
    const struct refused_packet refusals[] = {
        {{address_from_u32(1), 80}, IPPROTO_TCP, REFUSAL_OTHER, .count = 1},
        {{address_from_u32(2), 80}, IPPROTO_TCP, REFUSAL_OTHER, .count = 1},
        {{address_from_u32(1), 81}, IPPROTO_TCP, REFUSAL_OTHER, .count = 1},
        {{address_from_u32(1), 80}, IPPROTO_UDP, REFUSAL_OTHER, .count = 1},
        {{address_from_u32(1), 80}, IPPROTO_TCP, REFUSAL_INTERNAL, .count = 1},
    };
    struct refusal_batch batch = {0};
    for (size_t i = 0; i < 3 * ARRAY_LENGTH(refusals); i++)
        refusal_batch_add(&batch, &refusals[i % ARRAY_LENGTH(refusals)]);
    assert_int_equal(batch.count, ARRAY_LENGTH(refusals));
    for (size_t i = 0; i < batch.count; i++)
        assert_int_equal(batch.items[i].count, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packets_are_described_as_far_as_they_go),
        cmocka_unit_test(the_prefix_names_the_set),
        cmocka_unit_test(what_has_no_whole_header_is_not_described),
        cmocka_unit_test(only_equal_refusals_are_folded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
