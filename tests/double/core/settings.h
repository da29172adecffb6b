/* The machine that the double plays, and the faults that it injects. */
#ifndef DOUBLE_SETTINGS_H
#define DOUBLE_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

/* SETTING(identifier, name, default) */
#define DBL_SETTINGS(SETTING)                                                                      \
    SETTING(CHIP, "chip", "m4")                                                                    \
    SETTING(BRAND, "brand", "")                                                                    \
    SETTING(OS_BUILD, "os-build", "25D125")                                                        \
    SETTING(OS_VERSION, "os-version", "26.3")                                                      \
    SETTING(FOLDER, "folder", "")                                                                  \
    SETTING(REPORT, "report", "")                                                                  \
    SETTING(VIOLATIONS, "violations", "abort")                                                     \
    SETTING(COMPUTE, "compute", "1")                                                               \
    SETTING(HAS_ANE, "has-ane", "1")                                                               \
    SETTING(HAS_METAL, "has-metal", "1")                                                           \
    SETTING(PROGRAM_LIMIT, "program-limit", "128")                                                 \
    SETTING(ROW_BYTES, "row-bytes", "64")                                                          \
    SETTING(E5RT_ROW_BYTES, "e5rt-row-bytes", "1")                                                 \
    SETTING(PAUSED, "paused", "0")                                                                 \
    SETTING(REVERSED, "reversed", "0")                                                             \
    SETTING(DELAY_MS, "delay-ms", "200")                                                           \
    SETTING(ERROR_CODE, "error-code", "0")                                                         \
    SETTING(REFUSE, "refuse", "")                                                                  \
    SETTING(MISSING, "missing", "")                                                                \
    SETTING(CHANGED, "changed", "")

#define DBL_FAULTS(FAULT)                                                                          \
    FAULT(COMPILE_FAILS, "compile-fails")                                                          \
    FAULT(COMPILE_SILENT, "compile-silent")                                                        \
    FAULT(COMPILE_THROWS, "compile-throws")                                                        \
    FAULT(COMPILE_SLOW, "compile-slow")                                                            \
    FAULT(DISK_FULL, "disk-full")                                                                  \
    FAULT(LOAD_FAILS, "load-fails")                                                                \
    FAULT(LOAD_BUSY, "load-busy")                                                                  \
    FAULT(LOAD_SILENT, "load-silent")                                                              \
    FAULT(UNLOAD_FAILS, "unload-fails")                                                            \
    FAULT(EVALUATE_FAILS, "evaluate-fails")                                                        \
    FAULT(EVALUATE_SILENT, "evaluate-silent")                                                      \
    FAULT(CALLBACK_EARLY, "callback-early")                                                        \
    FAULT(CALLBACK_RACES, "callback-races")                                                        \
    FAULT(CALLBACK_LATE, "callback-late")                                                          \
    FAULT(CALLBACK_ABSENT, "callback-absent")                                                      \
    FAULT(CALLBACK_FAILS, "callback-fails")                                                        \
    FAULT(CALLBACK_SILENT, "callback-silent")                                                      \
    FAULT(CALLBACK_BEFORE_NO, "callback-before-no")                                                \
    FAULT(CALLBACK_AFTER_NO, "callback-after-no")                                                  \
    FAULT(CHAINING_THROWS, "chaining-throws")                                                      \
    FAULT(SURFACE_FAILS, "surface-fails")                                                          \
    FAULT(LOCK_FAILS, "lock-fails")                                                                \
    FAULT(DESCRIPTOR_NIL, "descriptor-nil")                                                        \
    FAULT(ATTRIBUTES_NIL, "attributes-nil")                                                        \
    FAULT(STRIDES_MISSING, "strides-missing")                                                      \
    FAULT(STRIDES_TEXT, "strides-text")                                                            \
    FAULT(INTERLEAVED, "interleaved")

#define DBL_ENUMERATE(identifier, ...) DBL_##identifier,
typedef enum dbl_setting {
    DBL_SETTINGS(DBL_ENUMERATE) DBL_SETTING_COUNT
} dbl_setting;
typedef enum dbl_fault {
    DBL_FAULTS(DBL_ENUMERATE) DBL_FAULT_COUNT
} dbl_fault;

/* Valid for good. */
const char *dbl_text(dbl_setting setting);
long dbl_number(dbl_setting setting);
/* Whether the fault strikes this time. */
bool dbl_strikes(dbl_fault fault);
void dbl_delay(void);

#endif
