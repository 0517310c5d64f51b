/* Storages. */

THX_STORAGE(real *, data, (const THXStorage *s), THCheckStruct(s); return s->data;)
THX_STORAGE(ptrdiff_t, size, (const THXStorage *s), return s->size;)
THX_ROW(size_t, THXStorage_(elementSize), THX_NO_PARAMETERS, return sizeof(real);)
#if THX_CUDA
THX_STORAGE(real, get, (const THXStorage *s, ptrdiff_t i), return REAL("Storage.__index", s, i + 1);)
THX_STORAGE(void, set, (THXStorage *s, ptrdiff_t i, real value), RUN("Storage.__newindex", s, i + 1, value);)
#else
THX_STORAGE(real, get, (const THXStorage *s, ptrdiff_t i), return s->data[within(__func__, i, s->size)];)
THX_STORAGE(void, set, (THXStorage *s, ptrdiff_t i, real value), s->data[within(__func__, i, s->size)] = value;)
#endif

/* These take the memory over, and free it with the allocator unless TH_STORAGE_FREEMEM has been cleared. */
THX_STORAGE(THXStorage *, newWithDataAndAllocator, (real *data, ptrdiff_t size, THXAllocator *allocator, void *context),
            THXStorage *s = OBJECT("c.adopt", address(data), size, address(&callbacks));
            s->allocator = allocator, s->allocatorContext = context;
            return s;)
THX_STORAGE(THXStorage *, newWithData, (real *data, ptrdiff_t size),
            return STORAGE(newWithDataAndAllocator, data, size, DEFAULT_ALLOCATOR, NULL);)
THX_STORAGE(THXStorage *, newWithAllocator, (ptrdiff_t size, THXAllocator *allocator, void *context),
            real *data = allocate(allocator, context, bytesOf(__func__, size, sizeof(real)));
            return STORAGE(newWithDataAndAllocator, data, size, allocator, context);)

#if THX_CUDA
THX_STORAGE(THXStorage *, newWithSize, (ptrdiff_t size), return OBJECT("Storage.new", size);)
#else
THX_STORAGE(THXStorage *, newWithSize, (ptrdiff_t size),
            return STORAGE(newWithAllocator, size, DEFAULT_ALLOCATOR, NULL);)
#endif
THX_ROW(THXStorage *, THXStorage_(new), THX_NO_PARAMETERS, return STORAGE(newWithSize, 0);)
THX_STORAGE(THXStorage *, newWithMapping, (const char *file, ptrdiff_t size, int flags),
            return OBJECT("Storage.new", file, truth(flags), size, truth(flags & TH_ALLOCATOR_MAPPED_SHAREDMEM));)

/* `values` is on the host. */
THX_STORAGE(void, rawCopy, (THXStorage *s, real *values), RUN("Storage.copy", s, hostSpan(KIND, values, s->size));)
#define THX_HOLDING(name, parameters, ...)                                          \
    THX_STORAGE(THXStorage *, name, parameters, real values[] = {__VA_ARGS__};      \
                THXStorage *s = STORAGE(newWithSize, sizeof values / sizeof(real)); \
                STORAGE(rawCopy, s, values);                                        \
                return s;)
THX_HOLDING(newWithSize1, (real a), a)
THX_HOLDING(newWithSize2, (real a, real b), a, b)
THX_HOLDING(newWithSize3, (real a, real b, real c), a, b, c)
THX_HOLDING(newWithSize4, (real a, real b, real c, real d), a, b, c, d)

THX_STORAGE(void, retain, (THXStorage *s), count(__func__, s, 1);)
THX_STORAGE(void, free, (THXStorage *s), count(__func__, s, -1);)
THX_STORAGE(void, setFlag, (THXStorage *s, char flag), s->flag |= flag;)
THX_STORAGE(void, clearFlag, (THXStorage *s, char flag), s->flag &= ~flag;)
THX_STORAGE(void, resize, (THXStorage *s, ptrdiff_t size), RUN("Storage.resize", s, size);)
THX_STORAGE(void, fill, (THXStorage *s, real value), RUN("Storage.fill", s, value);)
THX_STORAGE(void, copy, (THXStorage *s, THXStorage *source), RUN("Storage.copy", s, source);)

/* Exchanges the elements, not their addresses. */
THX_STORAGE(void, swap, (THXStorage *a, THXStorage *b), RUN("c.swap", a, b);)
