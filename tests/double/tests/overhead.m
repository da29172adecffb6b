/* Times one evaluation through anekit and as a bare message, in turns, with the double's compute
 * off. Prints one line a round: our nanoseconds, the bare ones, and our allocations.
 * Usage: overhead FOLDER ROUNDS, where FOLDER holds a model.mil from x to y. */
#include "base/clock.h"
#include "control.h"
#include "tests/bare.h"

#include <anekit/anekit.h>
#include <objc/message.h>

#define CALLS 20000
#define SURFACE_BYTES 65536

#define MUST(condition)                                                                            \
    if (!(condition))                                                                              \
    fprintf(stderr, "failed: %s\n", #condition), exit(1)

static size_t allocations;

/* The linker sends anekit's calls here, and not those of the double or of GNUstep. */
#define COUNT_CALLS(result, name, parameters, arguments)                                           \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters                                                                \
    {                                                                                              \
        __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);                                     \
        return __real_##name arguments;                                                            \
    }
COUNT_CALLS(void *, malloc, (size_t size), (size))
COUNT_CALLS(void *, calloc, (size_t count, size_t size), (count, size))
COUNT_CALLS(void *, realloc, (void *old, size_t size), (old, size))
COUNT_CALLS(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNT_CALLS(int, posix_memalign, (void **out, size_t alignment, size_t size),
            (out, alignment, size))

static anekit_request *our_request(const char *folder)
{
    anekit_device *device;
    anekit_module *module;
    anekit_program *program;
    anekit_request *request;
    char path[4096];
    snprintf(path, sizeof path, "%s/model.mil", folder);
    anekit_compile_options options = {sizeof options, .route = "client"};
    MUST(anekit_device_open("ane", NULL, &device, NULL) == ANEKIT_OK);
    MUST(anekit_module_load(path, NULL, &module, NULL) == ANEKIT_OK);
    MUST(anekit_device_compile(device, module, &options, &program, NULL) == ANEKIT_OK);
    MUST(anekit_request_create(program, &request, NULL) == ANEKIT_OK);
    MUST(anekit_request_buffer(request, "x", NULL));
    MUST(anekit_request_run(request, NULL) == ANEKIT_OK);
    anekit_program_destroy(program);
    anekit_module_destroy(module);
    anekit_device_destroy(device);
    return request;
}

static double time_ours(anekit_request *request)
{
    double began_ms = ak_now_ms();
    for (int i = 0; i < CALLS; i++)
        MUST(anekit_request_run(request, NULL) == ANEKIT_OK);
    return (ak_now_ms() - began_ms) * 1e6 / CALLS;
}

/* The least that a caller can do: one pool and one message. */
static double time_bare(id model, id request)
{
    id client = bare_client(), options = NO_OPTIONS;
    Class pools = [NSAutoreleasePool class];
    double began_ms = ak_now_ms();
    for (int i = 0; i < CALLS; i++) {
        id pool = [pools new], error = nil;
        MUST([client evaluateWithModel:model options:options request:request qos:QOS error:&error]);
        [pool release];
    }
    return (ak_now_ms() - began_ms) * 1e6 / CALLS;
}

int main(int argc, char **argv)
{
    MUST(argc == 3);
    NSAutoreleasePool *pool = [NSAutoreleasePool new];
    ane_double_set("compute=0");
    anekit_request *ours = our_request(argv[1]);
    MUST(allocations > 0);
    id model = bare_model(argv[1]);
    id request = bare_request(bare_surface(SURFACE_BYTES), bare_surface(SURFACE_BYTES), NUMBER(0));
    MUST(bare_compile(model, NULL) && bare_load(model, NULL));
    for (int round = 0; round < atoi(argv[2]); round++) {
        size_t before = allocations;
        double bare_ns = round % 2 ? time_bare(model, request) : 0, our_ns = time_ours(ours);
        bare_ns = round % 2 ? bare_ns : time_bare(model, request);
        printf("%.1f %.1f %zu\n", our_ns, bare_ns, allocations - before);
    }
    bare_unload(model);
    anekit_request_destroy(ours);
    [pool release];
    return 0;
}
