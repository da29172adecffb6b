/* What a test can ask of the double. docs/double.md lists the settings, faults and counters.
 * Every call may be made from any thread. An unknown name ends the process. */
#ifndef ANE_DOUBLE_CONTROL_H
#define ANE_DOUBLE_CONTROL_H

#include <stdbool.h>
#include <stdint.h>

/* Applies "name=value,name=value". $ANEKIT_DOUBLE is applied the same way at start-up. */
void ane_double_set(const char *settings);
/* Disarms every fault. */
void ane_double_heal(void);

int64_t ane_double_count(const char *counter);
/* Starts each high-water mark again from its present level. */
void ane_double_reset_peaks(void);
/* The classes that have live objects, with their numbers. Valid until this thread's next call. */
const char *ane_double_live_objects(void);

/* With "violations=collect": the first since the last call, or "". Valid as above. */
const char *ane_double_take_violation(void);

/* The memory of a Metal buffer, for a test that plays the GPU. */
void *ane_double_gpu_view(void *metal_buffer);

/* Ends the wait of the completion handlers that "callback-absent" kept back: calls them at last,
 * or only frees them. */
void ane_double_flush_withheld(bool deliver);

#endif
