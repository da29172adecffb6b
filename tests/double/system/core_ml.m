/* As much of Core ML as a prediction on arrays needs. It computes on `cpu`, and pads the rows of
 * its outputs, as those from the engine are. */
#include "base/common.h"
#include "core/object.h"

#include <anekit/device.h>

#define ROW_PADDING 32
#define CPU_AND_NEURAL_ENGINE 3

static const struct {
    anekit_dtype dtype;
    int64_t code;
} element_types[] = {{ANEKIT_FP16, 0x10010}, {ANEKIT_FP32, 0x10020}, {ANEKIT_INT32, 0x20020}};

static id fail(NSError **slot, anekit_diags *diags)
{
    dbl_failure failure = {0};
    dbl_fail(&failure, "com.apple.CoreML", 0,
             diags ? anekit_diags_text(diags) : "invalid argument");
    dbl_report(&failure, slot);
    anekit_diags_destroy(diags);
    return nil;
}

static NSArray *numbers(const int64_t *values, int count, int64_t divisor)
{
    NSMutableArray *list = [NSMutableArray array];
    for (int i = 0; i < count; i++)
        [list addObject:[NSNumber numberWithLongLong:values[i] / divisor]];
    return dbl_lend(list);
}

@interface MLMultiArray : DoubleObject {
  @public
    anekit_array view;
    int64_t strides_bytes[ANEKIT_MAX_RANK];
}
@end

static MLMultiArray *lay_out(MLMultiArray *array, const anekit_type *type, int64_t padding)
{
    int64_t size_bytes = (int64_t)anekit_dtype_bits(type->dtype) / 8;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        array->strides_bytes[axis] = size_bytes;
        size_bytes *= type->dims[axis] + (axis == type->rank - 1 ? padding : 0);
    }
    void *data = memset(dbl_need(malloc(size_bytes)), 0xff, size_bytes);
    array->view = (anekit_array){*type, data, array->strides_bytes};
    return array;
}

@implementation MLMultiArray

+ (id)alloc
{
    return dbl_new(self);
}

- (id)initWithShape:(NSArray *)shape dataType:(int64_t)code error:(NSError **)error
{
    anekit_type type = {0};
    for (size_t i = 0; i < AK_COUNT(element_types); i++)
        type.dtype = element_types[i].code == code ? element_types[i].dtype : type.dtype;
    if (!DBL_ENTER() || !DBL_ARE(shape, NSNumber) || !type.dtype) {
        [self release];
        return fail(error, NULL);
    }
    for (; type.rank < (int)[shape count]; type.rank++)
        type.dims[type.rank] = [[shape objectAtIndex:type.rank] longLongValue];
    return lay_out(self, &type, 0);
}

- (void *)dataPointer
{
    return view.data;
}

- (int64_t)dataType
{
    size_t i = 0;
    while (i + 1 < AK_COUNT(element_types) && element_types[i].dtype != view.type.dtype)
        i++;
    return element_types[i].code;
}

- (NSArray *)shape
{
    return numbers(view.type.dims, view.type.rank, 1);
}

- (NSArray *)strides
{
    return numbers(strides_bytes, view.type.rank, (int64_t)anekit_dtype_bits(view.type.dtype) / 8);
}

- (void)dispose
{
    free(view.data);
}

@end

@interface MLFeatureValue : DoubleObject {
  @public
    MLMultiArray *array;
}
@end

@implementation MLFeatureValue

- (MLMultiArray *)multiArrayValue
{
    return array;
}

- (void)dispose
{
    [array release];
}

@end

@interface MLDictionaryFeatureProvider : DoubleObject {
  @public
    NSMutableDictionary *arrays;
}
@end

@implementation MLDictionaryFeatureProvider

+ (id)alloc
{
    return dbl_new(self);
}

- (id)initWithDictionary:(NSDictionary *)dictionary error:(NSError **)error
{
    if (!DBL_ENTER() || !DBL_IS(dictionary, NSDictionary) ||
        !DBL_ARE([dictionary allValues], MLMultiArray)) {
        [self release];
        return fail(error, NULL);
    }
    arrays = [dictionary mutableCopy];
    return self;
}

