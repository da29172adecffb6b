/* modelAttributes: how a loaded program describes its procedures and ports. */
#include "ane/classes.h"

#define TEXT(text) [NSString stringWithUTF8String:(text)]
#define NUMBER(value) [NSNumber numberWithLongLong:(long long)(value)]
#define TABLE(...) [NSMutableDictionary dictionaryWithObjectsAndKeys:__VA_ARGS__, nil]

static NSString *symbol_name(const dbl_port *port)
{
    return [TEXT(port->name) stringByAppendingString:port->is_output ? @"@output" : @""];
}

static NSString *type_name(anekit_dtype dtype)
{
    NSString *name = TEXT(anekit_dtype_name(dtype));
    name = [name stringByReplacingOccurrencesOfString:@"fp" withString:@"float"];
    return [[name capitalizedString] stringByReplacingOccurrencesOfString:@"Ui" withString:@"UI"];
}

/* The axes are the last of batch, channels, height and width; depth comes second of five. */
static NSDictionary *describe_port(const dbl_port *port)
{
    int rank = port->type.rank;
    const int64_t *end = port->type.dims + rank;
    int64_t width = rank > 0 ? end[-1] : 1, height = rank > 1 ? end[-2] : 1;
    int64_t channels = rank > 2 ? end[-3] : 1, depth = rank > 4 ? end[-4] : 1;
    int64_t batches = rank > 3 ? port->type.dims[0] : 1, plane = height * (int64_t)port->row_bytes;
    NSMutableDictionary *entry =
        TABLE(symbol_name(port), @"Name", symbol_name(port), @"Symbol", type_name(port->type.dtype),
              @"Type", NUMBER(batches), @"Batches", NUMBER(channels), @"Channels", NUMBER(depth),
              @"Depth", NUMBER(height), @"Height", NUMBER(width), @"Width", NUMBER(1),
              @"Interleave", NUMBER(channels), @"PlaneCount", NUMBER(port->row_bytes), @"RowStride",
              NUMBER(plane), @"PlaneStride", NUMBER(channels * plane), @"DepthStride",
              NUMBER(depth * channels * plane), @"BatchStride");
    if (dbl_strikes(DBL_STRIDES_MISSING))
        [entry removeObjectForKey:@"RowStride"];
    if (dbl_strikes(DBL_STRIDES_TEXT))
        [entry setObject:@"64" forKey:@"RowStride"];
    if (dbl_strikes(DBL_INTERLEAVED))
        [entry setObject:NUMBER(4) forKey:@"Interleave"];
    return entry;
}

/* Appends to the program's symbols. The list of ports is in another order than the symbols. */
static void describe_side(const dbl_procedure *procedure, bool outputs, NSMutableArray *symbols,
                          NSMutableDictionary *summary, NSMutableDictionary *status)
{
    NSMutableArray *indices = [NSMutableArray array], *ports = [NSMutableArray array];
    for (size_t pass = 0; pass < procedure->port_count; pass++) {
        for (size_t i = 0; i < procedure->port_count; i++) {
            const dbl_port *port = &procedure->ports[i];
            if (port->is_output != outputs || port->symbol != [symbols count])
                continue;
            [indices addObject:NUMBER(port->symbol)];
            [symbols addObject:symbol_name(port)];
            [ports insertObject:describe_port(port) atIndex:[ports count] / 2];
        }
    }
    [summary
        setObject:indices
           forKey:outputs ? @"ANEFModelOutputSymbolIndexArray" : @"ANEFModelInputSymbolIndexArray"];
    [status setObject:ports forKey:outputs ? @"LiveOutputList" : @"LiveInputList"];
}

NSDictionary *dbl_attributes(const dbl_program *program)
{
    NSMutableArray *inputs = [NSMutableArray array], *outputs = [NSMutableArray array];
    NSMutableArray *summaries = [NSMutableArray array], *statuses = [NSMutableArray array];
    NSMutableDictionary *identifiers = [NSMutableDictionary dictionary];
    for (size_t i = 0; i < program->procedure_count; i++) {
        const dbl_procedure *procedure = &program->procedures[i];
        NSMutableDictionary *summary = TABLE(NUMBER(i), @"ANEFModelProcedureID");
        NSMutableDictionary *status = TABLE(TEXT(procedure->name), @"Name");
        describe_side(procedure, false, inputs, summary, status);
        describe_side(procedure, true, outputs, summary, status);
        [identifiers setObject:NUMBER(i) forKey:TEXT(procedure->name)];
        [summaries addObject:summary];
        [statuses insertObject:status atIndex:0];
    }
    NSDictionary *description = TABLE(
        inputs, @"kANEFModelInputSymbolsArrayKey", outputs, @"kANEFModelOutputSymbolsArrayKey",
        identifiers, @"kANEFModelProcedureNameToIDMapKey", summaries, @"ANEFModelProcedures");
    return TABLE(description, @"ANEFModelDescription", statuses, @"NetworkStatusList");
}
