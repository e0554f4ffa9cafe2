#include "engine/text/segment/sentences.h"

#include "engine/base/buffer.h"
#include "engine/base/random.h"
#include "engine/text/span.h"
#include "tests/support/testing.h"

/* Each case has a ^ after each sentence. */
static void check_cases(const char *const *cases)
{
    for (; *cases; cases++) {
        Buffer text = {0}, marked = {0};
        for (const char *at = *cases; *at; at++)
            buffer_append(&text, at, *at != '^');
        size_t done = 0;
        for (size_t start, end; sentence_next(text.data, text.size, done, &start, &end); done = end)
            buffer_printf(&marked, "%.*s^", (int)(end - done), text.data + done);
        buffer_append_text(&marked, text.data + done);
        assert_string_equal(marked.data, *cases);
        buffer_free(&text);
        buffer_free(&marked);
    }
}

static void splits_at_stops(void **state)
{
    (void)state;
    check_cases((const char *[]){
        " \n ",
        "No stop^",
        "  One.^ Two!^  Three?!^\tFour.^ \n",
        "hello there.^ how are you?^ fine.^",
        "It is installed.^ apt-get does the rest.^",
        "Yahoo! is a name.^ It has 5 letters.^ 6 with the mark.^",
        "¿Qué tal?^ ¡Bien!^",
        "Well... maybe not.^ Or so…^ Who knows . . .^ Nobody.^",
        "It was [...] Paris (!) That won.^",
        "Hide it.^ .profile is read first.^",
        NULL,
    });
}

static void passes_abbreviations_and_numbers(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "Dr. Smith met Mrs. Jones on Mt. Everest.^ They talked.^",
        "J. A. Smith and J.-P. Sartre wrote it.^ So did I.^ Then we left.^",
        "The U.S. Army left at 5 p.m. on Monday for the U.S.^ It rained.^",
        "Use a tool, e.g. The Gimp, pens, etc. and paper, etc.^ Draw.^",
        "See Fig. 3 and No. 5 on p. 12.^ He said no.^ Nobody minded.^",
        "Pi is 3.14, not 3.^ It cost $1.50.^ Version 2.0.1 came in 1998.^ Good.^",
        "See https://example.org/a.b?c=d!e or mail a.b@example.org.^ Open main.c now.^",
        "Am 3. Oktober kam z. B. Prof. Müller bzw. Frau Roth.^ Es regnete.^",
        "Это т. е. дом на ул. Ленина.^ А. С. Пушкин жил там.^",
        "It weighs 3 lbs. in all.^",
        NULL,
    });
}

static void keeps_closing_marks_with_their_sentence(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "He said \"Go.\"^ \"Why?\" she asked.^ (Nobody knew.)^ “Fine.”^ Done.[1][23]^ Next.^",
        "„Geh.“^ Er ging.^ »Wohin?«^ Weg.^ »Gut.«^",
        "« Bonjour ! »^ Il part.^ Vraiment ?^ Oui.^",
        "**Stop.**^ Now.^",
        NULL,
    });
}

static void knows_other_scripts(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "你好。^今天好吗？^很好！^“走吧。”^他说。^“好。”^",
        "真的吗?^是的!^好^",
        "「行こう。」と彼は言った。^値は３．１４です．^はい。^",
        "안녕하세요.^ 반갑습니다.^",
        "यह घर है।^ वह बड़ा है।^",
        "كيف حالك؟^ أنا بخير.^ شكرا.^",
        "ეს არის.^ ის იყო.^",
        NULL,
    });
}

static void tells_wrapped_lines_from_lists(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "A title^\n\nA paragraph with Dr.^\r\n \r\nanother one^\r\rand a third^",
        "This sentence was wrapped by an editor that\r\nends its lines early.^\n",
        "A line that is full, and that mentions old\r\nLondon in passing.^ So\nit goes.^",
        "Introduction^\nThe text begins here.^",
        "Shopping:^\napples^\nred wine^\nBread^",
        "You will need all of the following things for it^\n- a pen^\n* some paper^\n• ink^",
        "1. Open the box and take out what is in it^\n2. Close it.^\nb) Rest^\n(3) Leave^",
        "## 2.1. A heading of some length, as they often are^\nand its text.^",
        "| a long row of a table | with two cells in it |^\n| another | row |^",
        "A heading that is underlined in the old way^\n=======^\nText.^",
        "Dear Anna,\nthank you.^",
        NULL,
    });
}

static void passes_ordinals(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "Ab 1. April gilt das.^ Bis 31. August nicht.^ Stand: 2. November 2020.^",
        "Sie feiert ihren 80. Geburtstag.^ Er wurde 2. Vorsitzender des Vereins.^",
        "Vom 1.-3. September, im XX. Jahrhundert, in 1. und 2. Instanz.^",
        "Siehe Kapitel 3.^ Debian ist frei.^ Er wählte die 7.^ Das war gut.^",
        "Han kom den 3. maj.^ Přijel 5. května.^",
        "The count fell to 12.^ August was worse.^ I am 25.^ Peter is 30.^ Mary is not.^",
        NULL,
    });
}

