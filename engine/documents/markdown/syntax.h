/* The small constructs of Markdown. A function named for a construct's end gives the offset after
 * the one that starts at `at`, or 0 when none does. */
#pragma once

#include "engine/documents/source_lines.h"
#include "engine/text/ascii.h"

#define BLANKS " \t\r\n"

bool md_is_ascii_alnum(char c);
bool md_is_ascii_punctuation(char c);
bool md_has_at(Span text, size_t at, const char *part);
size_t md_skip_all(Span text, size_t at, const char *set);
size_t md_run_end(Span text, size_t at);   /* of the byte at `at` */
bool md_starts_line(Span text, size_t at); /* only indentation is before it */

/* What decides whether a delimiter of emphasis opens or closes. The text's ends are spaces. */
typedef enum {
    FLANK_SPACE,
    FLANK_PUNCTUATION,
    FLANK_WORD
} Flank;
Flank md_flank_before(Span text, size_t at);
Flank md_flank_at(Span text, size_t at);

size_t md_entity_end(Span text, size_t at);
size_t md_tag_end(Span text, size_t at);
size_t md_autolink_end(Span text, size_t at); /* in angle brackets */
size_t md_bare_url_end(Span text, size_t at);
size_t md_mailbox_end(Span text, size_t at);   /* what an address has before its @ */
size_t md_mail_host_end(Span text, size_t at); /* from the @ */
size_t md_label_end(Span text, size_t at);
size_t md_footnote_end(Span text, size_t at);
size_t md_link_target_end(Span text, size_t at); /* in parentheses */
size_t md_definition_end(Span text, size_t at);  /* of a link */
size_t md_template_end(Span text, size_t at);
size_t md_maths_end(Span text, size_t at);
size_t md_emoji_end(Span text, size_t at); /* such as :tada: */

bool md_is_task_box(Span text, size_t at);
