/* Route C's handles. Each is a counted object, so the same checks apply to it. */
#ifndef DOUBLE_E5RT_HANDLES_H
#define DOUBLE_E5RT_HANDLES_H

#include "ane/daemon.h"
#include "system/surface.h"

#define E5_OK 0
#define E5_FAILED 1

/* Owns `parent`, the handle that it was made from. */
@interface E5Handle : DoubleObject {
  @public
    id parent;
}
@end

/* Its parent is the function's options. */
@interface E5Operation : E5Handle {
  @public
    dbl_program *program;
    const dbl_procedure *procedure;
    id *buffers; /* by port */
    bool was_encoded, needs_preparing;
    int streams; /* that it is encoded in */
}
@end

id e5_new(Class kind, id parent);
int32_t e5_fail(const dbl_failure *failure);
int32_t e5_refuse(const char *message);
int32_t e5_release(id *handle, Class kind);

#define E5_CHECK(handle, kind)                                                                     \
    if (!DBL_IS(handle, kind))                                                                     \
    return E5_FAILED

#define E5_RULE(condition, ...)                                                                    \
    if (!(condition) && !dbl_violation(__VA_ARGS__))                                               \
    return E5_FAILED

#define E5_RELEASE(name, kind)                                                                     \
    int32_t e5rt_##name##_release(id *handle)                                                      \
    {                                                                                              \
        return e5_release(handle, [kind class]);                                                   \
    }

#define E5_CLASS(name, ...)                                                                        \
    @interface name : E5Handle {                                                                   \
      @public                                                                                      \
        __VA_ARGS__                                                                                \
    }                                                                                              \
    @end                                                                                           \
    @implementation name                                                                           \
    @end

#endif
