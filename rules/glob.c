/*
 * Both levels, segments in a path and bytes in a segment, match in the same way: on a mismatch the
 * latest wildcard takes one more item. Earlier wildcards are never tried again, since whatever
 * they could take the latest one can.
 */
#include "rules/glob.h"

#include <string.h>

bool glob_compile(struct url_path *pattern)
{
    struct text rest = text_skip(path_text(pattern), 1);
    pattern->length = 0;
    for (bool more = true; more;) {
        more = text_has(rest, '/');
        struct text segment = text_split(&rest, '/');
        pattern->bytes[pattern->length++] = '/';
        if (text_equal(segment, TEXT("**"))) {
            pattern->bytes[pattern->length++] = MARK_DOUBLE_STAR;
            continue;
        }
        if (text_find_text(segment, TEXT("**")) < segment.length)
            return false;
        for (size_t i = 0; i < segment.length; i++)
            pattern->bytes[pattern->length++] =
                segment.data[i] == '*' ? MARK_STAR : segment.data[i];
    }
    return true;
}

static bool bytes_match(struct text pattern, char star, struct text segment, struct budget *budget)
{
    budget_spend(budget, STEPS_PER_ITEM + (pattern.length + segment.length) / 16);
    size_t want = 0, at = 0;
    size_t after_star = 0, star_end = 0;
    while (at < segment.length) {
        if (!budget_spend(budget, 1))
            return false;
        if (want < pattern.length && pattern.data[want] == star) {
            after_star = ++want;
            if (want == pattern.length)
                return true;
            star_end = at;
        } else if (want < pattern.length && pattern.data[want] == segment.data[at]) {
            want++;
            at++;
        } else if (after_star > 0) {
            want = after_star;
            at = ++star_end;
        } else {
            return false;
        }
    }
    while (want < pattern.length && pattern.data[want] == star)
        want++;
    return want == pattern.length;
}

bool glob_matches_label(struct text pattern, struct text label, struct budget *budget)
{
    return bytes_match(pattern, '*', label, budget);
}

static bool segment_matches(struct text pattern, struct text segment, bool lax,
                            struct budget *budget)
{
    return bytes_match(pattern, MARK_STAR, segment, budget) &&
           (lax || segment.length > 0 || pattern.length == 0);
}

/* Takes "/segment" from the front, and returns it without the slash. */
static struct text segment_take(struct text *rest)
{
    struct text after_slash = text_skip(*rest, 1);
    size_t length = text_find(after_slash, '/');
    *rest = text_skip(after_slash, length);
    return text_head(after_slash, length);
}

static bool take_double_star(struct text *pattern)
{
    if (pattern->length < 2 || pattern->data[1] != MARK_DOUBLE_STAR)
        return false;
    segment_take(pattern);
    return true;
}

bool glob_matches(struct text pattern, struct text path, bool lax, struct budget *budget)
{
    bool starred = false;
    struct text after_star = {0}, star_end = {0};
    while (budget_spend(budget, 1)) {
        if (take_double_star(&pattern)) {
            if (pattern.length == 0)
                return true;
            starred = true;
            after_star = pattern;
            star_end = path;
        } else if (path.length == 0) {
            return pattern.length == 0;
        } else if (pattern.length == 0 ||
                   !segment_matches(segment_take(&pattern), segment_take(&path), lax, budget)) {
            if (!starred)
                return false;
            segment_take(&star_end);
            pattern = after_star;
            path = star_end;
        }
    }
    return false;
}

bool glob_has_escapes(struct text pattern)
{
    return text_has(pattern, '%') || text_has(pattern, ';') || text_has(pattern, '\\');
}

static bool is_literal(struct text segment)
{
    return !text_has(segment, MARK_STAR) && !text_has(segment, MARK_DOUBLE_STAR) &&
           !glob_has_escapes(segment);
}

struct text glob_fixed_prefix(struct text pattern)
{
    size_t length = 0;
    for (struct text rest = pattern; rest.length > 0 && is_literal(segment_take(&rest));)
        length = pattern.length - rest.length;
    return text_head(pattern, length);
}

bool glob_next_literal(struct text *rest, struct text *segment)
{
    while (rest->length > 0) {
        *segment = segment_take(rest);
        if (is_literal(*segment))
            return true;
        /* The escape may be a ? or a #, at which some variants end the pattern. */
        if (text_has(*segment, '%'))
            break;
    }
    return false;
}
