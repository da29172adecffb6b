/* A GPU kernel writes a tensor and the Neural Engine squares it, in the same pages. A shared event
 * orders the two, so the CPU neither copies nor waits between them.
 *
 * It is plain C, so it sends Metal's messages by hand; in Objective-C or Swift, bridge the pointers
 * that anekit/ane.h returns. */
#include <anekit/anekit.h>

#include <dlfcn.h>
#include <stdio.h>

enum {
    ROWS = 32,
    COLUMNS = 40,
    WRITTEN = 1, /* the event's value once the GPU has finished */
    TIMEOUT_MS = 10000,
};

static const char kernel[] =
    "kernel void fill(device half *x [[buffer(0)]], constant uint &row [[buffer(1)]],\n"
    "                 uint2 at [[thread_position_in_grid]])\n"
    "{ x[at.y * row + at.x] = half((at.x + at.y) % 16); }\n";

typedef void *id;
typedef struct grid {
    uint64_t width, height, depth;
} grid;

static void (*send_message)(void);
static void *(*selector)(const char *);
static id (*find_class)(const char *);
static void *(*push_pool)(void);
static void (*pop_pool)(void *);

/* objc_msgSend must be cast to each method's exact type. A message to nil gives nil. */
#define GET(self, name) ((id(*)(id, void *))send_message)((self), selector(name))
#define TELL(self, name) ((void (*)(id, void *))send_message)((self), selector(name))
#define SEND(type, self, name, ...) ((type)send_message)((self), selector(name), __VA_ARGS__)

static bool open_runtime(void)
{
    void *runtime = dlopen("/usr/lib/libobjc.A.dylib", RTLD_NOW);
    return runtime && (*(void **)&send_message = dlsym(runtime, "objc_msgSend")) &&
           (*(void **)&selector = dlsym(runtime, "sel_registerName")) &&
           (*(void **)&find_class = dlsym(runtime, "objc_getClass")) &&
           (*(void **)&push_pool = dlsym(runtime, "objc_autoreleasePoolPush")) &&
           (*(void **)&pop_pool = dlsym(runtime, "objc_autoreleasePoolPop"));
}

static id string(const char *text)
{
    return SEND(id(*)(id, void *, const char *), find_class("NSString"),
                "stringWithUTF8String:", text);
}

static id make_pipeline(id gpu)
{
    id library = SEND(id(*)(id, void *, id, id, id *), gpu,
                      "newLibraryWithSource:options:error:", string(kernel), NULL, NULL);
    id function = SEND(id(*)(id, void *, id), library, "newFunctionWithName:", string("fill"));
    id pipeline = NULL;
    if (function)
        pipeline = SEND(id(*)(id, void *, id, id *), gpu,
                        "newComputePipelineStateWithFunction:error:", function, NULL);
    TELL(function, "release");
    TELL(library, "release");
    return pipeline;
}

/* Commits the kernel, and returns without waiting for it. */
static bool start_gpu(id buffer, uint32_t row_elements, id event)
{
    if (!open_runtime()) {
        fputs("error: this example needs Apple's Objective-C runtime\n", stderr);
        return false;
    }
    void *pool = push_pool();
    id gpu = GET(buffer, "device");
    id pipeline = make_pipeline(gpu), queue = GET(gpu, "newCommandQueue");
    id commands = pipeline ? GET(queue, "commandBuffer") : NULL;
    id encoder = GET(commands, "computeCommandEncoder");
    SEND(void (*)(id, void *, id), encoder, "setComputePipelineState:", pipeline);
    SEND(void (*)(id, void *, id, uint64_t, uint64_t), encoder, "setBuffer:offset:atIndex:", buffer,
         0, 0);
    SEND(void (*)(id, void *, const void *, uint64_t, uint64_t), encoder,
         "setBytes:length:atIndex:", &row_elements, sizeof row_elements, 1);
    SEND(void (*)(id, void *, grid, grid), encoder,
         "dispatchThreads:threadsPerThreadgroup:", (grid){COLUMNS, ROWS, 1}, (grid){8, 8, 1});
    TELL(encoder, "endEncoding");
    SEND(void (*)(id, void *, id, uint64_t), commands, "encodeSignalEvent:value:", event, WRITTEN);
    TELL(commands, "commit");
    TELL(queue, "release");
    TELL(pipeline, "release");
    pop_pool(pool);
    if (!encoder)
        fputs("error: Metal did not take the kernel\n", stderr);
    return encoder != NULL;
}

static anekit_status compile(anekit_device *device, anekit_program **program, anekit_diags *diags)
{
    anekit_builder *b = anekit_builder_create();
    anekit_value *x =
        anekit_builder_input(b, "x", &(anekit_type){ANEKIT_FP16, 4, {1, ROWS, 1, COLUMNS}});
    anekit_builder_output(b, "y", ANEKIT_OP(b, "mul", {"x", x}, {"y", x}));
    anekit_module *module = NULL;
    anekit_status status = anekit_builder_finish(b, &module, diags);
    /* As written, the ports keep their shapes, which the kernel relies on. */
    anekit_compile_options options = {sizeof options, .as_written = 1};
    if (status == ANEKIT_OK)
        status = anekit_device_compile(device, module, &options, program, diags);
    anekit_module_destroy(module);
    anekit_builder_destroy(b);
    return status;
}

static bool compute(anekit_request *request, anekit_ane_event *event, anekit_diags *diags)
{
    anekit_buffer *x = anekit_request_buffer(request, "x", diags);
    anekit_array view;
    void *shared;
    if (anekit_buffer_map(x, &view, diags))
        return false;
    /* The engine pads its rows, and the kernel must do the same. */
    uint32_t row_elements = (uint32_t)view.strides_bytes[1] / 2;
    anekit_buffer_unmap(x);

    float y[ROWS * COLUMNS];
    if (anekit_ane_buffer_metal(x, NULL, &shared, diags) ||
        !start_gpu(shared, row_elements, anekit_ane_event_metal(event)) ||
        anekit_ane_buffer_wait_for(x, event, WRITTEN, diags) ||
        anekit_request_submit(request, NULL, diags) ||
        anekit_request_wait(request, TIMEOUT_MS, diags) ||
        anekit_buffer_read_floats(anekit_request_buffer(request, "y", diags), y, ROWS * COLUMNS,
                                  diags))
        return false;
    int wrong = 0;
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int value = (i / COLUMNS + i % COLUMNS) % 16;
        wrong += y[i] != (float)(value * value);
    }
    printf("the engine squared what the GPU wrote: %d of %d values wrong\n", wrong, ROWS * COLUMNS);
    return wrong == 0;
}

int main(void)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_device *device = NULL;
    anekit_program *program = NULL;
    anekit_request *request = NULL;
    anekit_ane_event *event = NULL;

    bool ok = !anekit_device_open("ane", NULL, &device, diags) &&
              !compile(device, &program, diags) &&
              !anekit_request_create(program, &request, diags) &&
              !anekit_ane_event_create(NULL, &event, diags) && compute(request, event, diags);
    int exit_code = ok ? 0 : device ? 1 : 3;

    fputs(anekit_diags_text(diags), stderr);
    anekit_ane_event_destroy(event);
    anekit_request_destroy(request);
    anekit_program_destroy(program);
    anekit_device_destroy(device);
    anekit_diags_destroy(diags);
    return exit_code;
}
