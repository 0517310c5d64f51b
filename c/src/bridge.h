/* What the bodies of rows are written in. crates/capi/src/dispatch.rs is the other end.
 *
 * RUN("torch.add", r, t, 1) calls the row of that name, which is most often the very one that Lua calls. Each argument
 * is tagged by its C type. NUMBER, REAL, OBJECT and ADDRESS also give the result. All raise the row's error. */
#ifndef BRIDGE_H
#define BRIDGE_H

#define THX_IN_LIBRARY
#include <stdint.h>

#include "TH/TH.h"

typedef struct {
    enum { IS_NIL, IS_BOOLEAN, IS_NUMBER, IS_TEXT, IS_OBJECT, IS_OBJECTS, IS_SPAN, IS_MATRICES } tag;
    int kind;
    size_t count;
    union {
        double number;
        void *pointer;
        size_t truth;
    };
} THValue;

typedef struct {
    const void *data;
    long size[3], stride[3];
} THMatrices;

typedef enum { DONE, FAILED, SHORT_OF_MEMORY } THStatus;
enum { MESSAGE_ROOM = 1024 };

/* In the order of Rust's DType. Outside generic code `Real` stays as it is, which is no kind. */
enum { KIND_Byte, KIND_Char, KIND_Short, KIND_Int, KIND_Long, KIND_Half, KIND_Float, KIND_Double };
enum { ON_GPU = 8, KIND_Real = -1 };
#define KIND (TH_CONCAT_2(KIND_, Real) | THX_CUDA * ON_GPU)

/* Rust sets `dispatch` and reads `hasCudaExtension`. libluaT sets the other two, which do nothing without a
 * Lua state. */
extern struct THBridge {
    THStatus (*dispatch)(const char *row, int kind, const THValue *values, size_t count, THValue *result,
                         char *message);
    int hasCudaExtension;
    void (*raise)(const char *message);
    void (*collect)(void);
} THBridge;

/* If this fails, THBridge_fail raises its message. */
THStatus THBridge_try(int kind, THValue *result, const char *row, const THValue *values, size_t count);
_Noreturn void THBridge_fail(const char *caller);
THValue THBridge_call(const char *caller, int kind, int wantsResult, const char *row, const THValue *values,
                      size_t count);
_Noreturn void THBridge_raise(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Runs `body`, and tells whether it ended without an error. For code that Rust calls, which must not be unwound. */
int THBridge_protect(void (*body)(void *), void *data);

static const THValue nil = {.tag = IS_NIL};
static inline THValue same(THValue value) { return value; }
static inline THValue truth(int holds) { return (THValue){.tag = IS_BOOLEAN, .truth = holds != 0}; }
static inline THValue number(double value) { return (THValue){.tag = IS_NUMBER, .number = value}; }
static inline THValue widened(THHalf value) { return number(TH_half2float(value)); }
static inline THValue address(const void *pointer) { return number((uintptr_t)pointer); }
static inline THValue object(const void *pointer) { return (THValue){.tag = IS_OBJECT, .pointer = (void *)pointer}; }
static inline THValue optional(const void *pointer) { return pointer ? object(pointer) : nil; }

static inline THValue array(int tag, int kind, const void *items, size_t count) {
    return (THValue){.tag = tag, .kind = kind, .count = count, .pointer = (void *)items};
}
static inline THValue objects(const void *items, int count) { return array(IS_OBJECTS, 0, items, count); }
static inline THValue bytesAt(const char *bytes, size_t count) { return array(IS_TEXT, 0, bytes, count); }
static inline THValue string(const char *text) { return text ? bytesAt(text, strlen(text)) : nil; }
/* Host memory, as a storage for the length of the call. */
static inline THValue hostSpan(int kind, const void *items, size_t count) {
    return array(IS_SPAN, kind & ~ON_GPU, items, count);
}
static inline THValue longs(const long *items, int count) { return items ? hostSpan(KIND_Long, items, count) : nil; }
#define LONGS(...) longs((long[]){__VA_ARGS__}, sizeof((long[]){__VA_ARGS__}) / sizeof(long))

#define VALUE(x)                                                                                             \
    _Generic((x), THValue: same, THHalf: widened, const char *: string, unsigned char: number, char: number, \
             short: number, int: number, long: number, size_t: number, float: number, double: number,        \
             default: object)(x)
#define VALUES_1(a) VALUE(a)
#define VALUES_2(a, ...) VALUE(a), VALUES_1(__VA_ARGS__)
#define VALUES_3(a, ...) VALUE(a), VALUES_2(__VA_ARGS__)
#define VALUES_4(a, ...) VALUE(a), VALUES_3(__VA_ARGS__)
#define VALUES_5(a, ...) VALUE(a), VALUES_4(__VA_ARGS__)
#define VALUES_6(a, ...) VALUE(a), VALUES_5(__VA_ARGS__)
#define VALUES_7(a, ...) VALUE(a), VALUES_6(__VA_ARGS__)
#define EIGHTH(a, b, c, d, e, f, g, h, ...) h
#define COUNT(...) EIGHTH(__VA_ARGS__, 7, 6, 5, 4, 3, 2, 1, )
#define VALUES(...) (THValue[]){TH_CONCAT_2(VALUES_, COUNT(__VA_ARGS__))(__VA_ARGS__)}, COUNT(__VA_ARGS__)

/* RUN_ANY lets the tensors be of another type than the function's. */
#define RUN(row, ...) THBridge_call(__func__, KIND, 0, row, VALUES(__VA_ARGS__))
#define RUN_ANY(row, ...) THBridge_call(__func__, KIND_Real, 0, row, VALUES(__VA_ARGS__))
#define RESULT(row, ...) THBridge_call(__func__, KIND, 1, row, VALUES(__VA_ARGS__))
#define TRY(result, row, ...) THBridge_try(KIND, result, row, VALUES(__VA_ARGS__))
#define NUMBER(...) RESULT(__VA_ARGS__).number
#define OBJECT(...) RESULT(__VA_ARGS__).pointer
#define ADDRESS(...) ((void *)(uintptr_t)NUMBER(__VA_ARGS__))
#define REAL(...) _Generic((real){0}, THHalf: TH_float2half, long: saturated, default: unchanged)(NUMBER(__VA_ARGS__))
#define WIDE(x) VALUE(x).number

static inline double unchanged(double value) { return value; }
/* LONG_MAX is no double, and rounds up to one that is no long. */
static inline long saturated(double value) { return value >= 0x1p63 ? LONG_MAX : (long)value; }

/* Calls of other rows of the same type. */
#define TENSOR(name, ...) THXTensor_(name)(STATE __VA_ARGS__)
#define STORAGE(name, ...) THXStorage_(name)(STATE __VA_ARGS__)

#define FOR(i, count) for (long i = 0; i < (count); i++)

#endif
