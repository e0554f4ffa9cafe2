#include "engine/text/segment/abbreviations.h"

#include <ctype.h>

enum {
    LONGEST_LISTED = 30
};

/* Each has a space on both sides of every word. */
static const char *const lists[] = {
    [WORD_LEADS_ON] =
        " Mr Mrs Ms Mx Messrs dr Drs prof Rev Hon Pres Gov Sen Rep Gen Col Maj Capt Lt "
        "Sgt Cpl Adm Supt Mt Ft e.g i.e cf vs viz approx incl excl esp "
        "Hr Hrn Fr Frl Dipl Ing z.B d.h bzw ca vgl ggf evtl inkl exkl sog bspw zzgl "
        "MM Mme Mlle Mgr Pr p.ex c.-à-d Sra Srta Sres Dra Lic Avda p.ej "
        "Sig Sig.ra dott avv dhr mevr bijv np tzw tzn např tzv t.ex bl.a f.eks "
        "ул им проф акад напр т.е т.к тов ",
    [WORD_PRECEDES_NUMBERS] =
        " no nos nr núm fig figs eq eqs sec sect ch chap cap art vol vols pp pág para "
        "ref tab tel ext op ver est min max abs Abb Kap Bd Jan Feb Mar Apr Jun Jul Aug "
        "Sep Sept Oct Okt Nov Dec Dez рис стр табл гл см ",
    [WORD_ENDS_LISTS] = " etc usw ecc enz itd itp atd osv т.д т.п др пр ",
    [WORD_ABBREVIATION] =
        " al Inc Ltd Corp Co Bros Jr Sr St Ave Blvd Rd dept Univ Assn govt misc resp "
        "ibid Str Mio Mrd Tsd Jh env Ud Uds гг руб тыс млн млрд ",
    [WORD_OPENS_SENTENCES] =
        " Add Mix Stir Pour Put Serve Click Open Press Use See Try Can Do "
        "The This That These Those There Then They He She It We You I A An In On At If As But "
        "And Or So For When While What Why How Who Where However After Before Its His Her Our "
        "Their My Your Some Many Most Each All Now Yet Also Nobody Nothing None No Not "
        "Everyone Everybody Everything Someone Somebody Something Anyone Anything Both "
        "Neither Either Every Any Another Other Others Such Several Few One Two Here Please "
        "Thanks Thank Yes Let Is Are Was Were Does Did Has Have Had Could Would Should "
        "Although Though Because Since Unless Until Once With Without From To By Of During "
        "Which Later Today Tomorrow Yesterday Next Finally Instead Otherwise Therefore Thus "
        "Meanwhile Unfortunately Sometimes Perhaps Maybe Only Even Just Der Die Das Den Dem "
        "Ein Eine Einen Er Sie Es Wir Ich Ihr Man Aber Und Oder Dann Im Am Diese Dieser "
        "Dieses Dies Danach Dabei Daher Damit Dazu Deshalb Doch Dort Da Hier Jetzt Nun Heute "
        "Später Auch Noch Nur Nicht Nach Mit Für Bei Auf Aus Von Wenn Als Weil Wie Wer Wo "
        "Warum Alle Niemand Bitte Trotzdem Außerdem Leider Mehr Sein Seine Ihre Mein Meine Le "
        "La Les Il Elle Ils Nous Je Un Une Ce Cette Mais El Los Las En Pero Una Это Он Она "
        "Они Мы Я Но В На ",
    [WORD_PRECEDES_ORDINALS] =
        " am im vom zum zur beim ins ab seit der die das den dem des ein eine einem einen "
        "einer sein seine seinem seinen seiner seines ihr ihre ihrem ihren ihrer ihres mein "
        "meine meinem meinen meiner dein deine deinem deinen unser unsere unserem unseren "
        "unserer jede jeder jedes jedem jeden diese diesem diesen dieser ",
    [WORD_FOLLOWS_ORDINALS] =
        " Januar Jänner Februar März April Mai Juni Juli August September Oktober November "
        "Dezember Jan Feb Mär Mrz Apr Jun Jul Aug Sep Sept Okt Nov Dez Jahrhundert "
        "Jahrhunderts Jh Auflage Aufl Klasse Platz Stock Etage Quartal Halbjahr Semester Liga "
        "Bundesliga Geburtstag Weltkrieg Advent Verdenskrig Dünya ",
    [WORD_PRECEDES_LETTERS] =
        " plan option choice answer variant version model type class grade category group team "
        "level phase stage step part section appendix annex exhibit figure table column row "
        "item point line side block building wing hall room gate terminal platform zone size "
        "series vitamin hepatitis drive key letter button variable axis vector matrix set "
        "language generation war Anhang Anlage Gruppe Klasse Typ Teil Variante Punkt "
        "Buchstabe Laufwerk annexe groupe vitamine vitamina anexo grupo tipo ",
    [WORD_PRECEDES_PRONOUN] =
        " than as am was do did have had can could will would shall should not nor ",
    [WORD_CONNECTS] =
        " the a an of to with from by for at into between than and or but nor that whose my "
        "your our their its is are were der dem des eine einen einem einer und oder von vom "
        "zum zur für im beim dass le la les un une du de et ou à au aux dans avec pour par "
        "que el los las una del y con para por il di della e het een van и в на с к ",
    [WORD_GERMAN] =
        " der das dem ein eine einen und ist sind wird wurde werden nicht mit von für auf "
        "aus zu zum zur im bis ich er sie es wir sich auch nach bei als ",
    [WORD_ENGLISH] =
        " the of to and is are were it he she they we you that this with for from at has have "
        "had ",
};

bool word_is(WordKind kind, Span word)
{
    const char *list = lists[kind];
    if (word.size == 0 || word.size > LONGEST_LISTED)
        return false;
    char padded[LONGEST_LISTED + 2];
    padded[0] = padded[word.size + 1] = ' ';
    memcpy(padded + 1, word.data, word.size);
    if (memmem(list, strlen(list), padded, word.size + 2))
        return true;
    /* A word listed in lower case may have a capital. */
    padded[1] = (char)tolower((unsigned char)padded[1]);
    return memmem(list, strlen(list), padded, word.size + 2) != NULL;
}
