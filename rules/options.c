#include "rules/options.h"

#include "rules/policy.h"

#define KIB 1024ULL
#define MEMORY_LEAST (16 * KIB * KIB)
#define NUMBER_MAX (1ULL << 60)
#define FRACTION_DIGITS_MAX 6

const char *const option_keys[OPTION_COUNT] = {
    "mode",   "inspect",  "locked", "connections", "connections_per_second",
    "upload", "download", "log",    "memory",
};

static const uint64_t defaults[OPTION_COUNT] = {
    [OPTION_MODE] = MODE_ENFORCE,
    [OPTION_CONNECTIONS] = 8192,
    [OPTION_CONNECTIONS_PER_SECOND] = 50000,
    [OPTION_UPLOAD] = LIMIT_NONE,
    [OPTION_DOWNLOAD] = LIMIT_NONE,
    [OPTION_LOG] = 10 * KIB * KIB * KIB,
    [OPTION_MEMORY] = 256 * KIB * KIB,
};

static const struct {
    const char *name;
    uint64_t size;
} units[] = {
    {"TiB", 1ULL << 40},
    {"GiB", 1ULL << 30},
    {"MiB", 1ULL << 20},
    {"KiB", KIB},
    {"B", 1},
    {"", 1},
    {"kB", 1000},
    {"MB", 1000000},
    {"GB", 1000000000},
    {"TB", 1000000000000},
};

/* The reasons that `cut_on` may name. */
static const enum reason cutting_reasons[] = {
    REASON_METADATA,      REASON_INTERNAL,         REASON_DENY_RULE,      REASON_NO_RULE,
    REASON_NAME_MISMATCH, REASON_BAD_REQUEST,      REASON_WRONG_PROTOCOL, REASON_UNSUPPORTED,
    REASON_LIMIT,         REASON_SECRET_MISPLACED, REASON_OWN_CREDENTIAL, REASON_STALE_PLACEHOLDER,
    REASON_LOOP,
};

uint64_t options_get(const struct policy_options *options, enum policy_option option)
{
    return options->is_set[option] ? options->values[option] : defaults[option];
}

void options_set(struct policy_options *options, enum policy_option option, uint64_t value)
{
    options->is_set[option] = true;
    options->values[option] = value;
}

static bool choice_parse(struct text text, const char *no, const char *yes, uint64_t *value)
{
    *value = text_equal_nocase(text, text_of(yes));
    return *value || text_equal_nocase(text, text_of(no));
}

bool options_parse_bool(struct text text, bool *truth)
{
    uint64_t value;
    bool parsed =
        choice_parse(text, "false", "true", &value) || choice_parse(text, "no", "yes", &value);
    *truth = value;
    return parsed;
}

static struct text take_digits(struct text *rest)
{
    size_t count = 0;
    while (count < rest->length && ascii_is_digit(rest->data[count]))
        count++;
    struct text digits = text_head(*rest, count);
    *rest = text_skip(*rest, count);
    return digits;
}

static bool size_parse(struct text text, uint64_t *size)
{
    uint64_t whole, fraction = 0, scale = 1;
    struct text digits = take_digits(&text);
    if (text_starts(text, TEXT("."))) {
        text = text_skip(text, 1);
        struct text decimals = take_digits(&text);
        if (decimals.length > FRACTION_DIGITS_MAX ||
            !text_to_number(decimals, NUMBER_MAX, &fraction))
            return false;
        for (size_t i = 0; i < decimals.length; i++)
            scale *= 10;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++) {
        uint64_t unit = units[i].size;
        if (!text_equal_nocase(text_trim(text), text_of(units[i].name)))
            continue;
        if ((unit == 1 && scale > 1) || !text_to_number(digits, NUMBER_MAX / unit, &whole))
            return false;
        *size = whole * unit + fraction * unit / scale;
        return *size <= NUMBER_MAX;
    }
    return false;
}

