#include "tests/bare.h"

id bare_client(void)
{
    return [NSClassFromString(@"_ANEClient") sharedConnection];
}

id bare_model(const char *folder)
{
    NSURL *url = [NSURL fileURLWithPath:[NSString stringWithUTF8String:folder] isDirectory:YES];
    return [NSClassFromString(@"_ANEModel") modelAtURL:url key:@"key"];
}

bool bare_compile(id model, NSError **error)
{
    NSDictionary *options =
        [NSDictionary dictionaryWithObjects:LIST(@"kANEFModelMIL", @"model.mil")
                                    forKeys:LIST(@"kANEFModelType", @"kANEFNetPlistFilenameKey")];
    return [bare_client() compileModel:model options:options qos:QOS error:error];
}

bool bare_load(id model, NSError **error)
{
    return [bare_client() loadModel:model options:NO_OPTIONS qos:QOS error:error];
}

bool bare_unload(id model)
{
    return [bare_client() unloadModel:model options:NO_OPTIONS qos:QOS error:NULL];
}

id bare_surface(size_t size_bytes)
{
    NSNumber *size = NUMBER(size_bytes);
    id surface = IOSurfaceCreate([NSDictionary
        dictionaryWithObjects:LIST(size, NUMBER(1), NUMBER(1), size, size)
                      forKeys:LIST(@"IOSurfaceWidth", @"IOSurfaceHeight",
                                   @"IOSurfaceBytesPerElement", @"IOSurfaceBytesPerRow",
                                   @"IOSurfaceAllocSize")]);
    IOSurfaceLock(surface, 0, NULL);
    memset(IOSurfaceGetBaseAddress(surface), 0, size_bytes);
    IOSurfaceUnlock(surface, 0, NULL);
    return [surface autorelease];
}

id bare_request(id input, id output, id procedure)
{
    Class wrapper = NSClassFromString(@"_ANEIOSurfaceObject");
    return [NSClassFromString(@"_ANERequest")
        requestWithInputs:LIST([wrapper objectWithIOSurface:(void *)input])
             inputIndices:LIST(NUMBER(0))
                  outputs:LIST([wrapper objectWithIOSurface:(void *)output])
            outputIndices:LIST(NUMBER(0))
           procedureIndex:procedure];
}

bool bare_evaluate(id model, id request, NSError **error)
{
    return [bare_client() evaluateWithModel:model
                                    options:NO_OPTIONS
                                    request:request
                                        qos:QOS
                                      error:error];
}
