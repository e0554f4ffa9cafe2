#include "server/hub/progress.h"

#include <unistd.h>

#include "engine/base/clock.h"

enum {
    BAR_WIDTH = 20,
    REDRAWS_PER_SECOND = 10,
    LARGE_FILE = 50 * 1000 * 1000, /* gets a plain line at each quarter */
};

typedef struct {
    char text[32];
} SizeText;

static SizeText size_text(double bytes)
{
    const double unit = bytes < 1e6 ? 1e3 : bytes < 1e9 ? 1e6 : 1e9;
    SizeText size;
    snprintf(size.text, sizeof size.text, "%.1f %s", bytes / unit,
             unit == 1e3   ? "kB"
             : unit == 1e6 ? "MB"
                           : "GB");
    return size;
}

/* How many of `parts` equal parts are done. */
static int parts_done(const Progress *progress, int parts)
{
    if (progress->done >= progress->size)
        return parts;
    return (int)((double)progress->done / (double)progress->size * parts);
}

static void draw(Progress *progress)
{
    progress->drawn = clock_seconds();
    const double seconds = progress->drawn - progress->started;
    const double rate = seconds > 0 ? (double)(progress->done - progress->first) / seconds : 0;
    fprintf(progress->stream, "\r%-24.24s [%-*.*s] %3d%% of %s, %s/s\033[K", progress->name,
            BAR_WIDTH, parts_done(progress, BAR_WIDTH), "####################",
            parts_done(progress, 100), size_text((double)progress->size).text,
            size_text(rate).text);
}

Progress progress_start(FILE *stream, const char *name, int64_t done, int64_t size)
{
    Progress progress = {
        .stream = stream,
        .name = name,
        .size = size,
        .first = done,
        .done = done,
        .started = clock_seconds(),
        .on_terminal = isatty(fileno(stream)),
    };
    if (progress.on_terminal)
        draw(&progress);
    else
        fprintf(stream, "%s %s (%s)\n", done > 0 ? "Resuming" : "Downloading", name,
                size_text((double)size).text);
    return progress;
}

void progress_update(Progress *progress, int64_t done)
{
    const int quarters_before = parts_done(progress, 4);
    progress->done = done;
    if (progress->on_terminal) {
        if (clock_seconds() - progress->drawn >= 1.0 / REDRAWS_PER_SECOND)
            draw(progress);
    } else if (progress->size >= LARGE_FILE && parts_done(progress, 4) > quarters_before) {
        fprintf(progress->stream, "  %d%% of %s\n", 25 * parts_done(progress, 4), progress->name);
    }
}

void progress_end(Progress *progress)
{
    if (!progress->on_terminal)
        return;
    draw(progress);
    fputc('\n', progress->stream);
}
