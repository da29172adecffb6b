#include "core/failure.h"

#include "core/settings.h"

#include <stdarg.h>
#include <stdio.h>

bool dbl_fail(dbl_failure *failure, const char *domain, long code, const char *text)
{
    failure->domain = domain;
    failure->code = dbl_number(DBL_ERROR_CODE) ? dbl_number(DBL_ERROR_CODE) : code;
    snprintf(failure->text, sizeof failure->text, "%s", text);
    failure->underlying[0] = '\0';
    return false;
}

bool dbl_fail_because(dbl_failure *failure, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(failure->underlying, sizeof failure->underlying, format, args);
    va_end(args);
    return false;
}
