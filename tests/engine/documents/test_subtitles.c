#include <ctype.h>

#include "engine/documents/formats.h"
#include "tests/support/pseudo_translation.h"
#include "tests/support/scripted_translation.h"
#include "tests/support/testing.h"

#define FIRST "1\n00:00:01,000 --> 00:00:02,000\n"
#define SECOND "\n\n2\n00:00:02,100 --> 00:00:03,000 X1:40 X2:600\n"
#define THIRD "\n\n3\n00:00:03,100 --> 00:00:04,000\n"
#define LATER "\n\n3\n00:00:09,000 --> 00:00:10,000\n"

#define VTT_FIRST                                                                                  \
    "WEBVTT - A title\n\nSTYLE\n::cue { color: red }\n\nREGION\nid:top\n\n"                        \
    "intro\n00:01.000 --> 00:02.000 align:start\n"
#define VTT_SECOND "\n\nNOTE Some words\nfor editors\n\n00:02.000 --> 00:03.000\n"

static void sentences_run_over_lines_and_cues(void **state)
{
    (void)state;
    const char *source = FIRST "I saw\nMr." SECOND "Smith today." THIRD "He is well.\n";
    assert_passages(&format_srt, source, "I saw Mr. |Smith today.\nHe is well.\n");
    assert_translation(&format_srt, source, "Ich sah heute |Herrn Smith.\n\n",
                       FIRST "Ich sah\nheute" SECOND "Herrn Smith." THIRD "He is well.\n");
}

static void dots_that_join_cues_stay_at_their_edges(void **state)
{
    (void)state;
    const char *source = FIRST "You were..." SECOND "...in Paris…" THIRD "…until now...\n";
    assert_passages(&format_srt, source, "You were |in Paris |until now...\n");
    assert_translation(&format_srt, source, "Du warst |bis jetzt |in Paris...\n",
                       FIRST "Du warst..." SECOND "...bis jetzt…" THIRD "…in Paris...\n");
    assert_passages(&format_srt, FIRST "You were..." SECOND "in Paris", "You were... |in Paris\n");
    assert_passages(&format_srt, FIRST "é..." SECOND "...a..." THIRD "...b", "é |a |b\n");
}

static void speakers_pauses_and_sounds_start_anew(void **state)
{
    (void)state;
    assert_passages(&format_srt, FIRST "- well I\n- no you" SECOND "never do" LATER "so be it",
                    "well I\nno you |never do\nso be it\n");
    assert_passages(&format_srt, FIRST "it is late" SECOND "The bus left",
                    "it is late\nThe bus left\n");
    assert_passages(&format_srt, FIRST "and so" SECOND "♪♪" THIRD "we left", "and so\nwe left\n");
    assert_passages(&format_vtt, VTT_FIRST "<v Al>so I" VTT_SECOND "<v Bo>went", "so I\nwent\n");
    assert_passages(&format_vtt, VTT_FIRST "<v Al>so I" VTT_SECOND "<v Al>went", "so I |went\n");
    assert_translation(&format_srt, FIRST "[door slams]\nANNA: (sighs) Go" SECOND "♪ my love ♪",
                       "Tür knallt\nseufzt\nGeh\nmein Schatz\n",
                       FIRST "[Tür knallt]\nANNA: (seufzt) Geh" SECOND "♪ mein Schatz ♪");
}

static void captions_without_punctuation_are_cut(void **state)
{
    (void)state;
    Buffer source = {0};
    for (int i = 10; i < 58; i++)
        buffer_printf(&source, "00:%d.000 --> 00:%d.000\nand then we went on to the next town\n\n",
                      i, i + 1);
    Document document = {.format = &format_vtt, .source = {source.data, source.size}};
    Error err;
    assert_ok(format_vtt.read(&document, &err), err);
    assert_in_range(document.count, 48 / 4, 48 / 2);
    document_free(&document);
    buffer_free(&source);
}

static void no_cue_is_left_empty(void **state)
{
    (void)state;
    const char *source = FIRST "you" SECOND "are" THIRD "right";
    assert_translation(&format_srt, source, "du hast ja recht||\n",
                       FIRST "du hast" SECOND "ja" THIRD "recht");
    assert_translation(&format_srt, source, "||Stimmt.\n",
                       FIRST "Stimmt." SECOND "Stimmt." THIRD "Stimmt.");
    assert_translation(&format_srt, source, "你|说得|对。\n",
                       FIRST "你" SECOND "说得" THIRD "对。");
    assert_translation(&format_srt, source, " || \n", source);
}

