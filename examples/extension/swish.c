/* The CPU's kernels. THGenerateFloatTypes.h includes this file again for floats and for doubles, and takes its
 * second half. */
#ifndef TH_GENERIC_FILE

#include <TH.h>
#include <luaT.h>

#define swish_(name) TH_CONCAT_3(swish_, Real, name)
#define TENSOR_CLASS TH_CONCAT_STRING_3(torch., Real, Tensor)

#define TH_GENERIC_FILE "swish.c"
#include <THGenerateFloatTypes.h>

int luaopen_libswish(lua_State *L) {
    swish_Floatregister(L);
    swish_Doubleregister(L);
    return 0;
}

#else

static int swish_(forward)(lua_State *L) {
    THTensor *y = luaT_checkudata(L, 1, TENSOR_CLASS), *x = luaT_checkudata(L, 2, TENSOR_CLASS);
    double beta = luaL_checknumber(L, 3);

    THTensor_(resizeAs)(y, x);
    TH_TENSOR_APPLY2(real, y, real, x, *y_data = *x_data * TH_sigmoid(beta * *x_data););
    return 0;
}

static int swish_(backward)(lua_State *L) {
    THTensor *dx = luaT_checkudata(L, 1, TENSOR_CLASS), *x = luaT_checkudata(L, 2, TENSOR_CLASS);
    THTensor *dy = luaT_checkudata(L, 3, TENSOR_CLASS);
    double beta = luaL_checknumber(L, 4);
    THArgCheck(THTensor_(isSameSizeAs)(x, dy), 3, "size mismatch between the input and gradOutput");

    THTensor_(resizeAs)(dx, x);
    TH_TENSOR_APPLY3(real, dx, real, x, real, dy, {
        double gate = TH_sigmoid(beta * *x_data);
        *dx_data = *dy_data * gate * (1 + beta * *x_data * (1 - gate));
    });
    return 0;
}

static void swish_(register)(lua_State *L) {
    static const luaL_Reg kernels[] = {{"forward", swish_(forward)}, {"backward", swish_(backward)}, {NULL, NULL}};
    luaT_pushmetatable(L, TENSOR_CLASS);
    luaT_registeratname(L, kernels, "swish");
    lua_pop(L, 1);
}

#endif
