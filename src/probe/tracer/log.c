/* The log: a JSON object a line, from every thread and process, in one file. */
#include "base/text.h"
#include "probe/tracer/tracer.h"

#include <anekit/probe.h>

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static char *log_path;

bool ak_trace_open_log(void)
{
    const char *path = getenv(ANEKIT_TRACE_LOG_VARIABLE);
    log_path = path && access(path, W_OK) == 0 ? strdup(path) : NULL;
    return log_path != NULL;
}

json_t *ak_trace_text(const char *text)
{
    json_t *value = text ? json_string(text) : json_null();
    if (value || !text)
        return value;
    ak_text ascii = {0};
    for (; *text; text++)
        ak_text_append(&ascii, (unsigned char)*text < 0x80 ? text : "?", 1);
    value = json_string(ak_text_string(&ascii));
    ak_text_free(&ascii);
    return value;
}

static json_int_t thread_number(void)
{
#ifdef __APPLE__
    uint64_t number = 0;
    pthread_threadid_np(NULL, &number);
    return (json_int_t)number;
#else
    return gettid();
#endif
}

/* One write to a file opened for appending needs no lock, and is there after a crash. A descriptor
 * that was kept open could be closed by the program and reused for a file of its own. */
void ak_trace_write(json_t *record, double time_ms)
{
    json_object_set_new(record, "pid", json_integer(getpid()));
    json_object_set_new(record, "tid", json_integer(thread_number()));
    json_object_set_new(record, "ms", json_real(time_ms));
    char *line = json_dumps(record, JSON_COMPACT);
    int file = line ? open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (file >= 0) {
        size_t length = strlen(line);
        line[length] = '\n';
        (void)!write(file, line, length + 1);
        close(file);
    }
    free(line);
    json_decref(record);
}
