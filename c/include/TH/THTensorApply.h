/* Loops over the elements of host tensors of any strides. They allocate nothing, so the code may raise an error.
 *
 * For a tensor in the variable `x`, the code sees the pointer `x_data`. TH_TENSOR_APPLY points it at each element in
 * turn, and pairs tensors by element count. It works in runs of `x_size` elements that are `x_stride` apart, of which
 * this is number `x_i`. TH_TENSOR_DIM_APPLY points it at each such line along one dimension. */
#ifndef TH_TENSOR_APPLY_INC
#define TH_TENSOR_APPLY_INC

#include "THGeneral.h"

/* Raises an error if C has left a tensor or a storage inconsistent. */
TH_API void THCheckStruct(const void *object);

#define THX_MAX_RANK 256
#define THX_DIMS(t) (t)->nDimension, (t)->size, (t)->stride

static inline ptrdiff_t THX_count(int rank, const long *size) {
    ptrdiff_t count = rank > 0;
    while (rank--) count *= size[rank];
    return count;
}

/* How many elements at a time lie at equal steps, and that step. */
static inline long THX_run(int rank, const long *size, const long *stride, long *step) {
    long length = 1;
    *step = 1;
    while (rank--) {
        if (size[rank] == 1) continue;
        if (length == 1) *step = stride[rank];
        if (stride[rank] != *step * length) break;
        length *= size[rank];
    }
    return length;
}

/* Where an element lies, from its position in row-major order. */
static inline ptrdiff_t THX_offset(int rank, const long *size, const long *stride, ptrdiff_t position) {
    ptrdiff_t offset = 0;
    for (; position > 0 && rank--; position /= size[rank]) offset += position % size[rank] * stride[rank];
    return offset;
}

/* Where an element lies, from its coordinates. */
static inline ptrdiff_t THX_locate(int rank, const long *stride, const long *at) {
    ptrdiff_t offset = 0;
    while (rank--) offset += at[rank] * stride[rank];
    return offset;
}

/* Moves coordinates on to the next line along `dim`, and tells whether there is one. */
static inline int THX_advance(int rank, const long *size, int dim, long *at) {
    while (rank--) {
        if (rank == dim) continue;
        if (++at[rank] < size[rank]) return 1;
        at[rank] = 0;
    }
    return 0;
}

static inline int THX_alike(int rank, const long *size, int otherRank, const long *other, int except) {
    int alike = rank == otherRank;
    while (alike && rank--) alike = rank == except || size[rank] == other[rank];
    return alike;
}

#define THX_FIRST(t) ((t)->storage->data + (t)->storageOffset)

#define THX_MISMATCH(x, y, what)                                                                 \
    THError("inconsistent tensor size, expected " #x " %s and " #y " %s to have the same " what, \
            _THSizeDesc((x)->size, (x)->nDimension).str, _THSizeDesc((y)->size, (y)->nDimension).str)

#define THX_RUNS_OF(type, t)                                                                      \
    type *t##_data = NULL;                                                                        \
    ptrdiff_t t##_n = (THCheckStruct(t), THX_count((t)->nDimension, (t)->size)), t##_reached = 0; \
    long t##_stride, t##_size = THX_run(THX_DIMS(t), &t##_stride), t##_i = t##_size;

