// The GPU's kernels, for torch.CudaTensor.
#include <THC.h>
#include <luaT.h>

namespace {

// Writes the output or, given `dy`, the gradient. One thread has one element.
__global__ void swish(float *out, const float *x, const float *dy, float beta, ptrdiff_t count) {
    ptrdiff_t i = blockIdx.x * static_cast<ptrdiff_t>(blockDim.x) + threadIdx.x;
    if (i >= count) return;
    float gate = 1 / (1 + expf(-beta * x[i]));
    out[i] = dy ? dy[i] * gate * (1 + beta * x[i] * (1 - gate)) : x[i] * gate;
}

THCState *stateOf(lua_State *L) {
    lua_getglobal(L, "cutorch");
    lua_getfield(L, -1, "getState");
    lua_call(L, 0, 1);
    auto state = static_cast<THCState *>(lua_touserdata(L, -1));
    lua_pop(L, 2);
    return state;
}

THCudaTensor *tensorAt(lua_State *L, int index) {
    return static_cast<THCudaTensor *>(luaT_checkudata(L, index, "torch.CudaTensor"));
}

// The elements, side by side. Any copy goes on Lua's stack, so that an error cannot leak it.
const float *packed(lua_State *L, THCState *state, THCudaTensor *tensor) {
    THCudaTensor *copy = THCudaTensor_newContiguous(state, tensor);
    luaT_pushudata(L, copy, "torch.CudaTensor");
    return THCudaTensor_data(state, copy);
}

void launch(lua_State *L, THCudaTensor *out, THCudaTensor *x, THCudaTensor *dy, float beta) {
    THCState *state = stateOf(L);
    THCAssertSameGPU(THCudaTensor_checkGPU(state, 3, out, x, dy));
    THArgCheck(!dy || THCudaTensor_isSameSizeAs(state, x, dy), 3, "size mismatch between the input and gradOutput");
    THCudaTensor_resizeAs(state, out, x);
    THArgCheck(THCudaTensor_isContiguous(state, out), 1, "the result must be contiguous");

    const ptrdiff_t count = THCudaTensor_nElement(state, x), threads = 256;
    if (count == 0) return;
    const float *input = packed(L, state, x), *gradient = dy ? packed(L, state, dy) : nullptr;
    swish<<<(count + threads - 1) / threads, threads, 0, THCState_getCurrentStream(state)>>>(
        THCudaTensor_data(state, out), input, gradient, beta, count);
    THCudaCheck(cudaGetLastError());
}

int forward(lua_State *L) {
    launch(L, tensorAt(L, 1), tensorAt(L, 2), nullptr, luaL_checknumber(L, 3));
    return 0;
}

int backward(lua_State *L) {
    launch(L, tensorAt(L, 1), tensorAt(L, 2), tensorAt(L, 3), luaL_checknumber(L, 4));
    return 0;
}

}  // namespace

extern "C" int luaopen_libcuswish(lua_State *L) {
    static const luaL_Reg kernels[] = {{"forward", forward}, {"backward", backward}, {nullptr, nullptr}};
    luaT_pushmetatable(L, "torch.CudaTensor");
    luaT_registeratname(L, kernels, "swish");
    return 0;
}
