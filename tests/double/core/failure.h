/* An error as Apple's daemon reports it, before it becomes an NSError or an e5rt message. */
#ifndef DOUBLE_FAILURE_H
#define DOUBLE_FAILURE_H

#include <stdbool.h>

#define DBL_DOMAIN "com.apple.appleneuralengine"

typedef struct dbl_failure {
    const char *domain; /* NULL: the call fails without an error */
    long code;
    char text[256];
    char underlying[1024]; /* empty for none */
} dbl_failure;

/* Both return false. The setting "error-code" replaces `code`. */
bool dbl_fail(dbl_failure *failure, const char *domain, long code, const char *text);
bool dbl_fail_because(dbl_failure *failure, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
