/* A module for tests/suites/c.lua, written as old rocks are. */
#include "TH.h"
#include "luaT.h"

#define FLOATS "torch.FloatTensor"

#if LUA_VERSION_NUM == 501
static void luaL_setfuncs(lua_State *L, const luaL_reg *functions,
                          int upvalues) { luaT_setfuncs(L, functions, upvalues); }
#endif

static THFloatTensor *tensor(lua_State *L, int index) { return luaT_checkudata(L, index, FLOATS); }

/* r = 10 * a + b, by each of the loops; then the sum of r. */
static int apply(lua_State *L) {
    THFloatTensor *r = tensor(L, 1), *a = tensor(L, 2), *b = tensor(L, 3);
    double sum = 0;
    TH_TENSOR_APPLY2(float, r, float, a, *r_data = *a_data;)
    TH_TENSOR_APPLY3(float, r, float, a, float, b, *r_data += 9 * *a_data + *b_data;);
    TH_TENSOR_APPLY(float, r, sum += *r_data;);
    lua_pushnumber(L, sum);
    return 1;
}

/* How many elements come before the first that is negative. */
static int search(lua_State *L) {
    THFloatTensor *x = tensor(L, 1);
    int seen = 0;
    TH_TENSOR_APPLY(float, x, if (*x_data < 0) { TH_TENSOR_APPLY_hasFinished = 1; break; } seen++;)
    lua_pushinteger(L, seen);
    return 1;
}

/* r = twice the dot product of a and b along a dimension, plus the first of a. */
static int lines(lua_State *L) {
    THFloatTensor *r = tensor(L, 1), *a = tensor(L, 2), *b = tensor(L, 3);
    int dim = (int)luaL_checkinteger(L, 4) - 1;
    TH_TENSOR_DIM_APPLY3(float, r, float, a, float, b, dim,
                         *r_data = THFloatBlas_dot(a_size, a_data, a_stride, b_data, b_stride);)
    TH_TENSOR_DIM_APPLY(float, r, dim, *r_data *= 2;)
    TH_TENSOR_DIM_APPLY2(float, r, float, a, dim, *r_data += *a_data;)
    return 0;
}

/* A vector repeated in `rows` rows, by writing to the struct of a new view. */
static int repeated(lua_State *L) {
    THLongStorage *sizes = THLongStorage_newWithSize2(1, -1);
    THFloatTensor *view = THFloatTensor_newView(tensor(L, 1), sizes);
    THLongStorage_free(sizes);
    view->stride[0] = 0;
    view->size[0] = (long)luaL_checkinteger(L, 2);
    THTensor_fastSet2d(view, 1, 0, THTensor_fastGet2d(view, 0, 1));
    luaT_pushudata(L, view, FLOATS);
    return 1;
}

static THFloatTensor *kept;

/* Keeps a tensor, and gives the last element of the one before. */
static int keep(lua_State *L) {
    THFloatTensor *former = kept;
    THFloatTensor_retain(kept = luaT_toudata(L, 1, FLOATS));
    if (!former) return 0;
    lua_pushnumber(L, former->storage->data[former->storageOffset + former->size[0] - 1]);
    THFloatTensor_free(former);
    return 1;
}

static void handle(const char *message, void *L) {
    THSetErrorHandler(NULL, NULL);
    luaL_error(L, "handled: %s", message);
}

static void handleArgument(int argument, const char *message, void *L) {
    THSetDefaultArgErrorHandler(NULL, NULL);
    luaL_error(L, "handled %d: %s", argument, message);
}

