/* These mirror objects that live in Rust. crates/capi and lua/torch/c.lua have the same layouts. */

typedef struct THXStorage {
    real *data; /* to be read only, as is size */
    ptrdiff_t size;
    int refcount; /* always 1: references are counted elsewhere */
    char flag;
    THXAllocator *allocator; /* NULL unless C made the storage */
    void *allocatorContext;
    struct THXStorage *view; /* always NULL */
    int device;
} THXStorage;

/* C may write the first five fields. They are checked when the tensor is next used. */
typedef struct THXTensor {
    long *size;
    long *stride;
    int nDimension;
    THXStorage *storage;
    ptrdiff_t storageOffset;
    int refcount; /* always 1 */
    char flag;
} THXTensor;
