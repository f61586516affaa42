#include "tests/unit/expect.h"
#include "tests/unit/properties.h"
#include "wire/dns_codec.h"
#include "wire/hosts_file.h"

#define HEADER(additionals) "\x12\x34\1\0\0\1\0\0\0\0\0" additionals
#define TYPE_A "\0\1\0\1"
#define QUESTION "\3Www\2io\0" TYPE_A
#define OPT(code, version) "\0\0\x29\4\xd0" code version "\0\0\0\0"

static struct dns_query parse(struct text packet)
{
    struct dns_query query;
    property_dns(packet);
    assert_true(dns_query_parse(packet, &query));
    return query;
}

static void expect_name(struct text packet, const char *name)
{
    struct dns_query query = parse(packet);
    assert_int_equal(query.fault, DNS_NOERROR);
    expect_text(dns_query_name(&query, &(struct dns_name){0}), name);
}

static void no_label_can_pass_for_another_name(void **state UNUSED)
{
    expect_name(TEXT(HEADER("\0") QUESTION), "Www.io");
    expect_name(TEXT(HEADER("\0") "\6www.io\0" TYPE_A), "www\\046io");
    expect_name(TEXT(HEADER("\0") "\4w\0\\\xff\3io.\0" TYPE_A), "w\\000\\092\\255.io\\046");
    expect_name(TEXT(HEADER("\0") "\0" TYPE_A), ".");
}

static void an_address_is_answered(void **state UNUSED)
{
    struct dns_query query = parse(TEXT(HEADER("\1") QUESTION OPT("\0", "\0")));
    CLEANUP(buffer_free) struct buffer out = BUFFER(DNS_ANSWER_MAX);
    struct address address = address_from_u32(0xc6130001);
    dns_write_address(&out, &query, &address, 300);
    assert_true(text_equal(buffer_text(&out),
                           TEXT("\x12\x34\x81\x80\0\1\0\1\0\0\0\1" QUESTION "\xc0\x0c" TYPE_A
                                "\0\0\1\x2c\0\4\xc6\x13\0\1" OPT("\0", "\0"))));
}

/* The code is the query's own fault if it has one. */
static void expect_empty_answer(struct text packet, enum dns_code code, struct text answer)
{
    struct dns_query query = parse(packet);
    CLEANUP(buffer_free) struct buffer out = BUFFER(DNS_ANSWER_MAX);
    dns_write_empty(&out, &query, query.fault ? query.fault : code);
    assert_true(text_equal(buffer_text(&out), answer));
}

static void refusals_carry_their_code(void **state UNUSED)
{
    expect_empty_answer(TEXT(HEADER("\0") QUESTION), DNS_NXDOMAIN,
                        TEXT("\x12\x34\x81\x83\0\1\0\0\0\0\0\0" QUESTION));
    expect_empty_answer(TEXT(HEADER("\1") QUESTION OPT("\0", "\1")), DNS_NOERROR,
                        TEXT("\x12\x34\x81\x80\0\1\0\0\0\0\0\1" QUESTION OPT("\1", "\0")));
    expect_empty_answer(TEXT("\x12\x34\x28\0\0\1\0\0\0\0\0\0" QUESTION), DNS_NOERROR,
                        TEXT("\x12\x34\xa8\x84\0\0\0\0\0\0\0\0"));
}

static void malformed_queries_are_format_errors(void **state UNUSED)
{
    const struct text packets[] = {
        TEXT(HEADER("\0")),
        TEXT(HEADER("\0") "\3www"),
        TEXT(HEADER("\0") "\3www\0\0\1"),
        TEXT(HEADER("\0") "\xc0\x0c" TYPE_A),
        TEXT("\x12\x34\1\0\0\2\0\0\0\0\0\0" QUESTION QUESTION),
        TEXT(HEADER("\1") QUESTION),
        TEXT(HEADER("\1") QUESTION "\1x" OPT("\0", "\0")),
        TEXT(HEADER("\2") QUESTION OPT("\0", "\0") OPT("\0", "\0")),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(packets); i++)
        assert_int_equal(parse(packets[i]).fault, DNS_FORMERR);
    struct dns_query query;
    assert_false(dns_query_parse(TEXT("\x12\x34\1\0"), &query));
    assert_false(dns_query_parse(TEXT("\x12\x34\x81\0\0\1\0\0\0\0\0\0" QUESTION), &query));
}

/* Three labels of 63 bytes and one of `last`, in a packet padded to `size`. */
static enum dns_code fault_of_long(uint8_t last, size_t size)
{
    CLEANUP(buffer_free) struct buffer packet = BUFFER(2 * DNS_QUERY_MAX);
    buffer_add(&packet, TEXT(HEADER("\0")));
    for (int i = 0; i < 4; i++) {
        buffer_add_byte(&packet, i < 3 ? 63 : last);
        for (int left = i < 3 ? 63 : last; left; left--)
            buffer_add_byte(&packet, 0xff);
    }
    buffer_add(&packet, TEXT("\0" TYPE_A));
    while (buffer_length(&packet) < size)
        buffer_add_byte(&packet, 0);
    return parse(buffer_text(&packet)).fault;
}

static void limits_hold_exactly(void **state UNUSED)
{
    assert_int_equal(fault_of_long(61, DNS_QUERY_MAX), DNS_NOERROR);
    assert_int_equal(fault_of_long(62, 0), DNS_FORMERR);
    assert_int_equal(fault_of_long(61, DNS_QUERY_MAX + 1), DNS_FORMERR);
}

static void expect_addresses(const struct hosts *hosts, const char *name, const char *expected)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(4096);
    const struct address *addresses;
    for (size_t i = 0, count = hosts_find(hosts, text_of(name), &addresses); i < count; i++)
        buffer_format(&out, "%s ", address_format(&addresses[i]).text);
    assert_string_equal(buffer_string(&out), expected);
}

static void a_hosts_file_is_read_as_people_write_it(void **state UNUSED)
{
    struct hosts *hosts =
        hosts_parse(TEXT("# 10.0.0.9 db\n\n 10.0.0.1\tDB.Corp.  bad/name db#old\r\n"
                         "nonsense db\nfe80::1%eth0 db\n10.0.0.1 db\r\n::1 db"));
    expect_addresses(hosts, "db", "10.0.0.1 ::1 ");
    expect_addresses(hosts, "db.corp", "10.0.0.1 ");
    expect_addresses(hosts, "old", "");
    expect_addresses(NULL, "db", "");
    hosts_free(hosts);
}

static void a_name_keeps_its_first_addresses(void **state UNUSED)
{
    CLEANUP(buffer_free) struct buffer content = BUFFER(4096);
    for (int i = 1; i <= HOSTS_ADDRESSES_MAX + 1; i++)
        buffer_format(&content, "0.0.0.%d many\n", i);
    struct hosts *hosts = hosts_parse(buffer_text(&content));
    const struct address *addresses;
    assert_int_equal(hosts_find(hosts, TEXT("many"), &addresses), HOSTS_ADDRESSES_MAX);
    assert_int_equal(address_to_u32(&addresses[HOSTS_ADDRESSES_MAX - 1]), HOSTS_ADDRESSES_MAX);
    hosts_free(hosts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_label_can_pass_for_another_name),
        cmocka_unit_test(an_address_is_answered),
        cmocka_unit_test(refusals_carry_their_code),
        cmocka_unit_test(malformed_queries_are_format_errors),
        cmocka_unit_test(limits_hold_exactly),
        cmocka_unit_test(a_hosts_file_is_read_as_people_write_it),
        cmocka_unit_test(a_name_keeps_its_first_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
