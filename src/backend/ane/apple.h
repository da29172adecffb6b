/* Apple's interfaces as typed calls: the functions of functions.inc and the messages of
 * messages.inc. Nothing may be called before ak_apple_require has accepted its part. */
#ifndef AK_BACKEND_ANE_APPLE_H
#define AK_BACKEND_ANE_APPLE_H

#include "backend/ane/platform.h"
#include "base/diag.h"

/* Distinct types, so that the compiler catches a swapped argument. On a Mac that would raise an
 * exception, which C cannot catch. */
typedef struct MLFeatureValue MLFeatureValue;
typedef struct MLModel MLModel;
typedef struct MLModelConfiguration MLModelConfiguration;
typedef struct MLMultiArray MLMultiArray;
typedef struct NSArray NSArray;
typedef struct NSData NSData;
typedef struct NSDictionary NSDictionary, NSMutableDictionary;
typedef struct NSError NSError;
typedef struct NSNumber NSNumber;
typedef struct NSString NSString;
typedef struct NSURL NSURL;
typedef struct _ANEBuffer _ANEBuffer;
typedef struct _ANEChainingRequest _ANEChainingRequest;
typedef struct _ANEClient _ANEClient;
typedef struct _ANEInMemoryModel _ANEInMemoryModel;
typedef struct _ANEInMemoryModelDescriptor _ANEInMemoryModelDescriptor;
typedef struct _ANEIOSurfaceObject _ANEIOSurfaceObject;
typedef struct _ANEIOSurfaceOutputSets _ANEIOSurfaceOutputSets;
typedef struct _ANEModel _ANEModel;
typedef struct _ANEPerformanceStats _ANEPerformanceStats;
typedef struct _ANEPerformanceStatsIOSurface _ANEPerformanceStatsIOSurface;
typedef struct _ANERequest _ANERequest;
typedef struct _ANESharedEvents _ANESharedEvents;
typedef struct _ANESharedSignalEvent _ANESharedSignalEvent;
typedef struct _ANESharedWaitEvent _ANESharedWaitEvent;
typedef struct _ANEVirtualClient _ANEVirtualClient;
typedef struct __IOSurface *IOSurfaceRef;
typedef struct ak_e5_object *ak_e5;

/* A block that captures one word, as clang lays it out. */
typedef struct ak_block_literal {
    void *isa;
    int32_t flags, reserved;
    ak_function *invoke;
    const struct ak_block_descriptor {
        uintptr_t reserved, size_bytes;
        const char *signature, *layout;
    } * descriptor;
    uintptr_t context;
} ak_block_literal;

#define AK_BLOCK_HAS_SIGNATURE (1 << 30)
#define AK_QOS_DEFAULT 21U

/* What stands or falls together. */
typedef enum ak_part {
    AK_PART_BASE, /* the runtime, Foundation and IOSurface */
    AK_PART_REQUEST,
    AK_PART_CLIENT,
    AK_PART_MEMORY,
    AK_PART_E5RT,
    AK_PART_EVENTS,
    AK_PART_METAL,
    AK_PART_COREML,
    AK_PART_POWER,
    AK_PART_REFLECTION, /* listing and replacing methods */
    AK_PART_PROBE,      /* each message on its own: see ak_apple_require_message */
    AK_PART_OPTIONAL,   /* each message on its own: see AK_HAS */
    AK_PART_OBJECT,     /* see AK_ANSWERS */
    AK_PART_COUNT,
} ak_part;

#define AK_SELF id, SEL

typedef enum ak_message {
#define MESSAGE(part, name, ...) ak_message_##name,
#include "backend/ane/messages.inc"
#undef MESSAGE
    AK_MESSAGE_COUNT
} ak_message;

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and declarators. */
#define MESSAGE(part, name, owner, kind, selector, encoding, result, ...)                          \
    typedef result ak_prototype_##name(__VA_ARGS__);
#include "backend/ane/messages.inc"
#undef MESSAGE

typedef struct ak_apple_table {
#define FUNCTION(part, library, result, name, ...) result (*name)(__VA_ARGS__);
#define VARIABLE(part, library, type, name) type *name;
#include "backend/ane/functions.inc"
#undef FUNCTION
#undef VARIABLE
    SEL selectors[AK_MESSAGE_COUNT];
    Class classes[AK_MESSAGE_COUNT]; /* NULL unless the method is there with the right type */
} ak_apple_table;
/* NOLINTEND(bugprone-macro-parentheses) */

extern ak_apple_table ak_apple;

/* Loads and checks a part and those that it builds on, once. Where something is missing or has
 * changed, it fails with ANEKIT_ERROR_NO_DEVICE and says what. */
anekit_status ak_apple_require(ak_part part, anekit_diags *diags);

/* The same for one message, whatever has become of the rest of its part. */
anekit_status ak_apple_require_message(ak_message message, anekit_diags *diags);

/* Apple's frameworks crash in a child of fork() once the parent has used them. There each call
 * must fail, and what was inherited is left alone, since it is still the parent's. */
bool ak_apple_is_inherited(void);
anekit_status ak_apple_require_own_process(anekit_diags *diags);

/* "-[_ANEClient loadModel:options:qos:error:]" */
typedef struct ak_message_label {
    char text[192];
} ak_message_label;
ak_message_label ak_message_text(ak_message message);

/* AK_SEND(client_has, client, model) sends a message, cast to its prototype. AK_GET is for one
 * without arguments. The receiver is evaluated twice; for a class method it is AK_CLASS(name). */
#define AK_SELECTOR(name) (ak_apple.selectors[ak_message_##name])
#define AK_CLASS(name) (ak_apple.classes[ak_message_##name])
#define AK_METHOD(name, self) ((ak_prototype_##name *)ak_objc_sender((self), AK_SELECTOR(name)))
#define AK_SEND(name, self, ...) AK_METHOD(name, self)((self), AK_SELECTOR(name), __VA_ARGS__)
#define AK_GET(name, self) AK_METHOD(name, self)((self), AK_SELECTOR(name))
#define AK_HAS(name) (AK_CLASS(name) != NULL)
#define AK_ANSWERS(name, self) AK_SEND(responds_to, self, AK_SELECTOR(name))

#endif