- (MLFeatureValue *)featureValueForName:(NSString *)name
{
    if (!DBL_ENTER() || !DBL_IS(name, NSString) || ![arrays objectForKey:name])
        return nil;
    MLFeatureValue *value = dbl_new([MLFeatureValue class]);
    value->array = [[arrays objectForKey:name] retain];
    return [value autorelease];
}

- (void)dispose
{
    [arrays release];
}

@end

@interface MLModelConfiguration : DoubleObject {
  @public
    int64_t units;
}
@end

@implementation MLModelConfiguration

+ (id)new
{
    return dbl_new(self);
}

- (void)setComputeUnits:(int64_t)value
{
    units = value;
}

@end

@interface MLModel : DoubleObject {
    anekit_program *program;
    anekit_request *request;
}
@end

@implementation MLModel

/* The result is the caller's to remove. */
+ (NSURL *)compileModelAtURL:(NSURL *)url error:(NSError **)error
{
    if (!DBL_ENTER() || !DBL_IS(url, NSURL))
        return nil;
    NSString *name = [[[url path] lastPathComponent] stringByDeletingPathExtension];
    NSString *path =
        [NSString stringWithFormat:@"%s/%@.mlmodelc", getenv("TMPDIR") ?: "/tmp", name];
    anekit_diags *diags = anekit_diags_create();
    anekit_module *module = NULL;
    bool ok = !anekit_module_load([[url path] UTF8String], NULL, &module, diags) &&
              !anekit_module_save(module, [path UTF8String], NULL, diags);
    anekit_module_destroy(module);
    if (!ok)
        return fail(error, diags);
    anekit_diags_destroy(diags);
    return dbl_lend([NSURL fileURLWithPath:path]);
}

+ (MLModel *)modelWithContentsOfURL:(NSURL *)url
                      configuration:(MLModelConfiguration *)settings
                              error:(NSError **)error
{
    if (!DBL_ENTER() || !DBL_IS(url, NSURL) || !DBL_IS(settings, MLModelConfiguration))
        return nil;
    if (settings->units != CPU_AND_NEURAL_ENGINE || ![[url path] hasSuffix:@".mlmodelc"]) {
        dbl_violation("Core ML must be given a compiled model, and be kept off the GPU");
        return nil;
    }
    MLModel *model = [dbl_new(self) autorelease];
    anekit_diags *diags = anekit_diags_create();
    anekit_module *module = NULL;
    anekit_device *device = NULL;
    bool ok = !anekit_module_load([[url path] UTF8String], NULL, &module, diags) &&
              !anekit_device_open("cpu", NULL, &device, diags) &&
              !anekit_device_compile(device, module, NULL, &model->program, diags) &&
              !anekit_request_create(model->program, &model->request, diags);
    anekit_device_destroy(device);
    anekit_module_destroy(module);
    if (!ok)
        return fail(error, diags);
    anekit_diags_destroy(diags);
    return model;
}

- (id)predictionFromFeatures:(MLDictionaryFeatureProvider *)inputs error:(NSError **)error
{
    if (!DBL_ENTER() || !DBL_IS(inputs, MLDictionaryFeatureProvider))
        return nil;
    MLDictionaryFeatureProvider *outputs = [[MLDictionaryFeatureProvider alloc] autorelease];
    outputs->arrays = [NSMutableDictionary new];
    anekit_diags *diags = anekit_diags_create();
    const anekit_port *port;
    bool ok = true, has_run = false;
    for (size_t i = 0; ok && (port = anekit_program_port(program, i)); i++) {
        NSString *name = [NSString stringWithUTF8String:port->name];
        anekit_buffer *buffer = anekit_request_buffer(request, port->name, diags);
        if (port->kind == ANEKIT_PORT_INPUT) {
            MLMultiArray *array = [inputs->arrays objectForKey:name];
            ok = array && !anekit_buffer_write(buffer, &array->view, diags);
            continue;
        }
        MLMultiArray *array = lay_out([[MLMultiArray alloc] autorelease], &port->type, ROW_PADDING);
        [outputs->arrays setObject:array forKey:name];
        ok = (has_run || !anekit_request_run(request, diags)) &&
             !anekit_buffer_read(buffer, &array->view, diags);
        has_run = true;
    }
    if (!ok)
        return fail(error, diags);
    anekit_diags_destroy(diags);
    return outputs;
}

- (void)dispose
{
    anekit_request_destroy(request);
    anekit_program_destroy(program);
}

@end
