/*
 * The keys under `files` and `run`, which only `postern run` uses. Most stand for the flag of the
 * same name. A policy keeps their values as checked text.
 */
#pragma once

#include "rules/policy.h"

#define RUN_VALUES_MAX 256 /* in each list */
#define RUN_PROJECT ":/"   /* in a path, as in git: the top of the work tree */
#define RUN_NAME_MAX 64
#define RUN_VALUE_LENGTH_MAX (32 * 1024)

enum file_access {
    FILE_WRITE,
    FILE_READ,
    FILE_HIDE,
    FILE_ACCESS_COUNT,
};

enum run_key {
    RUN_WRITE = FILE_WRITE,
    RUN_READ = FILE_READ,
    RUN_HIDE = FILE_HIDE,
    RUN_HOME,
    RUN_NAME, /* the first under `run` */
    RUN_PRIVATE_HOME,
    RUN_PUBLISH,
    RUN_HOST_PORT,
    RUN_SOCKET,
    RUN_ENV,
    RUN_CLEAR_ENV,
    RUN_ALLOW_MOUNTS,
    RUN_TIMEOUT,
    RUN_SETUP,
    RUN_KEY_COUNT,
};

extern const char *const run_key_names[RUN_KEY_COUNT];

/* Of any other key's values, only the last counts. */
bool run_key_is_list(enum run_key key);
bool run_key_is_switch(enum run_key key);
/* Checks *value, and may point it at a canonical form. */
MUST_USE bool run_key_check(enum run_key key, struct text *value, struct error *error);
/* PORT or HOST_PORT:PORT */
MUST_USE bool run_key_parse_publish(struct text value, uint16_t *host_port, uint16_t *port);

/* The values in the order in which they were read, then NULL. They last as the policy does. */
const char *policy_run_value(const struct policy *policy, enum run_key key, size_t index);
/* NULL if the key has no value. */
const char *policy_run_last(const struct policy *policy, enum run_key key);
bool policy_run_switch(const struct policy *policy, enum run_key key);
