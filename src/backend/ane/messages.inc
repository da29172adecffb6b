/* Every Objective-C message that the backend sends. A row is the prototype that the call is cast
 * to, and the encoding, without digits, that the method must have at start-up.
 * tests/unit/test_ane_calls.c compares both with the published record.
 *
 * MESSAGE(part, name, class, kind, selector, encoding, result, AK_SELF, arguments...) */

/* clang-format off */
MESSAGE(BASE, utf8, "NSString", '-', "UTF8String", NULL, const char *, AK_SELF)
MESSAGE(BASE, is_kind_of, "NSObject", '-', "isKindOfClass:", NULL, bool, AK_SELF, Class)
MESSAGE(BASE, responds_to, "NSObject", '-', "respondsToSelector:", NULL, bool, AK_SELF, SEL)
MESSAGE(BASE, description, "NSObject", '-', "description", NULL, NSString *, AK_SELF)
MESSAGE(BASE, error_domain, "NSError", '-', "domain", NULL, NSString *, AK_SELF)
MESSAGE(BASE, error_code, "NSError", '-', "code", NULL, int64_t, AK_SELF)
MESSAGE(BASE, error_text, "NSError", '-', "localizedDescription", NULL, NSString *, AK_SELF)
MESSAGE(BASE, error_info, "NSError", '-', "userInfo", NULL, NSDictionary *, AK_SELF)
MESSAGE(BASE, dictionary, "NSMutableDictionary", '+', "dictionary", NULL, NSMutableDictionary *, AK_SELF)
MESSAGE(BASE, set_object, "NSMutableDictionary", '-', "setObject:forKey:", NULL, void, AK_SELF, id, id)
MESSAGE(BASE, remove_object, "NSMutableDictionary", '-', "removeObjectForKey:", NULL, void, AK_SELF, id)
MESSAGE(BASE, all_keys, "NSDictionary", '-', "allKeys", NULL, NSArray *, AK_SELF)

MESSAGE(OPTIONAL, has_ane, "_ANEDeviceInfo", '+', "hasANE", "B@:", bool, AK_SELF)
MESSAGE(OPTIONAL, is_virtual, "_ANEDeviceInfo", '+', "isVirtualMachine", "B@:", bool, AK_SELF)
MESSAGE(OPTIONAL, core_count, "_ANEDeviceInfo", '+', "numANECores", "I@:", uint32_t, AK_SELF)
MESSAGE(OPTIONAL, architecture, "_ANEDeviceInfo", '+', "aneArchitectureType", "@@:", NSString *, AK_SELF)
MESSAGE(OPTIONAL, os_build, "_ANEDeviceInfo", '+', "buildVersion", "@@:", NSString *, AK_SELF)

MESSAGE(REQUEST, wrap_surface, "_ANEIOSurfaceObject", '+', "objectWithIOSurface:", "@@:^{__IOSurface=}", _ANEIOSurfaceObject *, AK_SELF, IOSurfaceRef)
MESSAGE(REQUEST, request, "_ANERequest", '+', "requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:perfStats:procedureIndex:", "@@:@@@@@@@", _ANERequest *, AK_SELF, NSArray *, NSArray *, NSArray *, NSArray *, _ANEIOSurfaceObject *, NSArray *, NSNumber *)
MESSAGE(OPTIONAL, set_handler, "_ANERequest", '-', "setCompletionHandler:", "v@:@?", void, AK_SELF, ak_block_literal *)

