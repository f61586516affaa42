#include "cli/api_client.h"
#include "cli/ask_terminal.h"
#include "cli/commands.h"
#include "cli/question_list.h"
#include "supervisor/json_util.h"
#include "supervisor/sandbox/questions.h"

#include <stdlib.h>
#include <unistd.h>

#define LIST_WAIT_MS 5000

static const struct flag flags[] = {
    {"json", NULL, false, "print the questions as an array, and exit"},
    CONTROL_FLAG,
    {0},
};

static int print_questions(const json_t *questions)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER(UINT32_MAX);
    for (size_t i = 0; i < json_array_size(questions); i++) {
        const json_t *question = json_array_get(questions, i);
        buffer_format(&out, "%sQuestion ", i ? "\n" : "");
        buffer_add_printable(&out, text_of(json_member_string(question, "question")));
        buffer_add_byte(&out, '\n');
        question_format(question, &out);
    }
    return output_write(&out) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int answer_one(const struct arguments *arguments, const json_t *questions)
{
    const json_t *question = question_find(questions, arguments->operands[0]);
    struct error error;
    if (!question) {
        error_set(&error, "no question with that id is waiting; 'postern ask --json' lists them");
        return api_failed(&error);
    }
    CLEANUP(json_release)
    json_t *outcome = question_answer(question, arguments->operands[1], &error);
    if (!outcome)
        return api_failed(&error);
    if (json_member_string(outcome, "warning"))
        warn_user("%s", json_member_string(outcome, "warning"));
    return arguments_has(arguments, "json") ? api_print(outcome) : EXIT_SUCCESS;
}

static int run(const struct arguments *arguments)
{
    bool answers = arguments->operand_count > 0, as_json = arguments_has(arguments, "json");
    enum answer answer;
    if (answers && !answer_parse(text_of(arguments->operands[1]), &answer))
        return arguments_misuse(arguments,
                                "after the question's id, give once, run, always or deny");
    CLEANUP(question_list_free) struct question_list list = {.arguments = arguments};
    if (!answers && !as_json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        return ask_terminal_run(&list);
    CLEANUP(json_release) json_t *questions = question_list_refresh(&list, LIST_WAIT_MS);
    if (!questions)
        return EXIT_FAILURE;
    if (answers)
        return answer_one(arguments, questions);
    bool is_complete = question_list_check_complete(&list);
    int status = as_json ? api_print(questions) : print_questions(questions);
    return is_complete ? status : EXIT_FAILURE;
}

const struct command command_ask = {
    .name = "ask",
    .operands = "[QUESTION ANSWER]",
    .summary = "answer the questions of sandboxes that were started with --ask",
    .description =
        "On a terminal, shows the questions of the daemon and of all your runs as they come. One "
        "key answers: once allows what is waiting, run grants the rule for as long as the sandbox "
        "lasts, always also writes it into the policy file, and deny refuses it for as long as the "
        "sandbox lasts. Without a terminal, lists the questions. With a question's id and one of "
        "those words, answers that question.",
    .examples = "postern run --ask --policy policy.yaml -- agent\n"
                "# In another terminal.\n"
                "postern ask\n"
                "# From a script.\n"
                "postern ask --json\n"
                "postern ask 5f0c2a7be1d94c36 once",
    .groups = (const struct flag_group[]){{"Flags", flags}, {0}},
    .operands_most = 2,
    .run = run,
};
