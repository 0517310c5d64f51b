/* The rows of TH. */
#include "support.h"

#define STATE
#define DEFAULT_ALLOCATOR &THDefaultAllocator

static void *allocate(THAllocator *allocator, void *context, ptrdiff_t bytes) {
    void *block = bytes ? allocator->malloc(context, bytes) : NULL;
    if (bytes && !block) THBridge_raise("not enough memory: %td bytes wanted", bytes);
    return block;
}

#include "convolve.h"

#define TH_GENERIC_FILE "rows/generic.h"
#include "TH/rows/each_host_type.h"
#include "TH/rows/host.h"
