/* Route B as an Objective-C program would call it, with nothing of anekit's in between. */
#ifndef DOUBLE_TESTS_BARE_H
#define DOUBLE_TESTS_BARE_H

#import <Foundation/Foundation.h>

#include <stdbool.h>

#define QOS 21
#define NUMBER(value) [NSNumber numberWithLongLong:(value)]
#define LIST(...) [NSArray arrayWithObjects:__VA_ARGS__, nil]
#define NO_OPTIONS [NSDictionary dictionary]

@interface NSObject (AppleNeuralEngine)
+ (id)sharedConnection;
+ (id)modelAtURL:(id)url key:(id)key;
+ (id)objectWithIOSurface:(struct __IOSurface *)surface;
+ (id)requestWithInputs:(id)inputs
           inputIndices:(id)inputIndices
                outputs:(id)outputs
          outputIndices:(id)outputIndices
         procedureIndex:(id)procedure;
+ (id)modelWithMILText:(id)text weights:(id)weights optionsPlist:(id)options;
- (id)hexStringIdentifier;
- (id)modelAttributes;
- (bool)compileModel:(id)model options:(id)options qos:(uint32_t)qos error:(id *)error;
- (bool)loadModel:(id)model options:(id)options qos:(uint32_t)qos error:(id *)error;
- (bool)unloadModel:(id)model options:(id)options qos:(uint32_t)qos error:(id *)error;
- (bool)evaluateWithModel:(id)model
                  options:(id)options
                  request:(id)request
                      qos:(uint32_t)qos
                    error:(id *)error;
- (void)setCompletionHandler:(void *)block;
@end

id IOSurfaceCreate(NSDictionary *properties);
int32_t IOSurfaceLock(id surface, uint32_t options, uint32_t *seed);
int32_t IOSurfaceUnlock(id surface, uint32_t options, uint32_t *seed);
void *IOSurfaceGetBaseAddress(id surface);

/* Results are autoreleased. */
id bare_client(void);
id bare_model(const char *folder);
bool bare_compile(id model, NSError **error);
bool bare_load(id model, NSError **error);
bool bare_unload(id model);
/* Zeroed. */
id bare_surface(size_t size_bytes);
/* For a program with one input and one output. */
id bare_request(id input, id output, id procedure);
bool bare_evaluate(id model, id request, NSError **error);

#endif
