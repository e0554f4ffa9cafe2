#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "config/version.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "server/cli/commands.h"
#include "server/standard_streams.h"

static const struct {
    const char *name;
    Command *run;
} commands[] = {
    {"serve", command_serve},
    {"run", command_run},
    {"chat", command_chat},
    {"translate", command_translate},
    {"transcribe", command_transcribe},
    {"inspect", command_inspect},
    {"pull", command_pull},
    {"health", command_health},
};

static const char usage[] =
    "Usage:\n"
    "  beamd serve [NAME=]SOURCE...   serve models over HTTP\n"
    "  beamd run SOURCE [TEXT]        run a model on TEXT, or on each line of stdin\n"
    "  beamd chat SOURCE [TEXT]       answer TEXT, or converse, a turn for each line of stdin\n"
    "  beamd translate SOURCE [FILE]  translate a document, or stdin, to the language of --to\n"
    "  beamd transcribe SOURCE FILE   write down what is said in one recording or several\n"
    "  beamd inspect SOURCE           show a model's inputs, outputs, size and operators\n"
    "  beamd pull HUB_ID              download a model into the Hugging Face cache\n"
    "  beamd health                   exit 0 when the local server is ready\n"
    "\n"
    "A SOURCE is a checkpoint or pipeline folder, an .onnx file, or a hub id:\n"
    "ORG/NAME[@REVISION][:FILE].\n"
    "\n"
    "Examples:\n"
    "  beamd serve google-t5/t5-small\n"
    "  beamd translate google-t5/t5-small --to de README.md > README.de.md\n"
    "  beamd transcribe openai/whisper-base talk.mp3 --format srt > talk.srt\n"
    "  beamd run google-t5/t5-small 'translate English to German: Hello.' --num-beams 4\n"
    "  beamd run google-t5/t5-small --prefix 'translate English to French: ' < en.txt > fr.txt\n"
    "  beamd run google-t5/t5-small 'translate English to German: The car is red.' \\\n"
    "      --num-beams 4 --force-words Wagen --bad-words Auto --bad-words Fahrzeug\n"
    "  beamd run google/flan-t5-small --prefix 'Is this review positive? ' \\\n"
    "      --choices yes --choices no < reviews.txt\n"
    "  beamd run openai-community/gpt2 'Once upon a time' --do-sample --seed 7 --stop '\"\\n\"'\n"
    "  beamd run sentence-transformers/all-MiniLM-L6-v2 < texts.txt > vectors.jsonl\n"
    "  beamd run cross-encoder/ms-marco-MiniLM-L6-v2 --query 'Who wrote Emma?' < passages.txt\n"
    "  beamd run model.onnx --keep id < rows.csv > scores.csv\n"
    "  beamd run model.onnx --input x=x.npy --input 'ids=[[1, 2, 3]]'\n"
    "\n"
    "Options of run and inspect:\n"
    "  --input NAME=VALUE         run: a tensor, as a .npy file, a .json file or JSON\n"
    "  --PARAMETER VALUE          run: any generation parameter, such as --max-new-tokens 50;\n"
    "                             VALUE is text or JSON, and a list's flag may be repeated\n"
    "  --columns NAME,...         run: the columns of a table that the model takes, in its order\n"
    "  --keep NAME,...            run: columns of a table to copy to the output\n"
    "  --decimal MARK             run: a table's decimal mark, . or , where it is unclear\n"
    "  --profile                  run: print time by operator, beside the roofline\n"
    "  --tensor NAME              inspect: print one of an ONNX model's constants\n"
    "  --full                     print large tensors whole\n"
    "  --indices                  print each element with its index\n"
    "\n"
    "Options of chat, which also takes --PARAMETER VALUE:\n"
    "  --system TEXT              the system prompt\n"
    "\n"
    "Options of translate, which also takes --PARAMETER VALUE:\n"
    "  --to CODE                  the target language, such as de\n"
    "  --from CODE                the source language, where several lead to the target\n"
    "  --format NAME              text, html, markdown, srt, vtt or po; else by FILE's extension\n"
    "  --glossary FILE            source and target terms, as CSV or TSV\n"
    "\n"
    "Options of transcribe, which also takes --PARAMETER VALUE:\n"
    "  --language CODE            the spoken language, such as de; else it is detected\n"
    "  --task translate           write English, whatever is spoken\n"
    "  --prompt TEXT              names and spellings to expect\n"
    "  --format NAME              text, srt, vtt, json or verbose_json\n"
    "  --allow-damaged            transcribe what is left of a cut or damaged file\n"
    "\n"
    "Options of health:\n"
    "  --flags-of PID             find the server by the flags of this process\n"
    "\n"
    "Settings (--max-queue is also BEAMD_MAX_QUEUE, and \"max_queue\" in the file of --config):\n";

static void print_help(FILE *out)
{
    fputs(usage, out);
    settings_print_help(out);
}

static bool run_command(Arguments *arguments, Error *err)
{
    const char *name = arguments->words[0];
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) != 0)
            continue;
        Arguments rest = *arguments;
        rest.words++;
        rest.word_count--;
        Settings settings;
        bool ok = settings_load(&rest, &settings, err);
        if (ok) {
            mem_tune(settings_bytes_in_flight(&settings, 0));
            ok = commands[i].run(&settings, &rest, err);
        }
        settings_free(&settings);
        return ok;
    }
    return error_set(err, ERR_INVALID, "unknown command '%s'; --help lists the commands", name);
}

static bool dispatch(Arguments *arguments, Error *err)
{
    const bool has_command = arguments->word_count > 0;
    if (arguments_take(arguments, "version")) {
        puts("beamd " BEAMD_VERSION);
    } else if (arguments_take(arguments, "help") ||
               (has_command && strcmp(arguments->words[0], "help") == 0)) {
        print_help(stdout);
    } else if (!has_command) {
        print_help(stderr);
        return error_set(err, ERR_INVALID, "name a command");
    } else {
        return run_command(arguments, err);
    }
    return true;
}

static void exit_on_signal(int number)
{
    _exit(128 + number);
}

int main(int argc, char **argv)
{
    static const char *const switches[] = {"help",    "version",       "full", "indices",
                                           "profile", "allow_damaged", NULL};
    /* A container's first process gets only the signals that it handles. */
    if (getpid() == 1) {
        signal(SIGINT, exit_on_signal);
        signal(SIGTERM, exit_on_signal);
    }
    tzset(); /* before any thread: libmicrohttpd and libzip both read the time zone */
    Arguments arguments = {0};
    Error err;
    const bool ok = standard_streams_open(&err) &&
                    arguments_parse(argc - 1, argv + 1, switches, &arguments, &err) &&
                    dispatch(&arguments, &err) && flush_text(&(Buffer){0}, &err);
    arguments_free(&arguments);
    if (!ok)
        fprintf(stderr, "beamd: %s\n", err.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