#define THX_NEXT_RUN(t)                                                 \
    if (t##_i >= t##_size) {                                            \
        if (t##_reached == t##_n) break;                                \
        t##_data = THX_FIRST(t) + THX_offset(THX_DIMS(t), t##_reached); \
        t##_reached += t##_size;                                        \
        t##_i = 0;                                                      \
    }

#define THX_EACH_RUN for (int TH_TENSOR_APPLY_hasFinished = 0; !TH_TENSOR_APPLY_hasFinished;)

#define THX_STEP(t) t##_i++, t##_data += t##_stride

#define TH_TENSOR_APPLY(type, x, ...)                              \
    {                                                              \
        THX_RUNS_OF(type, x)                                       \
        THX_EACH_RUN {                                             \
            x##_i = x##_size;                                      \
            THX_NEXT_RUN(x)                                        \
            for (; x##_i < x##_size; THX_STEP(x)) { __VA_ARGS__; } \
        }                                                          \
    }

#define TH_TENSOR_APPLY2(xType, x, yType, y, ...)                                                   \
    {                                                                                               \
        THX_RUNS_OF(xType, x) THX_RUNS_OF(yType, y)                                                 \
        if (x##_n != y##_n) THX_MISMATCH(x, y, "number of elements");                               \
        THX_EACH_RUN {                                                                              \
            THX_NEXT_RUN(x) THX_NEXT_RUN(y)                                                         \
            for (; x##_i < x##_size && y##_i < y##_size; THX_STEP(x), THX_STEP(y)) { __VA_ARGS__; } \
        }                                                                                           \
    }

#define TH_TENSOR_APPLY3(xType, x, yType, y, zType, z, ...)                  \
    {                                                                        \
        THX_RUNS_OF(xType, x) THX_RUNS_OF(yType, y) THX_RUNS_OF(zType, z)    \
        if (x##_n != y##_n) THX_MISMATCH(x, y, "number of elements");        \
        if (x##_n != z##_n) THX_MISMATCH(x, z, "number of elements");        \
        THX_EACH_RUN {                                                       \
            THX_NEXT_RUN(x) THX_NEXT_RUN(y) THX_NEXT_RUN(z)                  \
            for (; x##_i < x##_size && y##_i < y##_size && z##_i < z##_size; \
                 THX_STEP(x), THX_STEP(y), THX_STEP(z)) { __VA_ARGS__; }     \
        }                                                                    \
    }

#define THX_LINES_OF(type, t, first, dim)                                                          \
    THCheckStruct(t);                                                                              \
    if ((dim) < 0 || (dim) >= (t)->nDimension) THError("invalid dimension %d of " #t, (int)(dim)); \
    if (!THX_alike((t)->nDimension, (t)->size, (first)->nDimension, (first)->size, dim))           \
        THX_MISMATCH(first, t, "size in the other dimensions");                                    \
    __attribute__((unused)) type *t##_data;                                                        \
    __attribute__((unused)) long t##_size = (t)->size[dim], t##_stride = (t)->stride[dim];

#define THX_LINE(t) t##_data = THX_FIRST(t) + THX_locate((t)->nDimension, (t)->stride, TH_TENSOR_DIM_APPLY_counter);

#define THX_EACH_LINE(t, dim)                                                             \
    long TH_TENSOR_DIM_APPLY_counter[THX_MAX_RANK];                                       \
    memset(TH_TENSOR_DIM_APPLY_counter, 0, sizeof(long) * (size_t)(t)->nDimension);       \
    for (int TH_TENSOR_DIM_APPLY_hasFinished = 0; !TH_TENSOR_DIM_APPLY_hasFinished;       \
         TH_TENSOR_DIM_APPLY_hasFinished |= !THX_advance((t)->nDimension, (t)->size, dim, \
                                                         TH_TENSOR_DIM_APPLY_counter))

#define TH_TENSOR_DIM_APPLY(type, x, dim, ...)             \
    {                                                      \
        THX_LINES_OF(type, x, x, dim)                      \
        THX_EACH_LINE(x, dim) { THX_LINE(x) __VA_ARGS__; } \
    }

#define TH_TENSOR_DIM_APPLY2(xType, x, yType, y, dim, ...)             \
    {                                                                  \
        THX_LINES_OF(xType, x, x, dim) THX_LINES_OF(yType, y, x, dim)  \
        THX_EACH_LINE(x, dim) { THX_LINE(x) THX_LINE(y) __VA_ARGS__; } \
    }

#define TH_TENSOR_DIM_APPLY3(xType, x, yType, y, zType, z, dim, ...)                                 \
    {                                                                                                \
        THX_LINES_OF(xType, x, x, dim) THX_LINES_OF(yType, y, x, dim) THX_LINES_OF(zType, z, x, dim) \
        THX_EACH_LINE(x, dim) { THX_LINE(x) THX_LINE(y) THX_LINE(z) __VA_ARGS__; }                   \
    }

#endif