static int fail(lua_State *L) {
    THFloatTensor *x = tensor(L, 1);
    switch (luaL_checkinteger(L, 2)) {
    case 1: THError("%d%% wrong", 100);
    case 2: THArgCheck(x->nDimension == 9, 3, "expected %s", "nine"); break;
    case 3: THAssert(x->nDimension == 9); break;
    case 4: THFloatTensor_addmm(x, 1, x, 1, x, x); break;
    case 5: THFloatTensor_get1d(x, 99); break;
    case 6: THFloatTensor_newSelect(x, 0, 0); break;
    case 7: THFloatTensor_cadd(x, NULL, 1, x); break;
    case 8: THDoubleTensor_zero((THDoubleTensor *)x); break;
    case 9: THFloatTensor_newWithSize2d(1L << 28, 1L << 28); break;
    case 10: THRealloc(NULL, -1); break;
    case 11: THSetErrorHandler(handle, L), THError("on purpose");
    case 12: THSetDefaultArgErrorHandler(handleArgument, L), THArgCheck(0, 2, "on purpose"); break;
    case 13: THFloatTensor_size(x, 1); break;
    }
    return 0;
}

/* For the FFI. */
void probe_check(THFloatTensor *x, int fails) { THArgCheck(!fails, 2, "with %d dimensions", x->nDimension); }

static void *countedMalloc(void *live, ptrdiff_t bytes) {
    if (bytes > 1 << 20) THError("too much");
    return ++*(int *)live, THAlloc(bytes);
}

static void countedFree(void *live, void *block) { --*(int *)live, THFree(block); }

static int liveBlocks;

static int counted(lua_State *L) {
    static THAllocator allocator = {countedMalloc, NULL, countedFree};
    luaT_pushudata(L, THFloatStorage_newWithAllocator(2, &allocator, &liveBlocks), "torch.FloatStorage");
    return 1;
}

static int live(lua_State *L) { return lua_pushinteger(L, liveBlocks), 1; }

/* One storage that owns memory from malloc, and one over memory that it must not free. */
static int adopted(lua_State *L) {
    static float fixed[] = {7, 8};
    THFloatStorage *owner = THFloatStorage_newWithData(memcpy(malloc(sizeof fixed), fixed, sizeof fixed), 2);
    THFloatStorage *borrower = THFloatStorage_newWithData(fixed, 2);
    borrower->flag = TH_STORAGE_REFCOUNTED;
    luaT_pushudata(L, owner, "torch.FloatStorage");
    luaT_pushudata(L, borrower, "torch.FloatStorage");
    return 2;
}

static int fields(lua_State *L) {
    double sum = luaT_getfieldchecknumber(L, 1, "number") + luaT_getfieldcheckint(L, 1, "int");
    sum += luaT_getfieldcheckboolean(L, 1, "flag") + luaT_optboolean(L, 99, 1);
    sum += strlen(luaT_getfieldcheckstring(L, 1, "text"));
    luaT_getfieldchecktable(L, 1, "table");
    sum += THFloatTensor_sumall(luaT_getfieldcheckudata(L, 1, "output", FLOATS));
    lua_pushnumber(L, sum);
    return 2;
}

/* The class's name, and the first word of the userdata. */
static int inspect(lua_State *L) {
    lua_pushstring(L, luaT_typename(L, 1));
    lua_pushnumber(L, (lua_Number)*(size_t *)lua_touserdata(L, 1));
    return 2;
}

static int newCounter(lua_State *L) {
    int *counter = luaT_alloc(L, sizeof *counter);
    *counter = 0, liveBlocks++;
    luaT_pushudata(L, counter, "probe.Counter");
    return 1;
}

static int freeCounter(lua_State *L) { return liveBlocks--, luaT_free(L, luaT_checkudata(L, 1, "probe.Counter")), 0; }

static int step(lua_State *L) { return lua_pushinteger(L, ++*(int *)luaT_checkudata(L, 1, "probe.Counter")), 1; }

int luaopen_probe(lua_State *L) {
    static const luaL_reg methods[] = {{"step", step}, {NULL, NULL}};
    static const luaL_reg functions[] = {
        {"apply", apply},     {"search", search}, {"lines", lines},     {"repeated", repeated},
        {"keep", keep},       {"fail", fail},     {"counted", counted}, {"live", live},
        {"adopted", adopted}, {"fields", fields}, {"inspect", inspect}, {NULL, NULL},
    };
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    luaT_newlocalmetatable(L, "probe.Counter", NULL, newCounter, freeCounter, NULL, lua_gettop(L));
    luaT_setfuncs(L, methods, 0);
    lua_pop(L, 1);
    return 1;
}
