/* Which bytes HTTP allows where (RFC 9110 section 5). */
#pragma once

#include "base/text.h"

/* How many bytes at the start of `text` could be in a token. */
size_t syntax_token_length(struct text text);
bool syntax_is_token(struct text text);
bool syntax_is_blank(char byte); /* space or tab */
bool syntax_has_control(struct text text);
struct text syntax_skip_blanks(struct text text);
/* Without spaces and tabs at either end. */
struct text syntax_trim(struct text text);
/* A legal field value: no control bytes, and no blanks at either end. */
bool syntax_is_value(struct text text);
/* Takes the next element off a comma-separated list. */
struct text syntax_list_next(struct text *list);
/* Three digits, from 100 up: servers do use codes past 599. */
MUST_USE bool syntax_status(struct text text, unsigned *status);
