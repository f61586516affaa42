#include "rules/addr_class.h"
#include "rules/psl.h"
#include "rules/rule.h"
#include "tests/unit/rules_fixture.h"

static void hosts_have_one_spelling(UNUSED void **state)
{
    static const char *const read[][2] = {
        {"Example.COM.", "example.com"},    {"_x.a-b.c", "_x.a-b.c"},   {"1.2.3.4", "1.2.3.4"},
        {"[2001:DB8:0::1]", "2001:db8::1"}, {"1.2.3.4.x", "1.2.3.4.x"}, {"0xg", "0xg"},
    };
    static const char *const refused[] = {
        "",           ".",
        "a..b",       ".a",
        "a..",        "a b",
        "a%2eb",      "b\xc3\xbc.de",
        "*.a",        "1.2.3",
        "1.2.3.4.",   "01.2.3.4",
        "0x7f.1",     "2130706433",
        "0x7F000001", "a.1",
        "a.0x",       "1.2.3.256",
        "::1",        "[1.2.3.4]",
        "[::1",       "[fe80::1%eth0]",
        "[]",         "[",
    };
    struct host host;
    for (size_t i = 0; i < ARRAY_LENGTH(read); i++) {
        assert_true(host_parse(text_of(read[i][0]), &host));
        assert_string_equal(host.text, read[i][1]);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++) {
        if (host_parse(text_of(refused[i]), &host))
            fail_msg("%s was read as %s", refused[i], host.text);
    }
    assert_false(host_parse(TEXT("a.com\0.b.com"), &host));
    for (size_t over = 0; over < 2; over++) {
        OWNED_BUFFER label = repeated("", "a", 63 + over, ".com");
        OWNED_BUFFER name = repeated("", "a.", 126, over ? "bb" : "b");
        assert_int_equal(host_parse(buffer_text(&label), &host), !over);
        assert_int_equal(host_parse(buffer_text(&name), &host), !over);
    }
}

static void ports_have_one_spelling(UNUSED void **state)
{
    static const char *const refused[] = {"a:",    "a:0",    "a:080", "a:65536", "a:+1",
                                          "a:1:2", "[::1]x", ":80",   "u@a:80"};
    struct host host, other;
    uint16_t port;
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
        assert_false(host_parse_authority(text_of(refused[i]), 80, &host, &port));
    assert_false(host_parse_authority(TEXT("a"), 0, &host, &port));
    assert_true(host_parse_authority(TEXT("[::1]:65535"), 0, &host, &port) && port == 65535);
    assert_true(host_parse_authority(TEXT("[0::1]"), 80, &other, &port) && port == 80);
    assert_true(host_equal(&host, &other));
}

static void urls_are_read_as_a_browser_does_or_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"https://good.com@evil.com/", "evil.com"},
        {"https://a@b@evil.com", "evil.com"},
        {"https://evil.com#@good.com", "evil.com"},
        {"https://evil.com?@good.com", "evil.com"},
        {"https://fa\xc3\x9f.de", "xn--fa-hia.de"},
        {"https://a\xe3\x80\x82z", "a.z"},
        {"https://evil.com\\@good.com", NULL},
        {"http://0x7f.1/", NULL},
        {"http://\xef\xbc\x91.2.3.4/", NULL},
        {"http://a\xef\xbc\x8fz/", NULL},
        {"http://%61.com/", NULL},
        {"http:///a.com", NULL},
        {"http://a.com:0080", NULL},
        {"ftp://a.com", NULL},
        {"tcp://a.com", NULL},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct url url;
        struct error error;
        bool parsed = url_parse(text_of(cases[i][0]), &url, &error);
        assert_string_equal(parsed ? url.to.host.text : "refused",
                            cases[i][1] ? cases[i][1] : "refused");
    }
}