MESSAGE(CLIENT, client, "_ANEClient", '+', "sharedConnection", "@@:", _ANEClient *, AK_SELF)
MESSAGE(CLIENT, model_at, "_ANEModel", '+', "modelAtURL:key:", "@@:@@", _ANEModel *, AK_SELF, NSURL *, NSString *)
MESSAGE(CLIENT, client_has, "_ANEClient", '-', "compiledModelExistsFor:", "B@:@", bool, AK_SELF, _ANEModel *)
MESSAGE(CLIENT, client_compile, "_ANEClient", '-', "compileModel:options:qos:error:", "B@:@@I^@", bool, AK_SELF, _ANEModel *, NSDictionary *, uint32_t, NSError **)
MESSAGE(CLIENT, client_load, "_ANEClient", '-', "loadModel:options:qos:error:", "B@:@@I^@", bool, AK_SELF, _ANEModel *, NSDictionary *, uint32_t, NSError **)
MESSAGE(CLIENT, model_attributes, "_ANEModel", '-', "modelAttributes", "@@:", NSDictionary *, AK_SELF)
MESSAGE(CLIENT, client_evaluate, "_ANEClient", '-', "evaluateWithModel:options:request:qos:error:", "B@:@@@I^@", bool, AK_SELF, _ANEModel *, NSDictionary *, _ANERequest *, uint32_t, NSError **)
MESSAGE(CLIENT, client_unload, "_ANEClient", '-', "unloadModel:options:qos:error:", "B@:@@I^@", bool, AK_SELF, _ANEModel *, NSDictionary *, uint32_t, NSError **)
MESSAGE(CLIENT, client_purge, "_ANEClient", '-', "purgeCompiledModel:", "v@:@", void, AK_SELF, _ANEModel *)

MESSAGE(MEMORY, descriptor, "_ANEInMemoryModelDescriptor", '+', "modelWithMILText:weights:optionsPlist:", "@@:@@@", _ANEInMemoryModelDescriptor *, AK_SELF, NSData *, NSDictionary *, NSData *)
MESSAGE(MEMORY, memory_model, "_ANEInMemoryModel", '+', "inMemoryModelWithDescriptor:", "@@:@", _ANEInMemoryModel *, AK_SELF, _ANEInMemoryModelDescriptor *)
MESSAGE(MEMORY, memory_identifier, "_ANEInMemoryModel", '-', "hexStringIdentifier", "@@:", NSString *, AK_SELF)
MESSAGE(MEMORY, memory_compile, "_ANEInMemoryModel", '-', "compileWithQoS:options:error:", "B@:I@^@", bool, AK_SELF, uint32_t, NSDictionary *, NSError **)
MESSAGE(MEMORY, memory_load, "_ANEInMemoryModel", '-', "loadWithQoS:options:error:", "B@:I@^@", bool, AK_SELF, uint32_t, NSDictionary *, NSError **)
MESSAGE(MEMORY, memory_attributes, "_ANEInMemoryModel", '-', "modelAttributes", "@@:", NSDictionary *, AK_SELF)
MESSAGE(MEMORY, memory_evaluate, "_ANEInMemoryModel", '-', "evaluateWithQoS:options:request:error:", "B@:I@@^@", bool, AK_SELF, uint32_t, NSDictionary *, _ANERequest *, NSError **)
MESSAGE(MEMORY, memory_unload, "_ANEInMemoryModel", '-', "unloadWithQoS:error:", "B@:I^@", bool, AK_SELF, uint32_t, NSError **)
MESSAGE(OPTIONAL, memory_has, "_ANEInMemoryModel", '-', "compiledModelExists", "B@:", bool, AK_SELF)
MESSAGE(OPTIONAL, memory_purge, "_ANEInMemoryModel", '-', "purgeCompiledModel", "v@:", void, AK_SELF)

MESSAGE(EVENTS, request_with_events, "_ANERequest", '+', "requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:perfStats:procedureIndex:sharedEvents:transactionHandle:", "@@:@@@@@@@@@", _ANERequest *, AK_SELF, NSArray *, NSArray *, NSArray *, NSArray *, _ANEIOSurfaceObject *, NSArray *, NSNumber *, _ANESharedEvents *, NSNumber *)
MESSAGE(EVENTS, shared_events, "_ANESharedEvents", '+', "sharedEventsWithSignalEvents:waitEvents:", "@@:@@", _ANESharedEvents *, AK_SELF, NSArray *, NSArray *)
MESSAGE(EVENTS, signal_event, "_ANESharedSignalEvent", '+', "signalEventWithValue:symbolIndex:eventType:sharedEvent:", "@@:QIq@", _ANESharedSignalEvent *, AK_SELF, uint64_t, uint32_t, int64_t, id)
MESSAGE(EVENTS, wait_event, "_ANESharedWaitEvent", '+', "waitEventWithValue:sharedEvent:eventType:", "@@:Q@Q", _ANESharedWaitEvent *, AK_SELF, uint64_t, id, uint64_t)

