/* Functions that the rows of both sides share. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include "bridge.h"

static inline void check(const char *caller, THStatus status) {
    if (status != DONE) THBridge_fail(caller);
}

static void count(const char *caller, const void *object, int change) {
    if (object) THBridge_call(caller, KIND_Real, 0, "c.count", VALUES(address(object), change));
}

static void dropUnless(int keep, int dim, const void *tensor) {
    if (!keep) RUN_ANY("torch.squeeze", tensor, tensor, dim + 1);
}

/* Makes Lua's positions those that this side's functions give. */
static void rebase(const void *positions) {
    if (!THX_CUDA) RUN_ANY("torch.csub", positions, positions, 1);
}

static inline long within(const char *caller, long index, long size) {
    if (index < 0 || index >= size)
        THBridge_raise("%s: index %ld is out of range of a size of %ld", caller, index, size);
    return index;
}

static inline int dimension(const char *caller, int dim, int rank) {
    if (dim < 0 || dim >= rank) THBridge_raise("%s: dimension %d out of range of %dD tensor", caller, dim + 1, rank);
    return dim;
}

static ptrdiff_t offsetOf(const char *caller, int rank, const long *size, const long *stride, int given,
                          const long *at) {
    if (given != rank) THBridge_raise("%s: expected a %dD tensor, got a %dD one", caller, given, rank);
    FOR(dim, rank) within(caller, at[dim], size[dim]);
    return THX_locate(rank, stride, at);
}

/* Where an element lies in the tensor's storage. */
#define POSITION(t, rank, ...)                                      \
    ((t)->storage || !(t)->nDimension ? (void)0 : THCheckStruct(t), \
     (t)->storageOffset + offsetOf(__func__, THX_DIMS(t), rank, (long[]){__VA_ARGS__}))

static int isContiguous(int rank, const long *size, const long *stride) {
    long step, run = THX_run(rank, size, stride, &step);
    return rank == 0 || (step == 1 && run == THX_count(rank, size));
}

static ptrdiff_t bytesOf(const char *caller, ptrdiff_t size, ptrdiff_t width) {
    if (size < 0 || size > PTRDIFF_MAX / width) THBridge_raise("%s: no storage has %td elements", caller, size);
    return size * width;
}

static THDescBuff describe(const char *class, const long *size, int rank) {
    THDescBuff text;
    int used = snprintf(text.str, sizeof text.str, "%s of size ", class);
    for (int dim = 0; dim < rank && used < TH_DESC_BUFF_LEN; dim++)
        used += snprintf(text.str + used, sizeof text.str - used, dim ? "x%ld" : "%ld", size[dim]);
    return text;
}

/* Allocators. Each side says how one of its own is called. */

static void *allocate(THXAllocator *allocator, void *context, ptrdiff_t bytes);

typedef struct {
    THXAllocator *allocator;
    void *context, *block;
    ptrdiff_t bytes;
} Request;

static void serve(void *data) {
    Request *request = data;
    if (request->block) request->allocator->free(request->context, request->block);
    else request->block = allocate(request->allocator, request->context, request->bytes);
}

/* The fields that matter here lie alike in every storage. */
static void *ask(const THByteStorage *storage, void *block, ptrdiff_t bytes) {
    Request request = {(THXAllocator *)storage->allocator, storage->allocatorContext, block, bytes};
    int able = request.allocator && (block ? !!request.allocator->free : !!request.allocator->malloc);
    return able && THBridge_protect(serve, &request) ? request.block : NULL;
}

static void *allocateFor(const THByteStorage *storage, ptrdiff_t bytes) { return ask(storage, NULL, bytes); }

static void freeFor(const THByteStorage *storage, void *block) {
    if (block) ask(storage, block, 0);
}

/* `Callbacks`, in crates/capi/src/storage.rs. */
static const struct {
    void *(*allocate)(const THByteStorage *, ptrdiff_t);
    void (*free)(const THByteStorage *, void *);
} callbacks = {allocateFor, freeFor};

/* BLAS */

static int transposes(char option) { return option && strchr("tTcC", option); }

/* A matrix that has these sizes once the option is applied. */
static THMatrices matrix(char option, const void *data, long rows, long columns, long leading) {
    int byRows = transposes(option);
    return (THMatrices){data, {1, rows, columns}, {0, byRows ? leading : 1, byRows ? 1 : leading}};
}

static THValue raw(int kind, const THMatrices *matrices) { return array(IS_MATRICES, kind, matrices, 1); }

static void gemm(const char *caller, int kind, THMatrices c, double beta, double alpha, THMatrices a, THMatrices b) {
    THValue r = raw(kind, &c), left = raw(kind, &a), right = raw(kind, &b);
    if (!c.size[0] || !c.size[1] || !c.size[2]) return;
    if (a.size[2]) THBridge_call(caller, kind, 0, "torch.baddbmm", VALUES(r, beta, r, alpha, left, right));
    else if (beta == 0) THBridge_call(caller, kind, 0, "torch.zero", VALUES(r));
    else THBridge_call(caller, kind, 0, "torch.mul", VALUES(r, r, beta));
}

static void gemv(const char *caller, int kind, char option, long m, long n, double alpha, const void *a, long lda,
                 const void *x, long dx, double beta, void *y, long dy) {
    long rows = transposes(option) ? n : m, columns = m + n - rows;
    gemm(caller, kind, matrix('t', y, rows, 1, dy), beta, alpha, matrix(option, a, rows, columns, lda),
         matrix('t', x, columns, 1, dx));
}

/* From here on, a row is a definition. */
#undef THX_ROW
#define THX_ROW(type, name, parameters, ...) type name parameters { __VA_ARGS__ }

#endif
