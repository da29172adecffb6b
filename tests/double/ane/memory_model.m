/* Route A. */
#include "ane/classes.h"
#include "base/file.h"
#include "base/sha256.h"

@interface _ANEInMemoryModelDescriptor : DoubleObject {
  @public
    NSData *text;
    NSString *identifier;
}
@end

@interface _ANEInMemoryModel : DoubleObject {
    _ANEInMemoryModelDescriptor *descriptor;
    _ANEModel *model;
}
@end

static NSString *digest(NSData *data)
{
    ak_sha256 hash;
    ak_sha256_begin(&hash);
    if ([data length])
        ak_sha256_add(&hash, [data bytes], [data length]);
    return [[NSString stringWithUTF8String:ak_sha256_end(&hash).hex] uppercaseString];
}

/* The framework takes each file's first entry for its data, whatever the key. */
static NSData *join_weights(NSDictionary *weights)
{
    NSMutableData *joined = [NSMutableData dataWithLength:4];
    if (!DBL_ARE([weights allKeys], NSString) || !DBL_ARE([weights allValues], NSDictionary))
        return nil;
    for (NSString *path in [[weights allKeys] sortedArrayUsingSelector:@selector(compare:)]) {
        NSDictionary *file = [weights objectForKey:path];
        NSData *first_entry = [file objectForKey:[[file allKeys] firstObject]];
        if (!DBL_IS(first_entry, NSData))
            return nil;
        [joined appendData:first_entry];
    }
    return joined;
}

@implementation _ANEInMemoryModelDescriptor

+ (id)modelWithMILText:(NSData *)mil weights:(NSDictionary *)weights optionsPlist:(NSData *)options
{
    if (!DBL_ENTER() || !DBL_IS(mil, NSData) || !DBL_IS(weights, NSDictionary) ||
        !DBL_IS_OR_NIL(options, NSData))
        return nil;
    NSData *joined = join_weights(weights);
    if (!joined || dbl_strikes(DBL_DESCRIPTOR_NIL))
        return nil;
    _ANEInMemoryModelDescriptor *made = dbl_new(self);
    made->text = [mil retain];
    made->identifier = dbl_counted(
        [NSString stringWithFormat:@"%@_%@_%@", digest(mil), digest(joined), digest(options)]);
    return [made autorelease];
}

- (void)dispose
{
    [text release];
    [identifier release];
}

- (NSString *)hexStringIdentifier
{
    return identifier;
}

@end

@implementation _ANEInMemoryModel

+ (id)inMemoryModelWithDescriptor:(_ANEInMemoryModelDescriptor *)given
{
    if (!DBL_ENTER() || !DBL_IS(given, _ANEInMemoryModelDescriptor))
        return nil;
    _ANEInMemoryModel *made = dbl_new(self);
    made->descriptor = [given retain];
    NSString *folder = [NSTemporaryDirectory() stringByAppendingString:given->identifier];
    made->model = dbl_model_create(DBL_MEMORY, folder, given->identifier);
    return [made autorelease];
}

- (void)dispose
{
    [model release];
    [descriptor release];
}

- (NSString *)hexStringIdentifier
{
    return DBL_ENTER() ? descriptor->identifier : nil;
}

- (NSString *)localModelPath
{
    return dbl_lend([NSString stringWithUTF8String:model->folder]);
}

- (bool)compileWithQoS:(uint32_t)qos options:(NSDictionary *)options error:(NSError **)error
{
    if (!DBL_ENTER() || !dbl_check_call(options, qos, error))
        return false;
    NSString *path = [[self localModelPath] stringByAppendingString:@"/model.mil"];
    NSData *written = [NSData dataWithContentsOfFile:path];
    if (written && ![written isEqualToData:descriptor->text])
        return dbl_violation("%s is not the descriptor's text", [path UTF8String]);
    return dbl_model_compile(model, @"model.mil", error);
}

- (bool)loadWithQoS:(uint32_t)qos options:(NSDictionary *)options error:(NSError **)error
{
    return DBL_ENTER() && dbl_check_call(options, qos, error) && dbl_model_load(model, error);
}

- (bool)evaluateWithQoS:(uint32_t)qos
                options:(NSDictionary *)options
                request:(_ANERequest *)request
                  error:(NSError **)error
{
    return DBL_ENTER() && dbl_check_call(options, qos, error) &&
           dbl_evaluate(model, request, error);
}

- (bool)unloadWithQoS:(uint32_t)qos error:(NSError **)error
{
    if (!DBL_ENTER() || !dbl_check_call([NSDictionary dictionary], qos, error))
        return false;
    ak_path_remove(model->folder);
    return dbl_model_unload(model, error);
}

- (NSDictionary *)modelAttributes
{
    return DBL_ENTER() ? dbl_model_attributes(model) : nil;
}

- (bool)compiledModelExists
{
    return DBL_ENTER() && dbl_is_compiled(model->compiled);
}

- (void)purgeCompiledModel
{
    if (DBL_ENTER())
        dbl_purge(model->compiled);
}

- (id)model
{
    return model;
}

- (id)sharedConnection
{
    return [_ANEClient sharedConnection];
}

- (uint64_t)state
{
    return model->state;
}

- (int8_t)queueDepth
{
    return model->program ? DBL_QUEUE_DEPTH : 0;
}

- (bool)mapIOSurfacesWithRequest:(_ANERequest *)request
                  cacheInference:(bool)caches
                           error:(NSError **)error
{
    return DBL_ENTER() && DBL_IS(request, _ANERequest) && model->program && [request validate];
}

- (void)unmapIOSurfacesWithRequest:(_ANERequest *)request
{
    [self mapIOSurfacesWithRequest:request cacheInference:false error:NULL];
}

@end
