#include "engine/jobs/translate/languages/language_code.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/sizes.h"

enum {
    SHORT_SIZE = 2,
    LONG_SIZE = 3,
    LONG_AT = SHORT_SIZE + 1,
    NAME_AT = LONG_AT + LONG_SIZE + 1,
};

/* A code of ISO 639-1, that of ISO 639-3, and the name. */
// clang-format off
static const char *const languages[] = {
    "aa aar Afar", "ab abk Abkhazian", "ae ave Avestan", "af afr Afrikaans", "ak aka Akan",
    "am amh Amharic", "an arg Aragonese", "ar ara Arabic", "as asm Assamese", "av ava Avaric",
    "ay aym Aymara", "az aze Azerbaijani", "ba bak Bashkir", "be bel Belarusian",
    "bg bul Bulgarian", "bi bis Bislama", "bm bam Bambara", "bn ben Bengali", "bo bod Tibetan",
    "br bre Breton", "bs bos Bosnian", "ca cat Catalan", "ce che Chechen", "ch cha Chamorro",
    "co cos Corsican", "cr cre Cree", "cs ces Czech", "cu chu Church Slavic", "cv chv Chuvash",
    "cy cym Welsh", "da dan Danish", "de deu German", "dv div Dhivehi", "dz dzo Dzongkha",
    "ee ewe Ewe", "el ell Greek", "en eng English", "eo epo Esperanto", "es spa Spanish",
    "et est Estonian", "eu eus Basque", "fa fas Persian", "ff ful Fulah", "fi fin Finnish",
    "fj fij Fijian", "fo fao Faroese", "fr fra French", "fy fry Western Frisian", "ga gle Irish",
    "gd gla Scottish Gaelic", "gl glg Galician", "gn grn Guarani", "gu guj Gujarati", "gv glv Manx",
    "ha hau Hausa", "he heb Hebrew", "hi hin Hindi", "ho hmo Hiri Motu", "hr hrv Croatian",
    "ht hat Haitian", "hu hun Hungarian", "hy hye Armenian", "hz her Herero", "ia ina Interlingua",
    "id ind Indonesian", "ie ile Interlingue", "ig ibo Igbo", "ii iii Sichuan Yi", "ik ipk Inupiaq",
    "io ido Ido", "is isl Icelandic", "it ita Italian", "iu iku Inuktitut", "ja jpn Japanese",
    "jv jav Javanese", "ka kat Georgian", "kg kon Kongo", "ki kik Kikuyu", "kj kua Kuanyama",
    "kk kaz Kazakh", "kl kal Kalaallisut", "km khm Khmer", "kn kan Kannada", "ko kor Korean",
    "kr kau Kanuri", "ks kas Kashmiri", "ku kur Kurdish", "kv kom Komi", "kw cor Cornish",
    "ky kir Kirghiz", "la lat Latin", "lb ltz Luxembourgish", "lg lug Ganda", "li lim Limburgan",
    "ln lin Lingala", "lo lao Lao", "lt lit Lithuanian", "lu lub Luba-Katanga", "lv lav Latvian",
    "mg mlg Malagasy", "mh mah Marshallese", "mi mri Maori", "mk mkd Macedonian",
    "ml mal Malayalam", "mn mon Mongolian", "mr mar Marathi", "ms msa Malay", "mt mlt Maltese",
    "my mya Burmese", "na nau Nauru", "nb nob Norwegian", "nd nde North Ndebele", "ne nep Nepali",
    "ng ndo Ndonga", "nl nld Dutch", "nn nno Norwegian Nynorsk", "nr nbl South Ndebele",
    "nv nav Navajo", "ny nya Nyanja", "oc oci Occitan", "oj oji Ojibwa", "om orm Oromo",
    "or ori Oriya", "os oss Ossetian", "pa pan Panjabi", "pi pli Pali", "pl pol Polish",
    "ps pus Pushto", "pt por Portuguese", "qu que Quechua", "rm roh Romansh", "rn run Rundi",
    "ro ron Romanian", "ru rus Russian", "rw kin Kinyarwanda", "sa san Sanskrit",
    "sc srd Sardinian", "sd snd Sindhi", "se sme Northern Sami", "sg sag Sango",
    "sh hbs Serbo-Croatian", "si sin Sinhala", "sk slk Slovak", "sl slv Slovenian", "sm smo Samoan",
    "sn sna Shona", "so som Somali", "sq sqi Albanian", "sr srp Serbian", "ss ssw Swati",
    "st sot Southern Sotho", "su sun Sundanese", "sv swe Swedish", "sw swa Swahili", "ta tam Tamil",
    "te tel Telugu", "tg tgk Tajik", "th tha Thai", "ti tir Tigrinya", "tk tuk Turkmen",
    "tl tgl Tagalog", "tn tsn Tswana", "to ton Tonga", "tr tur Turkish", "ts tso Tsonga",
    "tt tat Tatar", "tw twi Twi", "ty tah Tahitian", "ug uig Uighur", "uk ukr Ukrainian",
    "ur urd Urdu", "uz uzb Uzbek", "ve ven Venda", "vi vie Vietnamese", "vo vol Volapük",
    "wa wln Walloon", "wo wol Wolof", "xh xho Xhosa", "yi yid Yiddish", "yo yor Yoruba",
    "za zha Zhuang", "zh zho Chinese", "zu zul Zulu",
};

