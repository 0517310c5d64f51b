/* Errors, memory and the macros that the other headers share. */
#ifndef TH_GENERAL_INC
#define TH_GENERAL_INC

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../torch7rs.h"

#define TH_EXTERNC TORCH7RS_EXTERN
#define TH_API TH_EXTERNC

/* What the first element is called in a tensor of indices. */
#define TH_INDEX_BASE 1

#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

#define THMin(a, b) ((a) < (b) ? (a) : (b))
#define THMax(a, b) ((a) > (b) ? (a) : (b))

/* These expand their arguments, and then join them into a name or a string. */
#define TH_CONCAT_2(a, b) THX_JOIN(a, b, , )
#define TH_CONCAT_3(a, b, c) THX_JOIN(a, b, c, )
#define TH_CONCAT_4(a, b, c, d) THX_JOIN(a, b, c, d)
#define TH_CONCAT_STRING_2(a, b) THX_QUOTE(a, b, , )
#define TH_CONCAT_STRING_3(a, b, c) THX_QUOTE(a, b, c, )
#define TH_CONCAT_STRING_4(a, b, c, d) THX_QUOTE(a, b, c, d)
#define THX_JOIN(a, b, c, d) a##b##c##d
#define THX_QUOTE(a, b, c, d) #a #b #c #d

/* An error does not return: it becomes a Lua error, unless a handler is set. Free what you hold before you
 * raise one. */
#define THError(...) _THError(__FILE__, __LINE__, __VA_ARGS__)
#define THArgCheck(...) _THArgCheck(__FILE__, __LINE__, __VA_ARGS__)
#define THAssert(claim) THAssertMsg(claim, "%s", "")
#define THAssertMsg(claim, ...) ((claim) ? (void)0 : _THAssertionFailed(__FILE__, __LINE__, #claim, __VA_ARGS__))
#define THCleanup(...) __VA_ARGS__
#define THArgCheckWithCleanup(claim, cleanup, ...) \
    do {                                           \
        if (claim) break;                          \
        cleanup;                                   \
        THArgCheck(0, __VA_ARGS__);                \
    } while (0)

TH_API __attribute__((noreturn)) void _THError(const char *file, int line, const char *format, ...);
TH_API __attribute__((noreturn)) void _THAssertionFailed(const char *file, int line, const char *claim,
                                                         const char *format, ...);
TH_API void _THArgCheck(const char *file, int line, int holds, int argument, const char *format, ...);

/* A handler must not return. The plain ones are for the calling thread, and NULL takes one away. */
typedef void (*THErrorHandlerFunction)(const char *message, void *data);
typedef void (*THArgErrorHandlerFunction)(int argument, const char *message, void *data);
TH_API void THSetErrorHandler(THErrorHandlerFunction handler, void *data);
TH_API void THSetDefaultErrorHandler(THErrorHandlerFunction handler, void *data);
TH_API void THSetArgErrorHandler(THArgErrorHandlerFunction handler, void *data);
TH_API void THSetDefaultArgErrorHandler(THArgErrorHandlerFunction handler, void *data);

/* malloc, realloc and free, with an error in place of NULL. No bytes give NULL. */
TH_API void *THAlloc(ptrdiff_t bytes);
TH_API void *THRealloc(void *block, ptrdiff_t bytes);
TH_API void THFree(void *block);

/* Each function gets the context first. A storage grows by malloc, a copy and free. */
typedef struct THAllocator {
    void *(*malloc)(void *, ptrdiff_t);
    void *(*realloc)(void *, void *, ptrdiff_t);
    void (*free)(void *, void *);
} THAllocator;
TH_API THAllocator THDefaultAllocator;

#define TH_ALLOCATOR_MAPPED_SHARED 1
#define TH_ALLOCATOR_MAPPED_SHAREDMEM 2

#define TH_DESC_BUFF_LEN 64
typedef struct {
    char str[TH_DESC_BUFF_LEN];
} THDescBuff;
TH_API THDescBuff _THSizeDesc(const long *sizes, long rank);

typedef struct {
    unsigned short x;
} __THHalf;
typedef __THHalf THHalf;
#define TH_HALF_ZERO 0x0U
#define TH_HALF_INF 0x7C00U
#define TH_HALF_BITS_TO_LITERAL(bits) {bits}
TH_API THHalf TH_float2half(float value);
TH_API float TH_half2float(THHalf value);

#endif
