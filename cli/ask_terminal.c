#include "cli/ask_terminal.h"

#include "base/clock.h"
#include "supervisor/json_util.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#define REFRESH_MS 250
/* Longer than a keyboard waits before it repeats a key: 500 to 660 ms. */
#define KEYS_IGNORED_MS 750
#define CONTROL_D 4

struct ask_terminal {
    struct question_list *list;
    struct termios original;
    int signals;
    json_t *questions;
    json_t *skipped; /* {ID: true} */
    json_t *shown;   /* NULL while there is none */
    uint64_t quiet_since_ms;
    bool takes_keys, is_idle, quits;
    struct buffer out;
};

static uint64_t now_ms(void)
{
    return clock_monotonic_us() / 1000;
}

static const char *id_of(const json_t *question)
{
    const char *id = json_member_string(question, "question");
    return id ? id : "";
}

static bool take_terminal(const struct ask_terminal *terminal)
{
    struct termios keys = terminal->original;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    return tcsetattr(STDIN_FILENO, TCSAFLUSH, &keys) == 0;
}

static void finish_question(struct ask_terminal *terminal, const char *result)
{
    buffer_add(&terminal->out, terminal->takes_keys ? TEXT("") : TEXT("  "));
    buffer_add_printable(&terminal->out, text_of(result));
    buffer_add_byte(&terminal->out, '\n');
    json_release(&terminal->shown);
    terminal->takes_keys = false;
}

static json_t *choose_next(struct ask_terminal *terminal)
{
    for (size_t i = 0; i < json_array_size(terminal->questions); i++)
        if (!json_object_get(terminal->skipped, id_of(json_array_get(terminal->questions, i))))
            return json_array_get(terminal->questions, i);
    json_object_clear(terminal->skipped);
    return json_array_get(terminal->questions, 0);
}

static void update(struct ask_terminal *terminal)
{
    if (terminal->shown && !question_find(terminal->questions, id_of(terminal->shown)))
        finish_question(terminal, "gone: answered elsewhere, withdrawn, or its sandbox has ended");
    if (terminal->shown)
        return;
    terminal->shown = json_incref(choose_next(terminal));
    if (terminal->shown) {
        size_t others = json_array_size(terminal->questions) - 1;
        buffer_add(&terminal->out, TEXT("\n\aAllow this?"));
        if (others)
            buffer_format(&terminal->out, " (%zu more)", others);
        buffer_add_byte(&terminal->out, '\n');
        question_format(terminal->shown, &terminal->out);
    } else if (!terminal->is_idle) {
        buffer_add(&terminal->out, TEXT("Waiting for questions. q quits.\n"));
    }
    terminal->is_idle = !terminal->shown;
    terminal->quiet_since_ms = 0;
}

static void offer_keys(struct ask_terminal *terminal)
{
    bool can_save = json_object_get(terminal->shown, "policy_file");
    buffer_format(&terminal->out,
                  "  [o]nce  [r]un  %s[d]eny  [s]kip  [q]uit: ", can_save ? "[a]lways  " : "");
    terminal->takes_keys = true;
}

static void answer(struct ask_terminal *terminal, const char *word)
{
    struct error error;
    CLEANUP(json_release) json_t *outcome = question_answer(terminal->shown, word, &error);
    const char *warning = json_member_string(outcome, "warning");
    finish_question(terminal, !outcome ? error.message : warning ? warning : word);
}

static void take_key(struct ask_terminal *terminal, char key)
{
    static const char *const words[] = {"once", "run", "always", "deny"};
    if (key == 's') {
        (void)json_object_set_new(terminal->skipped, id_of(terminal->shown), json_true());
        finish_question(terminal, "skipped");
    }
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        if (key == words[i][0])
            answer(terminal, words[i]);
}

/* Several bytes at once are pasted text or an escape sequence, and never an answer. */
static void read_keys(struct ask_terminal *terminal)
{
    char keys[4096];
    ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    terminal->quiet_since_ms = now_ms();
    if (count <= 0 || (count == 1 && (keys[0] == 'q' || keys[0] == CONTROL_D)))
        terminal->quits = true;
    else if ((count == 1 || (count == 2 && keys[1] == '\n')) && terminal->takes_keys)
        take_key(terminal, keys[0]);
}

/* A shell has had the terminal while this process was stopped. */
static void read_signal(struct ask_terminal *terminal)
{
    struct signalfd_siginfo signal;
    terminal->quits = read(terminal->signals, &signal, sizeof signal) != sizeof signal ||
                      signal.ssi_signo != SIGCONT || !take_terminal(terminal);
    json_release(&terminal->shown);
    terminal->takes_keys = terminal->is_idle = false;
}

static bool flush(struct ask_terminal *terminal)
{
    bool written = output_write(&terminal->out) && fflush(stdout) == 0;
    buffer_truncate(&terminal->out, 0);
    return written;
}

static bool take_turn(struct ask_terminal *terminal)
{
    json_replace(&terminal->questions, question_list_refresh(terminal->list, REFRESH_MS));
    if (!terminal->questions)
        return false;
    update(terminal);
    if (!flush(terminal))
        return false;
    if (!terminal->quiet_since_ms)
        terminal->quiet_since_ms = now_ms();
    struct pollfd inputs[] = {{STDIN_FILENO, POLLIN, 0}, {terminal->signals, POLLIN, 0}};
    int ready = poll(inputs, ARRAY_LENGTH(inputs), REFRESH_MS);
    if (ready > 0)
        (inputs[1].revents ? read_signal : read_keys)(terminal);
    else if (ready == 0 && terminal->shown && !terminal->takes_keys &&
             now_ms() - terminal->quiet_since_ms >= KEYS_IGNORED_MS)
        offer_keys(terminal);
    if (terminal->quits && terminal->takes_keys)
        buffer_add_byte(&terminal->out, '\n');
    return flush(terminal);
}

static int open_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCONT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        sigaddset(&set, numbers[i]);
    return sigprocmask(SIG_BLOCK, &set, NULL) == 0 ? signalfd(-1, &set, SFD_CLOEXEC) : -1;
}

int ask_terminal_run(struct question_list *list)
{
    CLEANUP(fd_close) int signals = open_signals();
    CLEANUP(json_release) json_t *skipped = json_object();
    struct ask_terminal terminal = {
        .list = list, .signals = signals, .skipped = skipped, .out = BUFFER(UINT32_MAX)};
    if (signals < 0 || !skipped || tcgetattr(STDIN_FILENO, &terminal.original) != 0 ||
        !take_terminal(&terminal)) {
        struct error error;
        error_system(&error, "cannot read keys from the terminal");
        return api_failed(&error);
    }
    bool works = true;
    while (works && !terminal.quits)
        works = take_turn(&terminal);
    (void)tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal.original);
    json_decref(terminal.questions);
    json_decref(terminal.shown);
    buffer_free(&terminal.out);
    return works ? EXIT_SUCCESS : EXIT_FAILURE;
}
