/* All of anekit's public interface. */
#ifndef ANEKIT_ANEKIT_H
#define ANEKIT_ANEKIT_H

#include <anekit/ane.h>
#include <anekit/builder.h>
#include <anekit/cache.h>
#include <anekit/chat.h>
#include <anekit/check.h>
#include <anekit/chip.h>
#include <anekit/coreml.h>
#include <anekit/description.h>
#include <anekit/device.h>
#include <anekit/diff.h>
#include <anekit/e5.h>
#include <anekit/estimate.h>
#include <anekit/gguf.h>
#include <anekit/gradient.h>
#include <anekit/hub.h>
#include <anekit/hwx.h>
#include <anekit/legalize.h>
#include <anekit/llm.h>
#include <anekit/module.h>
#include <anekit/npy.h>
#include <anekit/probe.h>
#include <anekit/profile.h>
#include <anekit/queue.h>
#include <anekit/reduce.h>
#include <anekit/status.h>
#include <anekit/summary.h>
#include <anekit/tokenizer.h>
#include <anekit/train.h>
#include <anekit/types.h>

#endif