MESSAGE(COREML, url_path, "NSURL", '-', "path", NULL, NSString *, AK_SELF)
MESSAGE(COREML, ml_compile, "MLModel", '+', "compileModelAtURL:error:", NULL, NSURL *, AK_SELF, NSURL *, NSError **)
MESSAGE(COREML, ml_load, "MLModel", '+', "modelWithContentsOfURL:configuration:error:", NULL, MLModel *, AK_SELF, NSURL *, MLModelConfiguration *, NSError **)
MESSAGE(COREML, ml_predict, "MLModel", '-', "predictionFromFeatures:error:", NULL, id, AK_SELF, id, NSError **)
MESSAGE(COREML, ml_configuration, "MLModelConfiguration", '+', "new", NULL, MLModelConfiguration *, AK_SELF)
MESSAGE(COREML, ml_set_units, "MLModelConfiguration", '-', "setComputeUnits:", NULL, void, AK_SELF, int64_t)
MESSAGE(COREML, ml_array_alloc, "MLMultiArray", '+', "alloc", NULL, id, AK_SELF)
MESSAGE(COREML, ml_array_init, "MLMultiArray", '-', "initWithShape:dataType:error:", NULL, MLMultiArray *, AK_SELF, NSArray *, int64_t, NSError **)
MESSAGE(COREML, ml_array_data, "MLMultiArray", '-', "dataPointer", NULL, void *, AK_SELF)
MESSAGE(COREML, ml_array_type, "MLMultiArray", '-', "dataType", NULL, int64_t, AK_SELF)
MESSAGE(COREML, ml_array_shape, "MLMultiArray", '-', "shape", NULL, NSArray *, AK_SELF)
MESSAGE(COREML, ml_array_strides, "MLMultiArray", '-', "strides", NULL, NSArray *, AK_SELF)
MESSAGE(COREML, ml_features_alloc, "MLDictionaryFeatureProvider", '+', "alloc", NULL, id, AK_SELF)
MESSAGE(COREML, ml_features_init, "MLDictionaryFeatureProvider", '-', "initWithDictionary:error:", NULL, id, AK_SELF, NSDictionary *, NSError **)
MESSAGE(COREML, ml_value_array, "MLFeatureValue", '-', "multiArrayValue", NULL, MLMultiArray *, AK_SELF)

/* These have no class that is known in advance, so each object is asked before it gets one. */
MESSAGE(OBJECT, metal_buffer, "<MTLDevice>", '-', "newBufferWithBytesNoCopy:length:options:deallocator:", NULL, id, AK_SELF, void *, uint64_t, uint64_t, ak_block_literal *)
MESSAGE(OBJECT, metal_event, "<MTLDevice>", '-', "newSharedEvent", NULL, id, AK_SELF)
MESSAGE(OBJECT, event_value, "<MTLSharedEvent>", '-', "signaledValue", NULL, uint64_t, AK_SELF)
MESSAGE(OBJECT, event_set, "<MTLSharedEvent>", '-', "setSignaledValue:", NULL, void, AK_SELF, uint64_t)
MESSAGE(OBJECT, event_wait, "<MTLSharedEvent>", '-', "waitUntilSignaledValue:timeoutMS:", NULL, bool, AK_SELF, uint64_t, uint64_t)
MESSAGE(OBJECT, event_port, "IOSurfaceSharedEvent", '-', "eventPort", NULL, uint32_t, AK_SELF)
MESSAGE(OBJECT, ml_feature, "<MLFeatureProvider>", '-', "featureValueForName:", NULL, MLFeatureValue *, AK_SELF, NSString *)
/* clang-format on */