/* Other codes for some of them. NLLB and Marian name a group of dialects by its standard one. */
static const char *const synonyms[] = {
    "ar arb", "ay ayr", "az azj", "et ekk", "fa pes", "ff fuv", "kr knc", "ku kmr", "lv lvs",
    "mg plt", "mn khk", "ms zsm", "nb no", "nb nor", "ne npi", "om gaz", "or ory", "ps pbt",
    "qu quy", "sq als", "sw swh", "tl fil", "uz uzn", "yi ydd", "zh cmn",
};
// clang-format on

static void shorten(char *language, const char *const *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strncmp(rows[i] + LONG_AT, language, LONG_SIZE) == 0) {
            memcpy(language, rows[i], SHORT_SIZE);
            language[SHORT_SIZE] = '\0';
            return;
        }
    }
}

/* Moves the text's first part to `out`, if it has a size within the bounds. */
static bool take_part(const char **text, size_t least, size_t most, int (*recase)(int), char *out)
{
    const size_t size = strcspn(*text, "-_");
    if (size < least || size > most)
        return false;
    for (size_t i = 0; i < size; i++) {
        if (!isalnum((unsigned char)(*text)[i]))
            return false;
    }
    for (size_t i = 0; i < size; i++)
        out[i] = (char)recase((unsigned char)(*text)[i]);
    *text += size + ((*text)[size] && (*text)[size + 1]);
    return true;
}

bool language_code_parse(const char *text, LanguageCode *out)
{
    *out = (LanguageCode){0};
    if (!take_part(&text, SHORT_SIZE, LONG_SIZE, tolower, out->language))
        return false;
    shorten(out->language, languages, COUNT_OF(languages));
    shorten(out->language, synonyms, COUNT_OF(synonyms));
    if (take_part(&text, 4, 4, tolower, out->script))
        out->script[0] = (char)toupper((unsigned char)out->script[0]);
    take_part(&text, 2, 3, toupper, out->region);
    return *text == '\0';
}

LanguageLabel language_code_label(const LanguageCode *code)
{
    LanguageLabel label;
    snprintf(label.text, sizeof label.text, "%s%s%s%s%s", code->language, *code->script ? "-" : "",
             code->script, *code->region ? "-" : "", code->region);
    return label;
}

/* Chinese is commonly asked for by its region alone, which then decides the script. */
static const char *script_of(const LanguageCode *code)
{
    if (*code->script || strcmp(code->language, "zh") != 0)
        return code->script;
    return *code->region && strstr("TW HK MO", code->region) ? "Hant" : "Hans";
}

/* 2 for the same, 1 when either is left open, and 0 when they clash. */
static unsigned agreement(const char *asked, const char *offered)
{
    return strcmp(asked, offered) == 0 ? 2 : !*asked || !*offered;
}

unsigned language_code_fit(const LanguageCode *asked, const LanguageCode *offered)
{
    if (strcmp(asked->language, offered->language) != 0)
        return 0;
    const unsigned script = agreement(script_of(asked), script_of(offered));
    return script == 0 ? 0 : 3 * script + agreement(asked->region, offered->region);
}

const char *language_code_name(const LanguageCode *code)
{
    for (size_t i = 0; !code->language[SHORT_SIZE] && i < COUNT_OF(languages); i++) {
        if (strncmp(languages[i], code->language, SHORT_SIZE) == 0)
            return languages[i] + NAME_AT;
    }
    return NULL;
}
