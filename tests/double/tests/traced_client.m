/* A program for the tracer to look into. It knows nothing of anekit, and opens the framework late.
 *
 * Usage: traced_client FRAMEWORK MODEL_FOLDER ACT...
 * The model has one input and one output of at most SURFACE_BYTES. */
#include "tests/bare.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define SURFACE_BYTES 16384
#define THREAD_COUNT 4
#define CALLS_PER_THREAD 50
#define REQUIRE(condition)                                                                         \
    ((condition) || (fprintf(stderr, "not so: %s\n", #condition), exit(70), 0))

@interface NSObject (MoreAppleNeuralEngine)
+ (id)inMemoryModelWithDescriptor:(id)descriptor;
- (NSString *)localModelPath;
- (bool)compileWithQoS:(uint32_t)qos options:(id)options error:(id *)error;
- (bool)loadWithQoS:(uint32_t)qos options:(id)options error:(id *)error;
- (bool)evaluateWithQoS:(uint32_t)qos options:(id)options request:(id)request error:(id *)error;
- (bool)unloadWithQoS:(uint32_t)qos error:(id *)error;
- (bool)doEvaluateDirectWithModel:(id)model
                          options:(id)options
                          request:(id)request
                              qos:(uint32_t)qos
                            error:(id *)error;
- (bool)evaluateRealTimeWithModel:(id)model
                          options:(id)options
                          request:(id)request
                            error:(id *)error;
- (bool)processRequest:(id)request
                 model:(id)model
                   qos:(uint32_t)qos
                qIndex:(uint64_t)queue
         modelStringID:(uint64_t)identifier
               options:(id)options
           returnValue:(uint32_t *)value
                 error:(id *)error;
@end

static void *framework;
static const char *folder;

#define LATE(function) ((__typeof__(&(function)))dlsym(framework, #function))

id IOSurfaceCreate(NSDictionary *properties)
{
    return LATE(IOSurfaceCreate)(properties);
}

int32_t IOSurfaceLock(id surface, uint32_t options, uint32_t *seed)
{
    return LATE(IOSurfaceLock)(surface, options, seed);
}

int32_t IOSurfaceUnlock(id surface, uint32_t options, uint32_t *seed)
{
    return LATE(IOSurfaceUnlock)(surface, options, seed);
}

void *IOSurfaceGetBaseAddress(id surface)
{
    return LATE(IOSurfaceGetBaseAddress)(surface);
}

static id new_request(void)
{
    return bare_request(bare_surface(SURFACE_BYTES), bare_surface(2 * SURFACE_BYTES), NUMBER(0));
}

static id loaded_model(void)
{
    id model = bare_model(folder);
    REQUIRE(bare_compile(model, NULL) && bare_load(model, NULL));
    return model;
}

static void act_client(void)
{
    id model = loaded_model();
    REQUIRE(bare_evaluate(model, new_request(), NULL) && bare_unload(model));
}

static void act_memory(void)
{
    NSString *source = [NSString stringWithUTF8String:folder];
    NSData *text = [NSData dataWithContentsOfFile:[source stringByAppendingString:@"/model.mil"]];
    id descriptor = [NSClassFromString(@"_ANEInMemoryModelDescriptor") modelWithMILText:text
                                                                                weights:NO_OPTIONS
                                                                           optionsPlist:nil];
    id model = [NSClassFromString(@"_ANEInMemoryModel") inMemoryModelWithDescriptor:descriptor];
    REQUIRE([[NSFileManager defaultManager] copyPath:source
                                              toPath:[model localModelPath]
                                             handler:nil]);
    REQUIRE([model compileWithQoS:9 options:NO_OPTIONS error:NULL]);
    REQUIRE([model loadWithQoS:17 options:NO_OPTIONS error:NULL]);
    REQUIRE([model evaluateWithQoS:25 options:NO_OPTIONS request:new_request() error:NULL]);
    REQUIRE([model unloadWithQoS:33 error:NULL]);
}

static void act_shortcuts(void)
{
    id model = loaded_model(), request = new_request(), client = bare_client();
    REQUIRE([client doEvaluateDirectWithModel:model
                                      options:NO_OPTIONS
                                      request:request
                                          qos:25
                                        error:NULL]);
    REQUIRE([client evaluateRealTimeWithModel:model options:NO_OPTIONS request:request error:NULL]);
    uint32_t value = 0;
    id program = [[NSClassFromString(@"_ANEProgramForEvaluation") new] autorelease];
    REQUIRE([program processRequest:request
                              model:model
                                qos:33
                             qIndex:3
                      modelStringID:40
                            options:NO_OPTIONS
                        returnValue:&value
                              error:NULL]);
    REQUIRE(value == 43 && bare_unload(model));
}

static void *evaluate_often(void *model)
{
    NSAutoreleasePool *pool = [NSAutoreleasePool new];
    id request = new_request();
    for (int i = 0; i < CALLS_PER_THREAD; i++)
        REQUIRE(bare_evaluate(model, request, NULL));
    [pool release];
    return NULL;
}

static void act_threads(void)
{
    id model = loaded_model();
    pthread_t threads[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++)
        REQUIRE(pthread_create(&threads[i], NULL, evaluate_often, model) == 0);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    REQUIRE(bare_unload(model));
}

static void act_refused(void)
{
    NSError *error = nil;
    REQUIRE(!bare_compile(bare_model(folder), &error));
    printf("error %ld\n", (long)[error code]);
}

/* The double aborts inside the second load. */
static void act_crash(void)
{
    bare_load(loaded_model(), NULL);
}

static void act_fork(void)
{
    pid_t child = fork();
    if (child == 0) {
        closefrom(STDERR_FILENO + 1);
        REQUIRE(chdir("/") == 0);
        act_client();
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void act_wait(void)
{
    puts("waiting");
    fflush(stdout);
    sleep(60);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } acts[] = {{"client", act_client},   {"memory", act_memory},   {"shortcuts", act_shortcuts},
                {"threads", act_threads}, {"refused", act_refused}, {"crash", act_crash},
                {"fork", act_fork},       {"wait", act_wait}};
    REQUIRE(argc >= 3 && (framework = dlopen(argv[1], RTLD_NOW)));
    folder = argv[2];
    for (int at = 3; at < argc; at++) {
        NSAutoreleasePool *pool = [NSAutoreleasePool new];
        for (size_t i = 0; i < sizeof acts / sizeof *acts; i++)
            if (strcmp(argv[at], acts[i].name) == 0)
                acts[i].run();
        [pool release];
    }
    return 0;
}