static void rules_have_one_spelling(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {" \tEXAMPLE.com.\xc2\xa0", "example.com"},
        {"head, get,GET  HTTPS://A.com:443/X%2f/**", "GET,HEAD https://a.com/X%2F/**"},
        {"https://a.com/", "https://a.com"},
        {"GET a.com/", "GET a.com/"},
        {"https://a.com/b#top", "https://a.com/b"},
        {"http://a.com:443", "http://a.com:443"},
        {"tcp://a.com:443/", "tcp://a.com:443"},
        {"*.B\xc3\x9c"
         "CHER.de",
         "*.xn--bcher-kva.de"},
        {".a.com:22", ".a.com:22"},
        {"a.com/caf\xc3\xa9", "a.com/caf%C3%A9"},
        {"POST *", "POST *"},
        {"TCP://a.com:1-65535", "tcp://a.com:*"},
        {"https://a.com:443-443", "https://a.com"},
        {"GET https://a.com:443-444/x", "GET https://a.com:443-444/x"},
        {"10.0.0.0/8:5000-5100", "10.0.0.0/8:5000-5100"},
        {"*.S3.*.Cloud.test.", "*.s3.*.cloud.test"},
        {"Logs*.\xc3\xbc.test:*", "logs*.xn--tda.test:*"},
        {"10.1.0.0/16:5432", "10.1.0.0/16:5432"},
        {"10.1.2.3/32", "10.1.2.3"},
        {"2001:DB8::/32", "[2001:db8::]/32"},
        {"[::ffff:10.0.0.1]:22", "10.0.0.1:22"},
        {"http://10.1.2.3:80/16", "http://10.1.2.3:80/16"},
        {"10.1.2.3/32/16", "10.1.2.3/32/16"},
        {"10.1.2.3/16x", "10.1.2.3/16x"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        CLEANUP(pointer_free) struct rule *rule = rule_parse(text_of(cases[i][0]), &error);
        assert_string_equal(rule ? rule->text : error.message, cases[i][1]);
    }
}

static void bad_rules_name_their_cause(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"", "host is missing"},
        {"a.com b.com", "one rule at a time"},
        {"GET", "method with no host"},
        {"-a.com", "put a space after it"},
        {"**.a.com", "only for paths"},
        {"10.1.*.*", "takes no wildcard"},
        {"\xc3\xbc*.a.com", "xn-- form"},
        {"a*..com", "host is not valid"},
        {"a.com:9-8", "rising range"},
        {"a.com:0-8", "rising range"},
        {"a.com:8-", "rising range"},
        {"a.com:80*", "rising range"},
        {"a.com:80-81/x", "https://"},
        {"*.1.2.3.4", "takes no wildcard"},
        {"0x7f.1", "dotted quad"},
        {"a.com:0", "1 to 65535"},
        {"tcp://a.com", "needs a port"},
        {"ftp://a.com", "scheme is unknown"},
        {"a.com:8443/x", "https://"},
        {"GET tcp://a.com:443", "needs HTTP"},
        {"10.1.2.3/16", "10.1.0.0/16"},
        {"10.0.0.0/33", "too large"},
        {"[2001:db8::/32]", "bracket"},
        {"a.com/x?y=1", "query"},
        {"a.com/../x", "dot segment"},
        {"a.com/**.whl", "whole segment"},
        {"a.com/100%", "%25"},
        {"\xe2\x80\x9c"
         "a.com\xe2\x80\x9d",
         "curly quotes"},
        {"https://me:hunter2@a.com", "password"},
        {"a.com/?token=hunter2", "query"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        if (rule_parse(text_of(cases[i][0]), &error))
            fail_msg("%s was taken", cases[i][0]);
        expect_message(error.message, cases[i][1]);
        assert_null(strstr(error.message, "hunter2"));
    }
}

static void a_rule_has_limits(UNUSED void **state)
{
    for (size_t over = 0; over < 2; over++) {
        OWNED_BUFFER plain = repeated("a.com/", "x", RULE_LENGTH_MAX - 6 + over, "");
        OWNED_BUFFER escaped = repeated("a.com/xxxx", "\xc3\xa9", 681, over ? "x" : "");
        OWNED_BUFFER methods = repeated("GET", ",PUT", 31 + over, " a.com");
        const struct buffer *typed[] = {&plain, &escaped, &methods};
        for (size_t i = 0; i < ARRAY_LENGTH(typed); i++) {
            struct error error;
            CLEANUP(pointer_free) struct rule *rule = rule_parse(buffer_text(typed[i]), &error);
            assert_int_equal(rule == NULL, over);
        }
    }
}

