/* A model's life: compiled, loaded, unloaded. */
#include "ane/classes.h"

#include <unistd.h>

@implementation _ANEModel

+ (id)modelAtURL:(NSURL *)url key:(NSString *)key
{
    if (!DBL_ENTER() || !DBL_IS(url, NSURL) || !DBL_IS(key, NSString))
        return nil;
    NSString *name = [NSString stringWithFormat:@"%@\n%@", [url path], key];
    return [dbl_model_create(DBL_CLIENT, [url path], name) autorelease];
}

- (void)dispose
{
    if (program) {
        dbl_violation("the model in %s was freed while it was loaded", folder);
        dbl_unload(program);
    }
    [attributes release];
    free(folder);
    free(compiled);
}

- (NSDictionary *)modelAttributes
{
    return DBL_ENTER() ? dbl_model_attributes(self) : nil;
}

- (uint64_t)state
{
    return state;
}

- (int8_t)queueDepth
{
    return program ? DBL_QUEUE_DEPTH : 0;
}

- (uint64_t)programHandle
{
    return (uintptr_t)program;
}

- (id)program
{
    return nil;
}

- (NSString *)cacheURLIdentifier
{
    return dbl_lend([NSString stringWithUTF8String:strrchr(compiled, '/') + 1]);
}

- (uint32_t)perfStatsMask
{
    return stats_mask;
}

- (void)setPerfStatsMask:(uint32_t)mask
{
    stats_mask = mask;
}

@end

_ANEModel *dbl_model_create(dbl_route route, NSString *folder, NSString *name)
{
    _ANEModel *model = dbl_new([_ANEModel class]);
    model->route = route;
    model->folder = dbl_need(strdup([folder UTF8String]));
    model->compiled = dbl_need(strdup(dbl_compiled_path(route, [name UTF8String]).text));
    model->state = DBL_STATE_NEW;
    return model;
}

NSDictionary *dbl_model_attributes(const _ANEModel *model)
{
    return dbl_strikes(DBL_ATTRIBUTES_NIL) ? nil : model->attributes;
}

bool dbl_check_call(NSDictionary *options, uint32_t qos, NSError **error)
{
    if (qos != 9 && qos != 17 && qos != 21 && qos != 25 && qos != 33)
        return dbl_violation("%u is no quality of service", qos);
    if (error && *error)
        return dbl_violation("the error slot was not cleared, and a failure may leave it alone");
    return DBL_IS(options, NSDictionary);
}

bool dbl_model_compile(_ANEModel *model, NSString *file, NSError **error)
{
    dbl_failure failure;
    bool is_done = dbl_compile(dbl_join(model->folder, [file UTF8String]).text, model->route,
                               model->compiled, &failure);
    model->state = is_done ? DBL_STATE_COMPILED : DBL_STATE_FAILED;
    return is_done || dbl_report(&failure, error);
}

bool dbl_model_load(_ANEModel *model, NSError **error)
{
    dbl_failure failure;
    if (model->program)
        return dbl_violation("the model in %s was loaded twice", model->folder);
    if (model->route == DBL_CLIENT && access(model->folder, F_OK) != 0)
        dbl_fail(&failure, DBL_DOMAIN, 16, "The model's folder does not exist");
    else
        model->program = dbl_load(model->compiled, model->route, &failure);
    model->state = model->program ? DBL_STATE_LOADED : DBL_STATE_FAILED;
    if (!model->program)
        return dbl_report(&failure, error);
    model->attributes = dbl_counted(dbl_attributes(model->program));
    return true;
}

bool dbl_model_unload(_ANEModel *model, NSError **error)
{
    if (!model->program)
        return dbl_violation("the model in %s was unloaded without being loaded", model->folder);
    if (dbl_in_flight(model->program))
        return dbl_violation("the model in %s was unloaded with requests in flight", model->folder);
    if (model->route == DBL_CLIENT && access(model->folder, F_OK) != 0)
        dbl_violation("%s was removed while its model was loaded", model->folder);
    dbl_unload(model->program);
    model->program = NULL;
    model->state = DBL_STATE_COMPILED;
    DESTROY(model->attributes);
    if (!dbl_strikes(DBL_UNLOAD_FAILS))
        return true;
    dbl_failure failure;
    dbl_fail(&failure, DBL_DOMAIN, 3, "Program unload timed out");
    return dbl_report(&failure, error);
}