/* Returns NULL on success, or else a description of the valid values. */
static const char *value_parse(enum policy_option option, struct text text, uint64_t *value)
{
    if (option == OPTION_MODE && text_equal_nocase(text, TEXT("ask"))) {
        *value = MODE_ASK;
        return NULL;
    }
    if (option == OPTION_MODE)
        return choice_parse(text, "enforce", "audit", value) ? NULL : "ask, enforce or audit";
    if (option < OPTION_CONNECTIONS) {
        bool truth;
        bool parsed = options_parse_bool(text, &truth);
        *value = truth;
        return parsed ? NULL : "true or false";
    }
    *value = LIMIT_NONE;
    if (text_equal_nocase(text, TEXT("unlimited")))
        return NULL;
    if (option < OPTION_UPLOAD)
        return text_to_number(text, UINT32_MAX, value) && *value > 0
                   ? NULL
                   : "a whole number from 1 to 4294967295, in digits alone, or unlimited";
    if (option == OPTION_MEMORY)
        return size_parse(text, value) && *value >= MEMORY_LEAST
                   ? NULL
                   : "a size of at least 16MiB, such as 512MiB, or unlimited";
    return size_parse(text, value) && *value > 0
               ? NULL
               : "a size above 0, such as 4096, 50MB or 1.5GiB, or unlimited";
}

bool options_parse(struct policy_options *options, enum policy_option option, struct text value,
                   struct error *error)
{
    uint64_t number;
    const char *expected = value_parse(option, text_trim(value), &number);
    if (expected)
        return error_set(error, "%s cannot be '%.*s'; write %s", option_keys[option],
                         TEXT_ARGUMENTS(text_head(value, 80)), expected);
    options_set(options, option, number);
    return true;
}

bool options_parse_cut_on(struct policy_options *options, struct text reason, struct error *error)
{
    const char *names[ARRAY_LENGTH(cutting_reasons)];
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        names[i] = reason_name(cutting_reasons[i]);
        if (text_equal_nocase(text_trim(reason), text_of(names[i]))) {
            options->cut_on |= 1U << cutting_reasons[i];
            return true;
        }
    }
    error_set(error, "'%.*s' is not a reason for a denial", TEXT_ARGUMENTS(text_head(reason, 80)));
    const char *nearest = text_nearest(reason, names, ARRAY_LENGTH(names));
    if (nearest)
        return error_remedy(error, "did you mean %s?", nearest);
    return error_remedy(error, "write one as the log spells it, such as metadata or internal");
}

/* A yes in ask mode allows no more than an allow rule would, which a lock does not forbid. */
static bool loosens(enum policy_option option, uint64_t from, uint64_t to)
{
    if (option == OPTION_MODE)
        return to == MODE_AUDIT && from != MODE_AUDIT;
    return option == OPTION_INSPECT || option == OPTION_LOCKED ? to < from : to > from;
}

bool options_overlay(struct policy_options *options, const struct policy_options *upper,
                     struct error *error)
{
    bool locked = options_get(options, OPTION_LOCKED);
    for (enum policy_option option = 0; option < OPTION_COUNT; option++) {
        if (!upper->is_set[option])
            continue;
        if (locked && loosens(option, options_get(options, option), upper->values[option]))
            return error_set(error,
                             "the daemon's policy is locked, and this one would loosen its "
                             "'%s'; leave that out, or tighten it",
                             option_keys[option]);
        options_set(options, option, upper->values[option]);
    }
    options->cut_on |= upper->cut_on;
    return true;
}

static void value_serialize(enum policy_option option, uint64_t value, struct buffer *out)
{
    if (option == OPTION_MODE) {
        buffer_add(out, text_of(policy_mode_name((enum policy_mode)value)));
    } else if (option < OPTION_CONNECTIONS) {
        buffer_add(out, text_of(value ? "true" : "false"));
    } else if (value == LIMIT_NONE) {
        buffer_add(out, TEXT("unlimited"));
    } else if (option < OPTION_UPLOAD) {
        buffer_add_decimal(out, value);
    } else {
        size_t i = 0;
        while (value % units[i].size != 0)
            i++;
        buffer_add_decimal(out, value / units[i].size);
        buffer_add(out, text_of(units[i].name));
    }
}

void options_serialize(const struct policy_options *options, struct buffer *out)
{
    bool in_limits = false;
    for (enum policy_option option = 0; option < OPTION_COUNT; option++) {
        if (!options->is_set[option])
            continue;
        if (option >= OPTION_CONNECTIONS && !in_limits) {
            buffer_add(out, TEXT("limits:\n"));
            in_limits = true;
        }
        buffer_format(out, "%s%s: ", in_limits ? "  " : "", option_keys[option]);
        value_serialize(option, options->values[option], out);
        buffer_add_byte(out, '\n');
    }
    if (options->cut_on)
        buffer_add(out, TEXT("cut_on:\n"));
    for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
        if (options->cut_on >> reason & 1)
            buffer_format(out, "  - %s\n", reason_name(reason));
    }
}