static void a_line_that_grows_long_is_wrapped(void **state)
{
    (void)state;
    assert_translation(&format_srt, FIRST "Mind the limit.",
                       "Beachten Sie bitte die Begrenzung der Geschwindigkeit.\n",
                       FIRST "Beachten Sie bitte die\nBegrenzung der Geschwindigkeit.");
}

static void tags_stay_balanced_in_each_cue(void **state)
{
    (void)state;
    const char *source = FIRST "{\\an8}<i>It is a</i>\n<i>very</i>" SECOND "<b>big</b> house";
    assert_passages(&format_srt, source, "It is a very |[big] house\n");
    assert_translation(&format_srt, source, "Es ist [sehr |groß], ja\n",
                       FIRST "{\\an8}<i>Es ist\n<b>sehr</b></i>" SECOND "<b>groß</b>, ja");
    assert_translation(&format_vtt, VTT_FIRST "one <00:01.500><c.x>two</c>" VTT_SECOND "three",
                       "eins [zwei]||\n", VTT_FIRST "eins<00:01.500>" VTT_SECOND "<c.x>zwei</c>");
}

static void new_text_stays_text(void **state)
{
    (void)state;
    assert_passages(&format_vtt, VTT_FIRST "Tom &amp; Jo&#39;s &copy; cat", "Tom & Jo's @ cat\n");
    assert_translation(&format_vtt, VTT_FIRST "Hello", "a --> <b> &\n",
                       VTT_FIRST "a --&gt; &lt;b&gt; &amp;");
    assert_translation(&format_srt, FIRST "Hello", "a --> <b> {\\an8} & 1 < 2\n",
                       FIRST "a --› ‹b> ｛\\an8} & 1 < 2");
}

static void files_are_read_as_people_save_them(void **state)
{
    (void)state;
    assert_translation(&format_srt,
                       "\xEF\xBB\xBF"
                       "0:00:01.0 --> 0:00:02.0\r\n\r\nwe are\r\n\r\nall\r\n"
                       "7\r\n0:00:02.0-->0:00:03.0\r\nhere\r\n\r\n\r\n",
                       "wir sind |hier\n",
                       "\xEF\xBB\xBF"
                       "0:00:01.0 --> 0:00:02.0\r\n\r\nwir\r\nsind\r\n"
                       "7\r\n0:00:02.0-->0:00:03.0\r\nhier\r\n\r\n\r\n");
    assert_passages(&format_srt, "\n", "");
    assert_passages(&format_vtt, "WEBVTT\n\nNOTE nothing\n", "");
}

static void other_files_are_refused_with_their_line(void **state)
{
    (void)state;
    Buffer out = {0};
    Error err;
    assert_refused(translate_by_script(&format_srt, "de", "\nJust text.", "", &out, &err), err,
                   ERR_INVALID, "line 2: no cue");
    assert_refused(
        translate_by_script(&format_srt, "de", FIRST "Hi\n\n2\n00:00:03,000 -->\n", "", &out, &err),
        err, ERR_INVALID, "line 6: a cue needs two times");
}

static void generate_file(bool is_vtt, Random *random, Buffer *out)
{
    static const char *const starts[] = {"", "", "", "- ", "♪ ", "[wind] ", "{\\an8}", "<v Al>"};
    static const char *const words[] = {"so",
                                        "we go",
                                        "Home.",
                                        "and,",
                                        "日本語",
                                        "why?",
                                        "<i>me</i>",
                                        "<b><u>a</u> b</b>",
                                        "<00:01.500>now"};
    const char *end = random_below(random, 2) ? "\n" : "\r\n";
    buffer_printf(out, "%s%s", is_vtt ? "WEBVTT" : "", end);
    for (int cue = 1, last = 1 + (int)random_below(random, 16); cue <= last; cue++) {
        buffer_printf(out, "%s%d%s00:00:%02d.000 --> 00:00:%02d.900%s", end, cue, end, cue, cue,
                      end);
        for (size_t lines = 1 + random_below(random, 2); lines > 0; lines--) {
            buffer_append_text(out, starts[random_below(random, COUNT_OF(starts))]);
            for (size_t count = 1 + random_below(random, 4); count > 0; count--)
                buffer_printf(out, "%s%s", words[random_below(random, COUNT_OF(words))],
                              count > 1 ? " " : end);
        }
    }
}

