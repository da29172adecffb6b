#include "e5rt/handles.h"

static __thread char last_error[2048];

@implementation E5Handle

- (void)dispose
{
    [parent release];
}

@end

@implementation E5Operation

- (void)dispose
{
    for (size_t i = 0; i < procedure->port_count; i++)
        [buffers[i] release];
    free(buffers);
    dbl_unload(program);
    [super dispose];
}

@end

id e5_new(Class kind, id parent)
{
    E5Handle *handle = dbl_new(kind);
    handle->parent = [parent retain];
    return handle;
}

int32_t e5_refuse(const char *message)
{
    snprintf(last_error, sizeof last_error, "%s", message);
    return E5_FAILED;
}

int32_t e5_fail(const dbl_failure *failure)
{
    if (!failure->domain)
        return e5_refuse("");
    snprintf(last_error, sizeof last_error, "Error Domain=%s Code=%ld \"%s\" %s", failure->domain,
             failure->code, failure->text, failure->underlying);
    return E5_FAILED;
}

int32_t e5_release(id *handle, Class kind)
{
    E5_RULE(handle && (Class)*handle != kind, "an e5rt handle is released by its address");
    if (!dbl_check_class(*handle, kind, "handle"))
        return E5_FAILED;
    DESTROY(*handle);
    return E5_OK;
}

const char *e5rt_get_last_error_message(void)
{
    return last_error;
}
