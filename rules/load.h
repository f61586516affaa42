/* Making a policy from files, flags, presets and rule text. */
#pragma once

#include "rules/policy.h"

#include <jansson.h>

/* A daemon's client may lack a variable that an earlier client had, and so drop a secret. */
#define OPTIONAL_SECRETS_REFUSAL \
    "an agent's profile or an optional secret cannot be sent to a daemon; send what 'postern " \
    "check --print' makes of it"

struct policy_builder;

/* NULL for want of memory. After any failure below, the builder can only be freed. */
MUST_USE struct policy_builder *builder_new(void);
/* For CLEANUP(builder_free). Sets *builder to NULL. */
void builder_free(struct policy_builder **builder);

MUST_USE bool builder_allow(struct policy_builder *builder, struct text rule, struct error *error);
MUST_USE bool builder_deny(struct policy_builder *builder, struct text rule, struct error *error);
/* A PUSH or MCP rule with no condition stands for every ref, or every tool and method. */
MUST_USE bool builder_ask(struct policy_builder *builder, struct text rule, struct error *error);
/* NAME[:NARROWING][@URL] */
MUST_USE bool builder_preset(struct policy_builder *builder, struct text preset,
                             struct error *error);
/* NAME=CIDR */
MUST_USE bool builder_internal(struct policy_builder *builder, struct text assignment,
                               struct error *error);
/* VAR=RULE. The value comes from the variable VAR, unless a file added earlier defines it. */
MUST_USE bool builder_secret(struct policy_builder *builder, struct text assignment,
                             struct error *error);
void builder_set_mode(struct policy_builder *builder, enum policy_mode mode);
/* Keeps each optional secret and each login rule, whatever the environment. For comparing texts. */
void builder_keep_optional(struct policy_builder *builder);
void builder_set_inspect(struct policy_builder *builder, bool inspect);
/*
 * The content of a policy file, or of a list with one allow rule a line, in UTF-8 or UTF-16.
 * `path` is for messages and for anchoring a secret's relative `file:`; nothing is opened.
 */
MUST_USE bool builder_yaml(struct policy_builder *builder, struct text content, const char *path,
                           struct error *error);
MUST_USE bool builder_list(struct policy_builder *builder, struct text content, const char *path,
                           struct error *error);
/* Frees the builder, also when it fails, and sets *builder to NULL. */
MUST_USE struct policy *builder_finish(struct policy_builder **builder, struct error *error);

/* A policy of these allow rules and nothing else, as grants need. */
MUST_USE struct policy *policy_from_rules(const char *const *rules, size_t count,
                                          struct error *error);

/*
 * Sources say where a policy comes from, so that it can be read again. Every key is optional, and
 * paths are absolute:
 *
 *   {"policy": PATH, "allow-file": [PATH], "allow": [RULE], "deny": [RULE], "preset": [NAME],
 *    "internal": ["NAME=CIDR"], "secret": ["VAR=RULE"], "audit": true, "inspect": true,
 *    "ask": true, "agent": NAME, "agent-file": PATH, "required-secret": [VAR]}
 *
 * and any of run_key_names, with a list of strings. An optional secret is left out if this process
 * lacks its variable, unless it is required.
 */
MUST_USE struct policy *policy_from_sources(const json_t *sources, struct error *error);
/* The paths that policy_from_sources reads, then NULL. Start *position at 0. */
const char *sources_next_file(const json_t *sources, size_t *position);
