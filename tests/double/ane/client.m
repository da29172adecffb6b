/* Route B. */
#include "ane/classes.h"

static _ANEClient *shared;
static pthread_once_t once = PTHREAD_ONCE_INIT;

/* It is the framework's, and so not in the ledger. */
static void connect_once(void)
{
    shared = NSAllocateObject([_ANEClient class], 0, NSDefaultMallocZone());
}

static bool refuse_chaining(NSError **error)
{
    dbl_failure failure;
    dbl_fail(&failure, DBL_DOMAIN, 15, "Program chaining prepare error");
    return dbl_report(&failure, error);
}

#define CHECK_CALL()                                                                               \
    (DBL_ENTER() && DBL_IS(model, _ANEModel) && dbl_check_call(options, qos, error))

@implementation _ANEClient

+ (id)sharedConnection
{
    pthread_once(&once, connect_once);
    return DBL_ENTER() ? shared : nil;
}

- (oneway void)release
{
    if (NSDecrementExtraRefCountWasZero(self))
        dbl_violation("the shared connection was released without being retained");
}

- (bool)compileModel:(_ANEModel *)model
             options:(NSDictionary *)options
                 qos:(uint32_t)qos
               error:(NSError **)error
{
    if (!CHECK_CALL())
        return false;
    NSString *file = [options objectForKey:@"kANEFNetPlistFilenameKey"];
    if (file && [@"kANEFModelMIL" isEqual:[options objectForKey:@"kANEFModelType"]])
        return DBL_IS(file, NSString) && dbl_model_compile(model, file, error);
    dbl_failure failure;
    dbl_fail(&failure, DBL_DOMAIN ".espresso", -1, "Cannot load network 'model.espresso.net'");
    return dbl_report(&failure, error);
}

- (bool)loadModel:(_ANEModel *)model
          options:(NSDictionary *)options
              qos:(uint32_t)qos
            error:(NSError **)error
{
    return CHECK_CALL() && dbl_model_load(model, error);
}

- (bool)unloadModel:(_ANEModel *)model
            options:(NSDictionary *)options
                qos:(uint32_t)qos
              error:(NSError **)error
{
    return CHECK_CALL() && dbl_model_unload(model, error);
}

- (bool)evaluateWithModel:(_ANEModel *)model
                  options:(NSDictionary *)options
                  request:(_ANERequest *)request
                      qos:(uint32_t)qos
                    error:(NSError **)error
{
    return CHECK_CALL() && dbl_evaluate(model, request, error);
}

- (bool)doEvaluateDirectWithModel:(_ANEModel *)model
                          options:(NSDictionary *)options
                          request:(_ANERequest *)request
                              qos:(uint32_t)qos
                            error:(NSError **)error
{
    return CHECK_CALL() && dbl_evaluate(model, request, error);
}

- (bool)evaluateRealTimeWithModel:(_ANEModel *)model
                          options:(NSDictionary *)options
                          request:(_ANERequest *)request
                            error:(NSError **)error
{
    return [self evaluateWithModel:model options:options request:request qos:21 error:error];
}

- (bool)compiledModelExistsFor:(_ANEModel *)model
{
    return DBL_ENTER() && DBL_IS(model, _ANEModel) && dbl_is_compiled(model->compiled);
}

- (void)purgeCompiledModel:(_ANEModel *)model
{
    if (DBL_ENTER() && DBL_IS(model, _ANEModel))
        dbl_purge(model->compiled);
}

- (bool)compiledModelExistsMatchingHash:(NSString *)hash
{
    return DBL_ENTER() && DBL_IS(hash, NSString) &&
           dbl_is_compiled(dbl_compiled_path(DBL_MEMORY, [hash UTF8String]).text);
}

- (void)purgeCompiledModelMatchingHash:(NSString *)hash
{
    if (DBL_ENTER() && DBL_IS(hash, NSString))
        dbl_purge(dbl_compiled_path(DBL_MEMORY, [hash UTF8String]).text);
}

- (bool)mapIOSurfacesWithModel:(_ANEModel *)model
                       request:(_ANERequest *)request
                cacheInference:(bool)caches
                         error:(NSError **)error
{
    return DBL_ENTER() && DBL_IS(model, _ANEModel) && DBL_IS(request, _ANERequest) &&
           model->program && [request validate];
}

- (void)unmapIOSurfacesWithModel:(_ANEModel *)model request:(_ANERequest *)request
{
    [self mapIOSurfacesWithModel:model request:request cacheInference:false error:NULL];
}

- (bool)beginRealTimeTask
{
    return false;
}

- (bool)endRealTimeTask
{
    return false;
}

- (bool)prepareChainingWithModel:(_ANEModel *)model
                         options:(NSDictionary *)options
                     chainingReq:(id)request
                             qos:(uint32_t)qos
                           error:(NSError **)error
{
    return CHECK_CALL() && refuse_chaining(error);
}

- (bool)enqueueSetsWithModel:(_ANEModel *)model
                   outputSet:(id)set
                     options:(NSDictionary *)options
                         qos:(uint32_t)qos
                       error:(NSError **)error
{
    return CHECK_CALL() && refuse_chaining(error);
}

- (bool)buffersReadyWithModel:(_ANEModel *)model
                 inputBuffers:(id)buffers
                      options:(NSDictionary *)options
                          qos:(uint32_t)qos
                        error:(NSError **)error
{
    return CHECK_CALL() && refuse_chaining(error);
}

- (id)virtualClient
{
    return nil;
}

- (bool)isVirtualClient
{
    return false;
}

@end
