#include "server/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "api/codec/json_writer.h"
#include "server/log_writer.h"

static bool is_json;
static bool logs_all_requests;
static bool logs_error_replies;

typedef struct {
    char text[32];
} Stamp;

static Stamp stamp_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm fields;
    Stamp stamp;
    const size_t size =
        strftime(stamp.text, sizeof stamp.text, "%FT%T", gmtime_r(&now.tv_sec, &fields));
    snprintf(stamp.text + size, sizeof stamp.text - size, ".%03ldZ", now.tv_nsec / 1000000);
    return stamp;
}

static Buffer open_record(const char *level, const char *message, size_t size)
{
    Buffer record = {0};
    if (!is_json) {
        buffer_append(&record, message, size);
        return record;
    }
    buffer_printf(&record, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":", stamp_now().text,
                  level);
    json_put_string(&record, message, size);
    return record;
}

static void close_record(Buffer *record)
{
    buffer_append_text(record, is_json ? "}\n" : "\n");
    if (record->failed)
        log_dropped_lines++;
    else
        log_writer_put(record->data, record->size);
    buffer_free(record);
}

/* What is not written through this file: downloads' progress, and the message of a failed start. */
static ssize_t wrap_lines(void *cookie, const char *text, size_t size)
{
    static const char failure[] = "beamd: ";
    (void)cookie;
    for (const char *line = text, *end; line < text + size; line = end + 1) {
        end = memchr(line, '\n', (size_t)(text + size - line));
        end = end ? end : text + size;
        const size_t length = (size_t)(end - line);
        const bool fails = length >= strlen(failure) && memcmp(line, failure, strlen(failure)) == 0;
        Buffer record = open_record(fails ? "error" : "info", line, length);
        close_record(&record);
    }
    return (ssize_t)size;
}

static void report_loss(size_t lines)
{
    log_error("%zu lines of the log were dropped, as stderr did not take them", lines);
}

bool log_start(const Settings *settings, Error *err)
{
    is_json = strcmp(settings->log_format, "json") == 0;
    logs_all_requests = strcmp(settings->log_requests, "all") == 0;
    logs_error_replies = strcmp(settings->log_requests, "errors") == 0;
    if (!log_writer_start(report_loss, err))
        return false;
    atexit(log_writer_flush);
    /* A download draws its progress on a terminal, and holds up only itself there. */
    if (!is_json && isatty(STDERR_FILENO))
        return true;
    FILE *wrapper = fopencookie(NULL, "w", (cookie_io_functions_t){.write = wrap_lines});
    if (!wrapper)
        return error_set(err, ERR_NO_MEMORY, "out of memory");
    setlinebuf(wrapper);
    stderr = wrapper;
    return true;
}

void log_at_level(const char *level, const char *format, ...)
{
    char text[4096];
    const int start = is_json ? 0 : snprintf(text, sizeof text, "%s ", stamp_now().text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + start, sizeof text - (size_t)start, format, arguments);
    va_end(arguments);
    for (char *at = text; !is_json && *at; at++) {
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    }
    Buffer record = open_record(level, text, strlen(text));
    close_record(&record);
}

/* An error's message may quote the request, so the log has only its kind. */
static const char *fault_of(const Exchange *exchange)
{
    switch (exchange->failure) {
    case ERR_NO_MEMORY:
        return "request failed for lack of memory";
    case ERR_SYSTEM:
    case ERR_BAD_MODEL:
        return "request failed with an internal error";
    default:
        return NULL;
    }
}

void log_request(const Exchange *exchange)
{
    const RequestStats *stats = &exchange->stats;
    const Route *route = exchange->route;
    const char *fault = fault_of(exchange);
    const bool is_error = stats->status >= 400 && !(route && route->flags & ROUTE_PUBLIC);
    if (!fault && !logs_all_requests && !(logs_error_replies && is_error))
        return;

    const char *message = fault ? fault : "request";
    const char *model = exchange->served.stats ? exchange->served.stats->name : NULL;
    const RouteName name = route_name(route);
    if (!is_json) {
        log_line("%s: id=%s route=%s status=%u seconds=%.6f%s%s", message, stats->id, name.text,
                 stats->status, stats->seconds, model ? " model=" : "", model ? model : "");
        return;
    }
    Buffer record = open_record(fault ? "error" : "info", message, strlen(message));
    json_put_member(&record, "id", stats->id);
    json_put_member(&record, "route", name.text);
    buffer_printf(&record, ",\"status\":%u,\"seconds\":%.6f", stats->status, stats->seconds);
    json_put_member(&record, "model", model);
    close_record(&record);
}
