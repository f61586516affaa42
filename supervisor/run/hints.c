#include "supervisor/run/hints.h"

#include "base/buffer.h"
#include "rules/suggest.h"
#include "supervisor/warn_nonblock.h"

#include <inttypes.h>

#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#define RETRY_SECONDS 0.2
#define KEY_LENGTH_MAX 600
#define SUMMARY_DESTINATIONS 5

struct hints {
    struct ev_loop *loop;
    struct hint {
        struct buffer key, line;
        bool denied;
    } items[HINTS_SHOWN_MAX + 1]; /* the last item says that there are more */
    size_t count, shown;
    bool any_denied; /* routine denials, such as of apt's SRV look-ups, bring no hint */
    /* A proxy variable that the user has set, until a hint mentions it. */
    const char *proxy_variable;
    const char *name, *control; /* by which `grant` reaches the run */
    ev_timer retry;
};

/* A full-screen program, or a line editor, takes the terminal out of canonical mode. */
static bool stderr_is_free(void)
{
    struct termios modes;
    if (tcgetattr(STDERR_FILENO, &modes) == 0 &&
        (!(modes.c_lflag & ICANON) ||
         ((modes.c_lflag & TOSTOP) && tcgetpgrp(STDERR_FILENO) != getpgrp())))
        return false;
    return stderr_has_room();
}

static struct text next_line(struct hints *hints)
{
    return buffer_text(&hints->items[hints->shown++].line);
}

static void show_waiting(struct hints *hints)
{
    while (hints->shown < hints->count && stderr_is_free()) {
        struct text line = next_line(hints);
        warn_nonblock("%.*s", TEXT_ARGUMENTS(line));
    }
    if (hints->shown < hints->count)
        ev_timer_again(hints->loop, &hints->retry);
    else
        ev_timer_stop(hints->loop, &hints->retry);
}

static void on_retry(struct ev_loop *loop UNUSED, ev_timer *timer, int events UNUSED)
{
    show_waiting(CONTAINER_OF(timer, struct hints, retry));
}

static const char *proxy_variable(void)
{
    static const char *const names[] = {"https_proxy", "HTTPS_PROXY", "http_proxy",
                                        "HTTP_PROXY",  "all_proxy",   "ALL_PROXY"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        if (text_of(getenv(names[i])).length)
            return names[i];
    return NULL;
}

struct hints *hints_new(struct ev_loop *loop, bool direct)
{
    struct hints *hints = malloc(sizeof *hints);
    if (!hints)
        return NULL;
    *hints = (struct hints){.loop = loop, .proxy_variable = direct ? proxy_variable() : NULL};
    ev_timer_init(&hints->retry, on_retry, 0, RETRY_SECONDS);
    return hints;
}

void hints_free(struct hints *hints)
{
    if (!hints)
        return;
    ev_timer_stop(hints->loop, &hints->retry);
    for (size_t i = 0; i < hints->count; i++) {
        buffer_free(&hints->items[i].key);
        buffer_free(&hints->items[i].line);
    }
    free(hints);
}

/* The monitor has already escaped the text, but the supervisor does not trust it. */
static struct buffer harmless(struct text text, size_t most)
{
    struct buffer out = BUFFER(2 * HINT_LENGTH_MAX);
    struct text kept = text_head(text, most);
    for (size_t i = 0; i < kept.length; i++)
        buffer_add_byte(&out, kept.data[i] >= ' ' && kept.data[i] <= '~' ? kept.data[i] : '?');
    return out;
}

static bool is_known(const struct hints *hints, const struct hint *hint)
{
    for (size_t i = 0; i < hints->count; i++)
        if (hints->items[i].denied == hint->denied &&
            text_equal(buffer_text(&hints->items[i].key), buffer_text(&hint->key)))
            return true;
    return false;
}

void hints_offer_grants(struct hints *hints, const char *name, const char *control)
{
    hints->name = name;
    hints->control = control;
}

/* A command that would be cut short, or whose rule would be read as a flag, is left out. */
static void add_grant_command(const struct hints *hints, struct text rule, struct buffer *line)
{
    if (!hints->name || !rule.length || text_starts(rule, TEXT("-")))
        return;
    CLEANUP(buffer_free) struct buffer command = BUFFER(HINT_LENGTH_MAX);
    buffer_format(&command, "; or, in another terminal: postern grant %s %.*s", hints->name,
                  TEXT_ARGUMENTS(rule));
    if (hints->control) {
        buffer_add(&command, TEXT(" --control "));
        suggest_shell_word(&command, text_of(hints->control));
    }
    CLEANUP(buffer_free) struct buffer shown = harmless(buffer_text(&command), HINT_LENGTH_MAX);
    if (!command.failed && buffer_length(line) + buffer_length(&shown) <= HINT_LENGTH_MAX)
        buffer_add(line, buffer_text(&shown));
}

void hints_add(struct hints *hints, const struct hint_report *report)
{
    bool denied = report->kind == HINT_DENIED;
    hints->any_denied |= denied;
    if (hints->count > HINTS_SHOWN_MAX)
        return;
    struct hint hint = {harmless(report->key, KEY_LENGTH_MAX), .denied = denied};
    if (is_known(hints, &hint)) {
        buffer_free(&hint.key);
        return;
    }
    bool too_many = hints->count == HINTS_SHOWN_MAX;
    hint.line = harmless(too_many ? TEXT("further destinations are only in the log") : report->text,
                         HINT_LENGTH_MAX);
    if (!too_many)
        add_grant_command(hints, report->grant, &hint.line);
    if (!too_many && hints->proxy_variable && report->kind == HINT_DIAL_FAILED) {
        buffer_format(&hint.line,
                      "; $%s is set, but Postern dials directly: if this network needs "
                      "that proxy, add --parent-proxy URL",
                      hints->proxy_variable);
        hints->proxy_variable = NULL;
    }
    hints->items[hints->count++] = hint;
    show_waiting(hints);
}

static void list_destinations(const struct hints *hints, struct buffer *out)
{
    size_t denied = 0;
    for (size_t i = 0; i < hints->count; i++) {
        if (!hints->items[i].denied || ++denied > SUMMARY_DESTINATIONS)
            continue;
        buffer_add(out, denied == 1 ? TEXT(": ") : TEXT(", "));
        buffer_add(out, text_head(buffer_text(&hints->items[i].key), 100));
    }
    if (denied > SUMMARY_DESTINATIONS)
        buffer_add(out, TEXT(" and others"));
}

void hints_warn(struct hints *hints, const char *warning)
{
    hints_add(hints,
              &(struct hint_report){HINT_WARNING, text_of(warning), .text = text_of(warning)});
}

void hints_close(struct hints *hints, const struct ledger *totals, const char *log)
{
    while (hints->shown < hints->count) {
        struct text line = next_line(hints);
        warn_user("%.*s", TEXT_ARGUMENTS(line));
    }
    if (!hints->any_denied || !totals->denied)
        return;
    CLEANUP(buffer_free) struct buffer summary = BUFFER(8192);
    buffer_format(&summary, "%" PRIu64 " denial%s in this run", totals->denied,
                  totals->denied == 1 ? "" : "s");
    list_destinations(hints, &summary);
    if (log)
        buffer_format(&summary, "; see 'postern log --denied %s'", log);
    warn_user("%.*s", TEXT_ARGUMENTS(buffer_text(&summary)));
}
