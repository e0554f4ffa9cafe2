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
        " The This That These Those There Then They He She It We You I A An In On At "
        "If As But And Or So For When While What Why How Who Where However After "
        "Before Its His Her Our Their My Your Some Many Most Each All Now Yet Also "
        "Der Die Das Ein Eine Er Sie Es Wir Ich Aber Und Dann Im Diese Dieser Dies "
        "Le La Les Il Elle Ils Nous Je Un Une Ce Cette Mais El Los Las En Pero Una "
        "Это Он Она Они Мы Я Но В На ",
    [WORD_PRECEDES_ORDINALS] = " am im vom zum zur beim ins der die das den dem des seinem ihrem ",
    [WORD_FOLLOWS_ORDINALS] = " Januar Februar März Mai Juni Juli Oktober Dezember Jahrhundert ",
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
