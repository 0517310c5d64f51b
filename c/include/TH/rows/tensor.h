/* Making, viewing and copying tensors. A negative or missing stride asks for the contiguous one. */

THX_TENSOR(THXStorage *, storage, (const THXTensor *t), return t->storage;)
THX_TENSOR(ptrdiff_t, storageOffset, (const THXTensor *t), return t->storageOffset;)
THX_TENSOR(int, nDimension, (const THXTensor *t), return t->nDimension;)
THX_TENSOR(long, size, (const THXTensor *t, int dim), return t->size[dimension(__func__, dim, t->nDimension)];)
THX_TENSOR(long, stride, (const THXTensor *t, int dim), return t->stride[dimension(__func__, dim, t->nDimension)];)
THX_TENSOR(ptrdiff_t, nElement, (const THXTensor *t), return THX_count(t->nDimension, t->size);)
THX_TENSOR(THLongStorage *, newSizeOf, (THXTensor *t), return OBJECT("Tensor.size", t);)
THX_TENSOR(THLongStorage *, newStrideOf, (THXTensor *t), return OBJECT("Tensor.stride", t);)
THX_TENSOR(real *, data, (const THXTensor *t), RUN("c.check", t); return t->storage ? THX_FIRST(t) : NULL;)
THX_TENSOR(THDescBuff, sizeDesc, (const THXTensor *t), return _THSizeDesc(t->size, t->nDimension);)
THX_TENSOR(THDescBuff, desc, (const THXTensor *t),
           return describe(TH_CONCAT_STRING_3(torch., THXReal, Tensor), t->size, t->nDimension);)

THX_TENSOR(int, isContiguous, (const THXTensor *t), return isContiguous(THX_DIMS(t));)
THX_TENSOR(int, isSameSizeAs, (const THXTensor *t, const THXTensor *other),
           return THX_alike(t->nDimension, t->size, other->nDimension, other->size, -1);)
THX_TENSOR(int, isSize, (const THXTensor *t, const THLongStorage *sizes),
           return THX_alike(t->nDimension, t->size, (int)sizes->size, sizes->data, -1);)
THX_TENSOR(int, isSetTo, (const THXTensor *t, const THXTensor *other), return NUMBER("Tensor.isSetTo", t, other);)

THX_TENSOR(void, retain, (THXTensor *t), count(__func__, t, 1);)
THX_TENSOR(void, free, (THXTensor *t), count(__func__, t, -1);)
THX_TENSOR(void, setFlag, (THXTensor *t, char flag), t->flag |= flag;)
THX_TENSOR(void, clearFlag, (THXTensor *t, char flag), t->flag &= ~flag;)

THX_ROW(THXTensor *, THXTensor_(new), THX_NO_PARAMETERS, return OBJECT("Tensor.new", nil);)
THX_TENSOR(THXTensor *, newWithTensor, (THXTensor *t), return OBJECT("Tensor.new", t);)
THX_TENSOR(THXTensor *, newClone, (THXTensor *t), return OBJECT("Tensor.clone", t);)
THX_TENSOR(THXTensor *, newContiguous, (THXTensor *t), return OBJECT("Tensor.contiguous", t);)
THX_TENSOR(void, set, (THXTensor *t, THXTensor *source), RUN("Tensor.set", t, source);)
THX_TENSOR(void, resizeAs, (THXTensor *t, THXTensor *like), RUN("Tensor.resizeAs", t, like);)

/* A storage that is NULL is made, and one that is too small grows. */
THX_TENSOR(void, resizeNd, (THXTensor *t, int rank, long *sizes, long *strides),
           RUN("c.resize", t, longs(sizes, rank), longs(strides, rank));)
THX_TENSOR(void, resize, (THXTensor *t, THLongStorage *sizes, THLongStorage *strides),
           RUN("c.resize", t, sizes, optional(strides));)
THX_TENSOR(void, setStorageNd, (THXTensor *t, THXStorage *s, ptrdiff_t offset, int rank, long *sizes, long *strides),
           RUN("c.over", t, optional(s), offset, longs(sizes, rank), longs(strides, rank));)
THX_TENSOR(void, setStorage,
           (THXTensor *t, THXStorage *s, ptrdiff_t offset, THLongStorage *sizes, THLongStorage *strides),
           RUN("c.over", t, optional(s), offset, optional(sizes), optional(strides));)
THX_TENSOR(THXTensor *, newWithStorage, (THXStorage *s, ptrdiff_t offset, THLongStorage *sizes, THLongStorage *strides),
           return OBJECT("c.over", optional(s), offset, optional(sizes), optional(strides));)
THX_TENSOR(THXTensor *, newWithSize, (THLongStorage *sizes, THLongStorage *strides),
           return TENSOR(newWithStorage, NULL, 0, sizes, strides);)

