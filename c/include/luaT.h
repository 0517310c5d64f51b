/* Torch's classes, for C. `name` is always that of a class, such as "torch.FloatTensor". */
#ifndef LUAT_UTILS_INC
#define LUAT_UTILS_INC

#include "torch7rs.h"

#ifdef __cplusplus
extern "C" {
#endif
#include "lua.h"

#include "lauxlib.h"
#ifdef __cplusplus
}
#endif

#define LUA_EXTERNC TORCH7RS_EXTERN
#define LUAT_API LUA_EXTERNC
#define DLL_EXPORT
#define DLL_IMPORT

#if LUA_VERSION_NUM == 501
#define lua_pushglobaltable(L) lua_pushvalue(L, LUA_GLOBALSINDEX)
#define lua_getuservalue lua_getfenv
#define lua_setuservalue lua_setfenv
#else
#ifndef lua_objlen
#define lua_objlen lua_rawlen
#endif
#define luaL_typerror luaT_typerror
#endif

/* The struct behind an object of the class or of a descendant. It is valid while Lua or C has a reference. */
LUAT_API void *luaT_toudata(lua_State *L, int index, const char *name);
LUAT_API void *luaT_checkudata(lua_State *L, int index, const char *name);
LUAT_API int luaT_isudata(lua_State *L, int index, const char *name);
/* Hands the caller's reference to Lua. NULL becomes nil. */
LUAT_API void luaT_pushudata(lua_State *L, void *object, const char *name);

/* These leave the class on the stack. Its constructor goes into the table at `home`, if that is positive. */
LUAT_API const char *luaT_newlocalmetatable(lua_State *L, const char *name, const char *parent, lua_CFunction make,
                                            lua_CFunction destroy, lua_CFunction factory, int home);
LUAT_API const char *luaT_newmetatable(lua_State *L, const char *name, const char *parent, lua_CFunction make,
                                       lua_CFunction destroy, lua_CFunction factory);
/* Pushes nothing, and returns 0, if there is no such class. */
LUAT_API int luaT_pushmetatable(lua_State *L, const char *name);

/* Names that last as long as the class, or NULL. */
LUAT_API const char *luaT_typename(lua_State *L, int index);
LUAT_API const char *luaT_typenameid(lua_State *L, const char *name);
LUAT_API const char *luaT_checktypename2id(lua_State *L, const char *name);
#define luaT_id luaT_typename
#define luaT_typename2id luaT_typenameid
#define luaT_pushmetaclass luaT_pushmetatable

/* "A.b.c" has the root name "c" and the module name "A.b". */
LUAT_API const char *luaT_classrootname(const char *name);
LUAT_API int luaT_classmodulename(const char *name, char *module);

/* The first stores functions in the table below their upvalues; the second, in a table in a field of the top one. */
LUAT_API void luaT_setfuncs(lua_State *L, const luaL_Reg *functions, int upvalues);
LUAT_API void luaT_registeratname(lua_State *L, const luaL_Reg *functions, const char *field);

/* Each leaves the field's value on the stack. */
LUAT_API void *luaT_getfieldcheckudata(lua_State *L, int index, const char *field, const char *name);
LUAT_API void *luaT_getfieldchecklightudata(lua_State *L, int index, const char *field);
LUAT_API double luaT_getfieldchecknumber(lua_State *L, int index, const char *field);
LUAT_API int luaT_getfieldcheckint(lua_State *L, int index, const char *field);
LUAT_API int luaT_getfieldcheckboolean(lua_State *L, int index, const char *field);
LUAT_API const char *luaT_getfieldcheckstring(lua_State *L, int index, const char *field);
LUAT_API void luaT_getfieldchecktable(lua_State *L, int index, const char *field);

LUAT_API int luaT_typerror(lua_State *L, int index, const char *expected);
LUAT_API int luaT_checkboolean(lua_State *L, int index);
LUAT_API int luaT_optboolean(lua_State *L, int index, int otherwise);
#define luaT_pushlong lua_pushinteger
#define luaT_pushinteger lua_pushinteger
#define luaT_tolong(L, index) ((long)lua_tonumber(L, index))
#define luaT_checklong(L, index) ((long)luaL_checknumber(L, index))
#define luaT_checkinteger luaT_checklong

/* malloc, realloc and free, with an error in place of NULL. */
LUAT_API void *luaT_alloc(lua_State *L, ptrdiff_t bytes);
LUAT_API void *luaT_realloc(lua_State *L, void *block, ptrdiff_t bytes);
LUAT_API void luaT_free(lua_State *L, void *block);

/* Prints the stack. */
LUAT_API void luaT_stackdump(lua_State *L);

#endif
