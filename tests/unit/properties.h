/*
 * What must hold of each wire parser for any input at all; a breach ends the process. The fuzz
 * targets and the seeded tests both call these. Each returns whether the input was accepted.
 */
#pragma once

#include "base/text.h"

/* Cutting the input anywhere changes nothing, and what is forwarded parses to what was judged. */
bool property_http1_request(struct text input);
bool property_http1_response(struct text input);
bool property_http1_chunks(struct text input);
/* The input is a byte of flags, then fields as "name=value\n", with %XX for any byte. */
bool property_http2_to_http1(struct text input);

bool property_hello(struct text input);
bool property_dns(struct text input);
bool property_hosts(struct text input);
bool property_socks5(struct text input);
/*
 * As a reply, cutting it anywhere changes nothing. As "METHOD TARGET", it gives a request line for
 * the given host or none.
 */
bool property_parent_proxy(struct text input);
/* A value that is found lies inside the input, and is whole. */
bool property_netlink_attr(struct text input);
/* The search for the form of a placeholder agrees with a regular expression. */
bool property_placeholder(struct text input);
/* The first line is a value, which is masked in the rest however that is cut. True if it occurs. */
bool property_scrub(struct text input);

/* Cutting a push anywhere changes nothing, and only valid refs come out. */
bool property_git_push(struct text input);
/* It takes what jansson takes from the whole text, and reads the same but for long strings. */
bool property_strict_json(struct text input);
/* Only valid names come out, and the refusal is valid JSON. */
bool property_mcp(struct text input);
bool property_inference(struct text input);
/* A stream that decodes does not with a byte less or more, and is no body without its encoding. */
bool property_content_coding(struct text input);

/* Canonicalising twice changes nothing, and the rule advised for a path allows that path. */
bool property_rule(struct text input);
/* A policy's canonical text parses, to a policy with the same text. */
bool property_policy(struct text input);

/* Where to cut next. Short inputs are cut at every byte, and long ones now and then. */
size_t property_next_cut(size_t cut, size_t length);

/* Defines libFuzzer's entry point. */
#define PROPERTY_FUZZ_TARGET(property) \
    int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size); \
    int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) \
    { \
        property((struct text){(const char *)data, size}); \
        return 0; \
    }