static void addresses_fall_into_classes(UNUSED void **state)
{
    static const char *const members[] = {
        [ADDRESS_METADATA] =
            "169.254.169.254 169.254.0.0 168.63.129.16 100.100.100.200 192.0.0.192 "
            "fd00:ec2::254 fd20:ce::254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe "
            "2002:a9fe:a9fe:: 64:ff9b:1::a9fe:a9fe fd00:c1::a9fe:a9fe fd00:a9fe:a9fe::1 "
            "fd00:42::42 fe80::a9fe:a9fe fd00:100::100:200 100.96.0.96",
        [ADDRESS_INTERNAL] =
            "0.0.0.0 10.255.255.255 100.64.0.0 127.0.0.1 172.31.255.255 192.0.2.1 "
            "192.168.0.1 198.19.255.255 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 "
            "fc00::1 fe80::1 ff02::1 2001::1 2001:db8::1 2002:7f00:1:: 100::1 "
            "64:ff9b::10.0.0.1 64:ff9b:1::8.8.8.8 fd20:ce::253 fd00:42::43 "
            "2001:1::1 2001:2::1 2001:4:111::1 2001:4:113:: 2001:1f::1 2001:40::",
        [ADDRESS_PUBLIC] =
            ("9.255.255.255 11.0.0.0 100.128.0.0 172.32.0.0 168.63.129.17 198.20.0.0 "
             "192.175.48.1 2620:4f:8000::1 ::ffff:192.175.48.1 64:ff9b::c0af:3001 "
             "2001:3::1 2001:4:112::1 2001:20:: 2001:3f::1"),
    };
    for (enum address_class class = 0; class < ARRAY_LENGTH(members); class ++) {
        for (struct text rest = text_of(members[class]); rest.length > 0;) {
            struct address address;
            assert_true(address_parse(text_split(&rest, ' '), &address));
            if (address_classify(&address) != class)
                fail_msg("%s is not of class %d", address_format(&address).text, class);
        }
    }
}

static void a_range_is_internal_only_if_all_of_it_is(UNUSED void **state)
{
    struct address_range range;
    assert_true(range_parse(TEXT("2001::/31"), &range));
    assert_int_equal(range_classify(&range), ADDRESS_INTERNAL);
    assert_true(range_parse(TEXT("2001:4::/32"), &range));
    assert_int_equal(range_classify(&range), ADDRESS_PUBLIC);
}

static void shared_hosting_is_known(UNUSED void **state)
{
    static const char *const shared[] = {"com",
                                         "co.uk",
                                         "github.io",
                                         "amazonaws.com",
                                         "windows.net",
                                         "s3.eu-west-1.amazonaws.com",
                                         "eu-west-1.amazonaws.com",
                                         "r2.cloudflarestorage.com"};
    static const char *const owned[] = {"example.com", "acme.github.io", "hf.co",
                                        "b.s3.amazonaws.com"};
    for (size_t i = 0; i < ARRAY_LENGTH(shared); i++)
        assert_true(suffix_is_shared(shared[i]));
    for (size_t i = 0; i < ARRAY_LENGTH(owned); i++)
        assert_false(suffix_is_shared(owned[i]) || host_is_shared(owned[i]));
    assert_true(host_is_shared("storage.googleapis.com"));
}

static void the_words_of_the_log_read_back(UNUSED void **state)
{
    enum reason reason;
    enum decision decision;
    enum protocol protocol;
    for (enum reason each = 0; each < REASON_COUNT; each++)
        assert_true(reason_parse(text_of(reason_name(each)), &reason) && reason == each);
    assert_true(decision_parse(TEXT("audit"), &decision) && decision == DECISION_AUDIT);
    assert_true(protocol_parse(text_of(protocol_name(PROTOCOL_TLS)), &protocol) &&
                protocol == PROTOCOL_TLS);
    assert_false(reason_parse(TEXT("x"), &reason) || decision_parse(TEXT("x"), &decision) ||
                 protocol_parse(TEXT("x"), &protocol));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_have_one_spelling),
        cmocka_unit_test(ports_have_one_spelling),
        cmocka_unit_test(urls_are_read_as_a_browser_does_or_refused),
        cmocka_unit_test(rules_have_one_spelling),
        cmocka_unit_test(bad_rules_name_their_cause),
        cmocka_unit_test(a_rule_has_limits),
        cmocka_unit_test(addresses_fall_into_classes),
        cmocka_unit_test(a_range_is_internal_only_if_all_of_it_is),
        cmocka_unit_test(shared_hosting_is_known),
        cmocka_unit_test(the_words_of_the_log_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
