/* A scratch folder to work in, and certificates made and judged by the openssl command. */
#pragma once

#include "base/file.h"
#include "tests/unit/expect.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DAY ((time_t)86400)
#define KEY_P256 "ec -pkeyopt ec_paramgen_curve:P-256"
#define MAY_SIGN "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign "
#define BY_ROOT "-CA root/ca.pem -CAkey root/ca.key "

static char scratch[] = "/tmp/postern-certs-XXXXXX";
static struct error error;

static inline int enter_folder(void **state UNUSED)
{
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

PRINTF_LIKE(1, 2) static inline void shell(const char *format, ...)
{
    char command[1024], quiet[1100];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(command, sizeof command, format, values);
    va_end(values);
    (void)snprintf(quiet, sizeof quiet, "said=$({ %s; } 2>&1) || { echo \"$said\"; false; }",
                   command);
    if (system(quiet) != 0) /* NOLINT(cert-env33-c): the tests' own commands */
        fail_msg("failed: %s", command);
}

static inline int leave_folder(void **state UNUSED)
{
    shell("rm -r %s", scratch);
    return 0;
}

/* Makes FOLDER/ca.key and FOLDER/ca.pem, valid for ten days, with FOLDER as its name. */
static inline void make_with_openssl(const char *folder, const char *key, const char *options)
{
    shell("mkdir -p %s && openssl req -config /dev/null -x509 -nodes -days 10 -newkey %s %s "
          "-subj /CN=%s -addext subjectKeyIdentifier=hash -keyout %s/ca.key -out %s/ca.pem",
          folder, key, options, folder, folder, folder);
}

/* The caller frees the buffer. */
static inline struct buffer content_of(const char *path)
{
    struct buffer content = BUFFER(1 << 24);
    assert_true(file_read(path, &content, &error));
    return content;
}

static inline void save(const char *path, struct text content)
{
    assert_true(file_replace(path, content, 0600, false, &error));
}

static inline void expect_error(const char *part)
{
    if (!contains(text_of(error.message), text_of(part)))
        fail_msg("\"%s\" does not say \"%s\"", error.message, part);
}