/* resize2d(t, rows, columns), newWithSize2d(rows, columns), and so on. */
#define THX_SIZED(rank, parameters, ...)                                                                          \
    THX_TENSOR(void, resize##rank##d, (THXTensor *t, THX_LIST parameters), RUN("Tensor.resize", t, __VA_ARGS__);) \
    THX_TENSOR(THXTensor *, newWithSize##rank##d, parameters, return OBJECT("Tensor.new", __VA_ARGS__);)
THX_SIZED(1, (long a), a)
THX_SIZED(2, (long a, long b), a, b)
THX_SIZED(3, (long a, long b, long c), a, b, c)
THX_SIZED(4, (long a, long b, long c, long d), a, b, c, d)
THX_SIZED(5, (long a, long b, long c, long d, long e), a, b, c, d, e)

/* setStorage2d(t, storage, offset, rows, rowStride, columns, columnStride), newWithStorage2d, and so on. */
#define THX_STRIDED(rank, parameters, sizes, strides)                                                           \
    THX_TENSOR(void, setStorage##rank##d, (THXTensor *t, THXStorage *s, ptrdiff_t offset, THX_LIST parameters), \
               RUN("c.over", t, optional(s), offset, LONGS sizes, LONGS strides);)                              \
    THX_TENSOR(THXTensor *, newWithStorage##rank##d, (THXStorage *s, ptrdiff_t offset, THX_LIST parameters),    \
               return OBJECT("c.over", optional(s), offset, LONGS sizes, LONGS strides);)
THX_STRIDED(1, (long a, long da), (a), (da))
THX_STRIDED(2, (long a, long da, long b, long db), (a, b), (da, db))
THX_STRIDED(3, (long a, long da, long b, long db, long c, long dc), (a, b, c), (da, db, dc))
THX_STRIDED(4, (long a, long da, long b, long db, long c, long dc, long d, long dd), (a, b, c, d), (da, db, dc, dd))

/* get2d(t, row, column), set2d(t, row, column, value), and so on. */
#define THX_ELEMENTS(rank, parameters, ...)                                         \
    THX_TENSOR(real, get##rank##d, (const THXTensor *t, THX_LIST parameters),       \
               return STORAGE(get, t->storage, POSITION(t, rank, __VA_ARGS__));)    \
    THX_TENSOR(void, set##rank##d, (THXTensor *t, THX_LIST parameters, real value), \
               STORAGE(set, t->storage, POSITION(t, rank, __VA_ARGS__), value);)
THX_ELEMENTS(1, (long i), i)
THX_ELEMENTS(2, (long i, long j), i, j)
THX_ELEMENTS(3, (long i, long j, long k), i, j, k)
THX_ELEMENTS(4, (long i, long j, long k, long l), i, j, k, l)

/* narrow(r, t, ...) makes `r` a view of `t`, or of itself if that is NULL. newNarrow(t, ...) is a new view. */
#define THX_VIEW(name, Name, parameters, ...)                                 \
    THX_TENSOR(void, name, (THXTensor *r, THXTensor *t, THX_LIST parameters), \
               RUN("c." #name, r, t ? t : r, __VA_ARGS__);)                   \
    THX_TENSOR(THXTensor *, new##Name, (THXTensor *t, THX_LIST parameters),   \
               return OBJECT("c." #name, t, __VA_ARGS__);)
THX_VIEW(narrow, Narrow, (int dim, long first, long size), dim, first, size)
THX_VIEW(select, Select, (int dim, long index), dim, index)
THX_VIEW(transpose, Transpose, (int dim, int other), dim, other)
THX_VIEW(unfold, Unfold, (int dim, long size, long step), dim, size, step)
THX_VIEW(expand, Expand, (THLongStorage *sizes), sizes)
THX_TENSOR(THXTensor *, newView, (THXTensor *t, THLongStorage *sizes), return OBJECT("torch.view", t, sizes);)
THX_TENSOR(void, squeeze, (THXTensor *r, THXTensor *t), RUN("torch.squeeze", r, t ? t : r);)
THX_TENSOR(void, squeeze1d, (THXTensor *r, THXTensor *t, int dim), RUN("torch.squeeze", r, t ? t : r, dim + 1);)
THX_TENSOR(void, unsqueeze1d, (THXTensor *r, THXTensor *t, int dim), RUN("c.unsqueeze", r, t ? t : r, dim);)

THX_TENSOR(void, copy, (THXTensor *r, THXTensor *t), RUN("Tensor.copy", r, t);)
THX_TENSOR(void, freeCopyTo, (THXTensor *t, THXTensor *r), if (t != r) TENSOR(copy, r, t); TENSOR(free, t);)

/* copyByte(r, bytes) and so on convert from the host, for tensors and for storages. */
#define THX_COPIES(Host, Cuda)                                                                   \
    THX_TENSOR(void, copy##Host, (THXTensor *r, TH##Host##Tensor *t), RUN("Tensor.copy", r, t);) \
    THX_STORAGE(void, copy##Host, (THXStorage *r, TH##Host##Storage *s), RUN("Storage.copy", r, s);)
THX_EACH_TYPE(THX_COPIES)
