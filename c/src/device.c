/* The rows of THC. It needs no CUDA to build, since Rust makes every call to that. */
#define THC_WITHOUT_CUDA
#include "bridge.h"

#include "THC/THC.h"
#include "support.h"

#define STATE state,
#define DEFAULT_ALLOCATOR &deviceAllocator

/* CUDA's own numbers. */
enum { SUCCESS, INVALID_VALUE, MEMORY_ALLOCATION };

static THCState *const theState = (THCState *)&THBridge;

static int blasHandles = 1;

/* What the rows that the host shares pass for one. */
static const THValue generator = {.tag = IS_NIL};

void THCudaAnnounceExtension(void) { __atomic_store_n(&THBridge.hasCudaExtension, 1, __ATOMIC_RELAXED); }

static cudaError_t deviceMalloc(void *context, void **block, size_t bytes, cudaStream_t stream) {
    THValue found = number(0);
    THStatus status = bytes ? TRY(&found, "c.allocate", bytes) : DONE;
    *block = (void *)(uintptr_t)found.number;
    return status == DONE ? SUCCESS : MEMORY_ALLOCATION;
}

static cudaError_t deviceFree(void *context, void *block) {
    return block && TRY(NULL, "c.deallocate", address(block)) != DONE ? INVALID_VALUE : SUCCESS;
}

static void *pinnedMalloc(void *context, ptrdiff_t bytes) { return bytes ? ADDRESS("c.allocatePinned", bytes) : NULL; }

static void pinnedFree(void *context, void *block) {
    if (block) RUN("c.deallocate", address(block));
}

static THCDeviceAllocator deviceAllocator = {.malloc = deviceMalloc, .free = deviceFree};
static THAllocator pinnedAllocator = {.malloc = pinnedMalloc, .free = pinnedFree};

static void *allocate(THCDeviceAllocator *allocator, void *context, ptrdiff_t bytes) {
    void *block = NULL;
    if (!bytes) return NULL;
    cudaError_t status = allocator->malloc(context, &block, bytes, THCState_getCurrentStream(theState));
    if (status != SUCCESS) THBridge_raise("out of memory: CUDA error %d for %td bytes", status, bytes);
    return block;
}

static int areUsable(unsigned count, va_list tensors) {
    int current = THCState_getCurrentDevice(theState);
    while (count--) {
        const THCudaTensor *t = va_arg(tensors, THCudaTensor *);
        int device = t && t->storage ? t->storage->device : current;
        if (device == current) continue;
        if (!THCState_getKernelPeerToPeerAccessEnabled(theState)) return 0;
        if (!THCState_getPeerToPeerAccess(theState, current, device)) return 0;
    }
    return 1;
}

static THMatrices stack(THMatrices matrices, long count, long apart) {
    matrices.size[0] = count, matrices.stride[0] = apart;
    return matrices;
}

static double dot(const char *caller, int kind, THMatrices x, THMatrices y) {
    return THBridge_call(caller, kind, 1, "torch.dot", VALUES(raw(kind, &x), raw(kind, &y))).number;
}

/* A pointer that lies in device memory. */
static void *fetch(const void *slot) {
    return ADDRESS("Storage.__index", array(IS_SPAN, ON_GPU | KIND_Long, slot, 1), 1);
}

#define THC_GENERIC_FILE "TH/rows/generic.h"
#include "THC/THCGenerateAllTypes.h"
#include "TH/rows/device.h"
