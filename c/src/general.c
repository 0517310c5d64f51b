/* Errors, memory, halves, and the calls into Rust. */
#include <setjmp.h>

#include "bridge.h"

struct THBridge THBridge;

typedef struct {
    THErrorHandlerFunction error;
    THArgErrorHandlerFunction argument;
    void *errorData, *argumentData;
} Handlers;

static Handlers everyThread;
static _Thread_local Handlers thisThread;
static _Thread_local jmp_buf *protection;
static _Thread_local char failure[MESSAGE_ROOM];

void THSetErrorHandler(THErrorHandlerFunction handler, void *data) {
    thisThread.error = handler, thisThread.errorData = data;
}

void THSetDefaultErrorHandler(THErrorHandlerFunction handler, void *data) {
    everyThread.error = handler, everyThread.errorData = data;
}

void THSetArgErrorHandler(THArgErrorHandlerFunction handler, void *data) {
    thisThread.argument = handler, thisThread.argumentData = data;
}

void THSetDefaultArgErrorHandler(THArgErrorHandlerFunction handler, void *data) {
    everyThread.argument = handler, everyThread.argumentData = data;
}

int THBridge_protect(void (*body)(void *), void *data) {
    jmp_buf here, *outer = protection;
    protection = &here;
    if (setjmp(here)) return protection = outer, 0;
    body(data);
    return protection = outer, 1;
}

void THBridge_raise(const char *format, ...) {
    char message[2 * MESSAGE_ROOM];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);

    const Handlers *handlers = thisThread.error ? &thisThread : &everyThread;
    if (protection) longjmp(*protection, 1);
    if (handlers->error) handlers->error(message, handlers->errorData);
    if (THBridge.raise) THBridge.raise(message);
    fprintf(stderr, "torch: an error on a thread that runs no Lua: %s\n", message);
    abort();
}

/* Declares `text`, and fills it from the function's variable arguments. */
#define FORMATTED(text, format)                               \
    char text[MESSAGE_ROOM] = "";                             \
    va_list values;                                           \
    va_start(values, format);                                 \
    if (format) vsnprintf(text, sizeof text, format, values); \
    va_end(values)

void _THError(const char *file, int line, const char *format, ...) {
    FORMATTED(text, format);
    THBridge_raise("%s at %s:%d", text, file, line);
}

void _THAssertionFailed(const char *file, int line, const char *claim, const char *format, ...) {
    FORMATTED(text, format);
    _THError(file, line, "Assertion `%s' failed. %s", claim, text);
}

void _THArgCheck(const char *file, int line, int holds, int argument, const char *format, ...) {
    if (holds) return;
    FORMATTED(text, format);
    const Handlers *handlers = thisThread.argument ? &thisThread : &everyThread;
    if (handlers->argument && !protection) handlers->argument(argument, text, handlers->argumentData);
    THBridge_raise("bad argument #%d (%s at %s:%d)", argument, text, file, line);
}

THStatus THBridge_try(int kind, THValue *result, const char *row, const THValue *values, size_t count) {
    if (!THBridge.dispatch) return strcpy(failure, "`require 'torch'` must come first"), FAILED;
    THStatus status = THBridge.dispatch(row, kind, values, count, result, failure);
    /* Under protection a call from Lua may be in progress, whose arguments a collection could change. */
    if (status != SHORT_OF_MEMORY || !THBridge.collect || protection) return status;
    THBridge.collect();
    return THBridge.dispatch(row, kind, values, count, result, failure);
}

void THBridge_fail(const char *caller) { THBridge_raise("%s: %s", caller, failure); }

THValue THBridge_call(const char *caller, int kind, int wantsResult, const char *row, const THValue *values,
                      size_t count) {
    THValue result = nil;
    if (THBridge_try(kind, wantsResult ? &result : NULL, row, values, count) != DONE) THBridge_fail(caller);
    return result;
}

void THCheckStruct(const void *struct_) { RUN("c.check", struct_); }

void *THRealloc(void *block, ptrdiff_t bytes) {
    if (bytes < 0) THBridge_raise("invalid memory size: %td bytes", bytes);
    if (bytes == 0) return free(block), NULL;
    void *moved = realloc(block, bytes);
    if (!moved) THBridge_raise("not enough memory: %td bytes wanted", bytes);
    return moved;
}

void *THAlloc(ptrdiff_t bytes) { return THRealloc(NULL, bytes); }

void THFree(void *block) { free(block); }

static void *defaultMalloc(void *context, ptrdiff_t bytes) { return THAlloc(bytes); }
static void *defaultRealloc(void *context, void *block, ptrdiff_t bytes) { return THRealloc(block, bytes); }
static void defaultFree(void *context, void *block) { THFree(block); }
THAllocator THDefaultAllocator = {defaultMalloc, defaultRealloc, defaultFree};

THDescBuff _THSizeDesc(const long *sizes, long rank) {
    THDescBuff text = {"["};
    int used = 1, room = TH_DESC_BUFF_LEN - (int)sizeof "...]";
    for (long dim = 0; dim < rank && used < room; dim++)
        used += snprintf(text.str + used, room - used + 1, dim ? " x %ld" : "%ld", sizes[dim]);
    strcat(text.str, used < room ? "]" : "...]");
    return text;
}

float TH_half2float(THHalf value) {
    int exponent = value.x >> 10 & 31, fraction = value.x & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                                : ldexpf(exponent ? 1024 + fraction : 2 * fraction, exponent - 25);
    return value.x >> 15 ? -size : size;
}

THHalf TH_float2half(float value) {
    float size = fabsf(value);
    int exponent = -13, sign = signbit(value) ? 0x8000 : 0;
    if (!(size < 65520)) return (THHalf){isnan(size) ? 0x7fff : sign | TH_HALF_INF};
    if (size >= 0x1p-14f) frexpf(size, &exponent);
    /* The leading bit of the rounded significand adds one to the exponent's field, and a carry adds two. */
    return (THHalf){sign | (((exponent + 13) << 10) + (int)rintf(ldexpf(size, 11 - exponent)))};
}