/* Appends a line's tags, less the pairs, which must nest. Gives whether it has text. */
static bool outline_line(Span line, Buffer *open, Buffer *out)
{
    bool has_text = false;
    for (size_t at = 0; at < line.size; at++) {
        const char *here = line.data + at;
        const bool is_time = strncmp(here, "<00:", 4) == 0;
        if (!is_time && strncmp(here, "{\\", 2) != 0 &&
            !(here[0] == '<' && (here[1] == '/' || isalpha((unsigned char)here[1])))) {
            has_text |= !isspace((unsigned char)*here);
            continue;
        }
        const size_t size = strcspn(here, ">}") + 1;
        if (here[1] == '/') {
            require(open->size > 0 && open->data[open->size - 1] == here[2], "%s", line.data);
            buffer_resize(open, open->size - 1);
        } else if (size == 3) {
            buffer_append(open, here + 1, 1);
        } else {
            buffer_append(out, here, size);
        }
        at += size - 1;
    }
    return has_text;
}

/* What a strict player sees, but for the words. */
static void outline_file(Span file, Buffer *out)
{
    Buffer open = {0};
    bool has_text = true;
    for (size_t at = 0, end, row = 0; at <= file.size; at = end + 1) {
        end = span_find(file, at, span_of("\n"));
        const Span line = span_slice(file, at, end);
        if (span_trim(line).size == 0) {
            require(has_text && open.size == 0, "an empty or open cue in %s", file.data);
            row = 0;
        } else if (++row <= 2) {
            buffer_append(out, line.data, line.size);
            has_text = row == 1;
        } else {
            assert_int_equal(span_find(line, 0, span_of("-->")), line.size);
            has_text |= outline_line(line, &open, out);
        }
    }
    buffer_free(&open);
}

static void any_new_text_keeps_the_structure(void **state)
{
    (void)state;
    static const char *const extras[] = {"\n\n9\n00:00:01.000 --> 00:00:02.000\n",
                                         "<",
                                         "i>",
                                         "<00:01.500>",
                                         "</i>",
                                         "-",
                                         "->",
                                         "{",
                                         "\\b1}",
                                         NULL};
    for (uint64_t seed = 0; seed < 600; seed++) {
        Random random = {seed};
        const Format *format = seed % 2 ? &format_vtt : &format_srt;
        Buffer source = {0}, result = {0}, before = {0}, after = {0};
        Error err;
        generate_file(format == &format_vtt, &random, &source);
        assert_translation(format, source.data, "", source.data);
        if (seed % 3 == 0)
            assert_ok(
                pseudo_translate(format, span_of(source.data), hostile_text, seed, &result, &err),
                err);
        else
            scramble_document(format, source.data, extras, &random, &result);
        outline_file(span_of(source.data), &before);
        outline_file(span_of(result.data), &after);
        require(strcmp(buffer_text(&after), buffer_text(&before)) == 0, "%s\nbecame\n%s",
                source.data, result.data);
        assert_translation(format, result.data, "", result.data);
        buffer_free(&source);
        buffer_free(&result);
        buffer_free(&before);
        buffer_free(&after);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sentences_run_over_lines_and_cues),
        cmocka_unit_test(dots_that_join_cues_stay_at_their_edges),
        cmocka_unit_test(speakers_pauses_and_sounds_start_anew),
        cmocka_unit_test(captions_without_punctuation_are_cut),
        cmocka_unit_test(no_cue_is_left_empty),
        cmocka_unit_test(a_line_that_grows_long_is_wrapped),
        cmocka_unit_test(tags_stay_balanced_in_each_cue),
        cmocka_unit_test(new_text_stays_text),
        cmocka_unit_test(files_are_read_as_people_save_them),
        cmocka_unit_test(other_files_are_refused_with_their_line),
        cmocka_unit_test(any_new_text_keeps_the_structure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
