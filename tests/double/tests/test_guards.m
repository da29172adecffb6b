/* The double's own checks can fail: each test makes a call that is wrong on purpose. */
#include "base/file.h"
#include "system/blocks.h"
#include "tests/bare.h"
#include "tests/rig.h"

#include <objc/runtime.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define FP16_ONE 0x3c00
#define FP16_TWO 0x4000
#define HEADER "program(1.3)\n[buildInfo = dict<string, string>({})]\n"
#define TYPE "tensor<fp16, [1, 2, 1, 4]>"
#define PORT_BYTES 128

extern void *_NSConcreteStackBlock[];
int32_t e5rt_execution_stream_create(void **stream);
int32_t e5rt_execution_stream_release(void **stream);

static const char adder[] =
    HEADER "{ func main<ios18>(" TYPE " x) {\n" TYPE " w = const()[val = " TYPE
           "(BLOBFILE(path = string(\"@model_path/w.bin\"), offset = uint64(64)))];\n" TYPE
           " y = add(x = x, y = w); } -> (y); }";

typedef struct blob_file {
    uint32_t header[16], record[16];
    uint16_t data[8];
} blob_file;

static const blob_file ones = {{1, 2}, {0xDEADBEEF, 1, 16, 0, 128}, {FP16_ONE}};
static const rig *machine;
static NSAutoreleasePool *pool;

static void save(const char *name, const void *data, size_t size_bytes)
{
    assert_int_equal(ak_file_save(rig_path(machine, name), data, size_bytes, true, NULL), 0);
}

static int set_up(void **state)
{
    rig_open(state);
    machine = *state;
    pool = [NSAutoreleasePool new];
    ane_double_set("violations=collect");
    save("model.mil", adder, strlen(adder));
    save("w.bin", &ones, sizeof ones);
    return 0;
}

static int tear_down(void **state)
{
    [pool release];
    assert_string_equal(ane_double_take_violation(), "");
    return rig_close(state);
}

static void expect_words(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("wanted \"%s\", got \"%s\"", words, text);
}

static void expect_violation(const char *words)
{
    expect_words(ane_double_take_violation(), words);
}

static id loaded_model(void)
{
    id model = bare_model(rig_path(machine, "."));
    assert_true(bare_compile(model, NULL) && bare_load(model, NULL));
    return model;
}

static id usual_request(void)
{
    return bare_request(bare_surface(PORT_BYTES), bare_surface(PORT_BYTES), NUMBER(0));
}

static void test_argument_classes(void **state)
{
    assert_null([NSClassFromString(@"_ANEModel") modelAtURL:@"a path" key:@"key"]);
    expect_violation("`url` must be of class NSURL");
    assert_null(bare_request(bare_surface(64), bare_surface(64), nil));
    expect_violation("`procedureIndex` must be of class NSNumber");
    [bare_client() loadModel:bare_model(rig_path(machine, ".")) options:nil qos:QOS error:NULL];
    expect_violation("`options`");
    [NSClassFromString(@"_ANEInMemoryModelDescriptor") modelWithMILText:@"text"
                                                                weights:NO_OPTIONS
                                                           optionsPlist:nil];
    expect_violation("NSData");
    void *stream;
    e5rt_execution_stream_create(&stream);
    e5rt_execution_stream_release(stream);
    expect_violation("by its address");
    e5rt_execution_stream_release(&stream);
}

static void test_ownership(void **state)
{
    NSAutoreleasePool *inner = [NSAutoreleasePool new];
    id borrowed = bare_model(rig_path(machine, ".")), kept = [bare_surface(64) retain];
    [inner release];
    [borrowed modelAttributes];
    expect_violation("-modelAttributes was sent to the freed object");
    assert_string_equal(ane_double_live_objects(), "1 DoubleSurface");
    [kept release];
    assert_int_equal(ane_double_count("surfaces"), 0);
    [kept release];
    expect_violation("-release was sent to the freed object");
}