static void tells_letters_from_initials(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "We chose plan B.^ Nobody liked it.^ Take vitamin C.^ Oranges have it.^",
        "It is in Appendix A.^ Readers may skip it.^ She is older than I.^ Tom is not.^",
        "The answer was X.^ Everyone knew.^",
        "John F. Kennedy met the author J. Smith and I. Newton.^",
        NULL,
    });
}

static void keeps_emoji_with_their_sentence(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "Thanks!😊^ See you soon.^ Great. 👍🏽 ❤️^ Bye!🎉^Really.^",
        "ok! :)^ see you. 😊^ bye^",
        "I ❤️ Paris.^\n✅ Done^\n✅ Sent^",
        "好！😊^走吧。^",
        NULL,
    });
}

static void passes_stops_in_east_asian_brackets(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "我读了《快跑！小狗》这本书。^《为什么？》很好看。^",
        "他喊了一声“快跑！”就走了。^他说：“走吧。快点。”^我们走了。^",
        "「行こう。早く。」と彼は言った。^これ（本当？）は高い。^",
        "《没有结尾。^下一句《书》。^",
        "“Go.^ Now.”^",
        NULL,
    });
}

static void keeps_the_lines_of_lists_and_messages(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "a. Red car^\nb. Blue car^\niii. Green car^",
        "A. The first answer, which is long enough to be full^\nB. London, which is the second.^",
        "add the eggs^\nstir the milk^\nbake the cake.^",
        "Things to buy today^\napples^\nred wine^\nThat is all.^",
        "hey are you coming to the party tonight or not^\ni can pick you up at eight^",
        "Preheat the oven to 180 degrees and grease a tin^\nMix the flour with the sugar^",
        "Bob: we can meet at noon^\nanna: is that not late?^",
        "You need these things:^\nflour and sugar.^",
        "What to look for^\nThe signs are clear.^",
        "Best regards,^\nAnna Berg.^",
        NULL,
    });
}

static void joins_wrapped_lines(void **state)
{
    (void)state;
    check_cases((const char *[]){
        "I would like to introduce you to\nAnna and her brother.^",
        "Gestern sprach ich lange von\nBerlin.^ Ask Dr.\nLee about it.^",
        "We saw Paris, Rome,\nBerlin and Oslo.^",
        "It rained.^ We went to see\nAnna and her brother.^",
        "The old man walked\nslowly down the road\nevery day.^",
        "- add a setting that makes the server listen on another\n  port^\n- mend the log^",
        "This is written at some length in the book, on\np. 12 and elsewhere.^",
        NULL,
    });
}

/* Gives the number of sentences. */
static size_t check_nothing_is_dropped(const Buffer *buffer)
{
    const Span text = {buffer_text(buffer), buffer->size};
    size_t count = 0, done = 0;
    for (size_t start, end; sentence_next(text.data, text.size, done, &start, &end); done = end) {
        assert_int_equal(start, spaces_end(text, done));
        assert_in_range(end, start + 1, text.size);
        assert_int_equal(spaces_start(text, start, end), end);
        count++;
    }
    assert_int_equal(spaces_end(text, done), text.size);
    return count;
}

static void drops_nothing(void **state)
{
    (void)state;
    static const char *const parts[] = {".",   ".", "?",        " ",  " ",  "\n", "\r", "Dr", "a",
                                        "The", "1", "[",        "]",  "\"", "。", "»",  "好", "-",
                                        "(",   ")", "\xC2\xA0", "《", "》", "😊",  ":",  "i"};
    Random random = {1};
    Buffer text = {0};
    for (size_t round = 0; round < 20000; round++) {
        buffer_resize(&text, 0);
        for (size_t i = random_below(&random, 12); i > 0; i--)
            buffer_append_text(&text, parts[random_below(&random, COUNT_OF(parts))]);
        check_nothing_is_dropped(&text);
    }
    buffer_free(&text);
}

/* In quadratic time, these would not finish. */
static void takes_long_documents(void **state)
{
    (void)state;
    static const struct {
        const char *unit;
        size_t sentences;
    } documents[] = {
        {"Dr. Lee paid 2.50. ", 100000},
        {"好。", 100000},
        {"a.", 1},
        {". ", 1},
        {"J. ", 1},
        {"a b c\n", 100000},
        {"a b of\n", 1},
        {"《", 1},
        {"am 1. ", 1},
        {" ", 0},
        {".\"", 1},
    };
    for (size_t i = 0; i < COUNT_OF(documents); i++) {
        Buffer text = {0};
        for (size_t copy = 0; copy < 100000; copy++)
            buffer_append_text(&text, documents[i].unit);
        assert_int_equal(check_nothing_is_dropped(&text), documents[i].sentences);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(splits_at_stops),
        cmocka_unit_test(passes_abbreviations_and_numbers),
        cmocka_unit_test(keeps_closing_marks_with_their_sentence),
        cmocka_unit_test(knows_other_scripts),
        cmocka_unit_test(tells_wrapped_lines_from_lists),
        cmocka_unit_test(passes_ordinals),
        cmocka_unit_test(tells_letters_from_initials),
        cmocka_unit_test(keeps_emoji_with_their_sentence),
        cmocka_unit_test(passes_stops_in_east_asian_brackets),
        cmocka_unit_test(keeps_the_lines_of_lists_and_messages),
        cmocka_unit_test(joins_wrapped_lines),
        cmocka_unit_test(drops_nothing),
        cmocka_unit_test(takes_long_documents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
