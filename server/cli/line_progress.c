#include "server/cli/line_progress.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/base/clock.h"

#define ERASE_LINE "\r\033[K"

enum {
    REDRAWS_PER_SECOND = 10
};

static size_t unread_size(void)
{
    struct stat status;
    const off_t position = lseek(STDIN_FILENO, 0, SEEK_CUR);
    const bool is_file = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    return is_file && position < status.st_size ? (size_t)(status.st_size - position) : 0;
}

LineProgress line_progress_start(void)
{
    LineProgress progress = {.unit = "line",
                             .is_wanted = isatty(STDERR_FILENO) && !isatty(STDIN_FILENO),
                             .size = unread_size(),
                             .started = clock_seconds()};
    line_progress_update(&progress, 0, 0);
    return progress;
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

void line_progress_update(LineProgress *progress, size_t lines, size_t bytes)
{
    const double now = clock_seconds();
    if (!progress->is_wanted ||
        (progress->is_shown && now - progress->drawn < 1.0 / REDRAWS_PER_SECOND))
        return;
    progress->is_shown = true;
    progress->drawn = now;
    const double seconds = now - progress->started;
    char rest[64] = "";
    if (bytes > 0 && bytes <= progress->size) {
        const double share = (double)bytes / (double)progress->size;
        const long left = (long)(seconds * (1 - share) / share + 0.5);
        snprintf(rest, sizeof rest, ", %d%%, %ld:%02ld left", (int)(100 * share), left / 60,
                 left % 60);
    }
    fprintf(stderr, ERASE_LINE "%zu %s%s, %.1f a second%s", lines, progress->unit, plural(lines),
            lines > 0 ? (double)lines / seconds : 0, rest);
}

void line_progress_hide(LineProgress *progress)
{
    if (progress->is_shown)
        fputs(ERASE_LINE, stderr);
    progress->is_shown = false;
}

void line_progress_end(LineProgress *progress, size_t lines)
{
    if (progress->is_wanted)
        fprintf(stderr, ERASE_LINE "%zu %s%s in %.1f s\n", lines, progress->unit, plural(lines),
                clock_seconds() - progress->started);
}