static void test_pools(void **state)
{
    [pool release];
    bare_client();
    pool = [NSAutoreleasePool new];
    expect_violation("outside any autorelease pool");
}

static int signal_from(void (*misstep)(void))
{
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        close(STDERR_FILENO);
        misstep();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void write_under_a_read_lock(void)
{
    id surface = bare_surface(64);
    IOSurfaceLock(surface, 1, NULL);
    *(volatile char *)IOSurfaceGetBaseAddress(surface) = 1;
}

static void read_without_a_lock(void)
{
    (void)*(volatile char *)IOSurfaceGetBaseAddress(bare_surface(64));
}

static void break_a_rule_as_usual(void)
{
    ane_double_set("violations=abort");
    IOSurfaceUnlock(bare_surface(64), 0, NULL);
}

static void test_missteps_that_end_the_process(void **state)
{
    assert_int_equal(signal_from(write_under_a_read_lock), SIGSEGV);
    assert_int_equal(signal_from(read_without_a_lock), SIGSEGV);
    assert_int_equal(signal_from(break_a_rule_as_usual), SIGABRT);
}

static void test_surface_locks_sizes_and_rows(void **state)
{
    id model = loaded_model(), x = bare_surface(PORT_BYTES);
    id request = bare_request(x, bare_surface(PORT_BYTES), NUMBER(0));
    IOSurfaceLock(x, 0, NULL);
    bare_evaluate(model, request, NULL);
    expect_violation("still locked");
    memset(IOSurfaceGetBaseAddress(x), 0x3c, 16);
    IOSurfaceUnlock(x, 1, NULL);
    expect_violation("not locked with");
    IOSurfaceUnlock(x, 0, NULL);
    bare_evaluate(model, request, NULL);
    expect_violation("rows are 64 bytes apart");

    NSError *error = nil;
    assert_false(bare_evaluate(model, bare_request(bare_surface(16), x, NUMBER(0)), &error));
    expect_words([[error localizedDescription] UTF8String], "status=0x1d");
    bare_evaluate(model, bare_request(bare_surface(PORT_BYTES), x, NUMBER(1)), NULL);
    expect_violation("no procedure 1");
    assert_true(bare_unload(model));
}

static void test_weights_are_baked(void **state)
{
    id model = loaded_model(), y = bare_surface(PORT_BYTES);
    blob_file twos = ones;
    twos.data[0] = FP16_TWO;
    save("w.bin", &twos, sizeof twos);
    assert_true(bare_unload(model) && bare_load(model, NULL));
    assert_true(bare_evaluate(model, bare_request(bare_surface(PORT_BYTES), y, NUMBER(0)), NULL));
    IOSurfaceLock(y, 1, NULL);
    assert_int_equal(*(uint16_t *)IOSurfaceGetBaseAddress(y), FP16_ONE);
    IOSurfaceUnlock(y, 1, NULL);
    assert_true(bare_unload(model));
    bare_compile(model, NULL);
    expect_violation("different bytes");
}

static void expect_refusal(const char *words)
{
    NSError *error = nil;
    assert_false(bare_compile(bare_model(rig_path(machine, ".")), &error));
    expect_words(
        [[[[error userInfo] objectForKey:NSUnderlyingErrorKey] localizedDescription] UTF8String],
        words);
}

static void test_files_are_read_strictly(void **state)
{
    blob_file files[] = {ones, ones, ones, ones};
    files[0].header[0] = 2;
    files[1].record[1] = 6;
    files[2].record[4] = 0;
    files[3].record[0] = 0;
    for (size_t i = 0; i < AK_COUNT(files); i++) {
        save("w.bin", &files[i], sizeof ones);
        expect_refusal("InvalidMILProgram: w.bin");
    }
    save("model.mil", adder + 1, strlen(adder + 1));
    expect_refusal("header");
}

static void test_ports_are_in_no_expected_order(void **state)
{
    const char *text =
        HEADER "{ func main<ios18>(" TYPE " a, " TYPE " b, " TYPE " c) {\n" TYPE
               " s = add(x = a, y = b);\n" TYPE " y = add(x = s, y = c); } -> (y); }";
    save("model.mil", text, strlen(text));
    id model = loaded_model();
    NSArray *names = [[[model modelAttributes] objectForKey:@"ANEFModelDescription"]
        objectForKey:@"kANEFModelInputSymbolsArrayKey"];
    assert_string_equal([[names componentsJoinedByString:@""] UTF8String], "acb");
    assert_true(bare_unload(model));
}

static void test_the_program_limit(void **state)
{
    ane_double_set("program-limit=1");
    NSAutoreleasePool *inner = [NSAutoreleasePool new];
    loaded_model();
    NSError *error = nil;
    assert_false(bare_load(bare_model(rig_path(machine, ".")), &error));
    assert_int_equal([error code], 54);
    [inner release];
    expect_violation("freed while it was loaded");
}

static void ignore_outcome(void)
{
}

static void *resume_when_overfull(void *unused)
{
    for (int ms = 0; ms < PATIENCE_MS && ane_double_count("in_flight_peak") < 128; ms++)
        usleep(1000);
    ane_double_set("paused=0");
    return NULL;
}

static void test_the_queue(void **state)
{
    static __typeof__(*((dbl_block *)0)->descriptor) descriptor = {0, sizeof(dbl_block),
                                                                   "v20@?0B8@12"};
    dbl_block handler = {_NSConcreteStackBlock, 1 << 30, 0, ignore_outcome, &descriptor};
    id model = loaded_model();
    pthread_t thread;
    ane_double_set("paused=1");
    assert_int_equal(pthread_create(&thread, NULL, resume_when_overfull, NULL), 0);
    for (int i = 0; i < 128; i++) {
        id request = usual_request();
        [request setCompletionHandler:&handler];
        assert_true(bare_evaluate(model, request, NULL));
        if (i > 0)
            continue;
        bare_evaluate(model, request, NULL);
        expect_violation("while it was in flight");
        bare_unload(model);
        expect_violation("with requests in flight");
    }
    pthread_join(thread, NULL);
    assert_int_equal(ane_double_count("in_flight_peak"), 128);
    rig_await("in_flight", 0);
    assert_true(bare_unload(model));
}

/* Every method whose encoding has been published has that very one. */
static void test_encodings_are_the_published_ones(void **state)
{
    size_t count = 0;
    NSString *table = [NSString stringWithContentsOfFile:@"tests/apple/selectors.tsv"];
    for (NSString *line in [table componentsSeparatedByString:@"\n"]) {
        NSArray *cells = [line componentsSeparatedByString:@"\t"];
        if (![line hasPrefix:@"_ANE"] || ![[cells objectAtIndex:5] length])
            continue;
        Class owner = NSClassFromString([cells objectAtIndex:0]);
        SEL selector = NSSelectorFromString([cells objectAtIndex:2]);
        Method method = [[cells objectAtIndex:1] isEqual:@"+"]
                            ? class_getClassMethod(owner, selector)
                            : class_getInstanceMethod(owner, selector);
        if (!method)
            fail_msg("missing: %s", [line UTF8String]);
        assert_string_equal(method_getTypeEncoding(method), [[cells objectAtIndex:5] UTF8String]);
        count++;
    }
    assert_true(count > 30);
}

#define GUARD_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        GUARD_TEST(test_missteps_that_end_the_process),
        GUARD_TEST(test_argument_classes),
        GUARD_TEST(test_ownership),
        GUARD_TEST(test_pools),
        GUARD_TEST(test_surface_locks_sizes_and_rows),
        GUARD_TEST(test_weights_are_baked),
        GUARD_TEST(test_files_are_read_strictly),
        GUARD_TEST(test_ports_are_in_no_expected_order),
        GUARD_TEST(test_the_program_limit),
        GUARD_TEST(test_the_queue),
        GUARD_TEST(test_encodings_are_the_published_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
