/* luaT, over the classes of lua/torch/class.lua.
 *
 * The registry maps each class's name to its metatable, and back. An object of a class that C defined is a box: a
 * userdata of one pointer. For any other, lua/torch/c.lua has the functions that give and take C's pointers. */
#include "luaT.h"

#include "bridge.h"

/* Errors ---------------------------------------------------------------------------------------------------------- */

/* THError is given no Lua state, so each thread notes the coroutine that last gave C an object, and the one that
 * loaded torch in the same state. The registry keeps both alive. */
static _Thread_local lua_State *latest, *home;

static void note(lua_State *L) {
    if (L == latest) return;
    luaL_checkstack(L, 2, NULL);
    lua_pushthread(L);
    lua_setfield(L, LUA_REGISTRYINDEX, "luaT.latest");
    lua_getfield(L, LUA_REGISTRYINDEX, "luaT.home");
    home = lua_tothread(L, -1);
    latest = home ? L : NULL;
    lua_pop(L, 1);
}

static int forget(lua_State *L) {
    if (home == *(lua_State **)lua_touserdata(L, 1)) latest = home = NULL;
    return 0;
}

static lua_State *running(void) {
    lua_Debug frame;
    return latest != home && lua_status(latest) == 0 && lua_getstack(latest, 0, &frame) ? latest : home;
}

/* It names no line of Lua, since LuaJIT's frames cannot be read while compiled code is calling through the FFI. */
static void raiseInLua(const char *message) {
    lua_State *L = running();
    if (!L) return;
    lua_checkstack(L, 1);
    lua_pushstring(L, message);
    lua_error(L);
}

static void collect(void) {
    lua_State *L = running();
    if (L) lua_gc(L, LUA_GCCOLLECT, 0);
}

int luaT_typerror(lua_State *L, int index, const char *expected) {
    const char *name = luaT_typename(L, index);
    if (!name) name = luaL_typename(L, index);
    return luaL_argerror(L, index, lua_pushfstring(L, "%s expected, got %s", expected, name));
}

/* Classes --------------------------------------------------------------------------------------------------------- */

static int absolute(lua_State *L, int index) {
    return index < 0 && index > LUA_REGISTRYINDEX ? lua_gettop(L) + 1 + index : index;
}

/* Makes room on the stack, and loads torch if no one has. */
static void prepare(lua_State *L) {
    luaL_checkstack(L, 10, NULL);
    note(L);
    if (home) return;
    lua_getglobal(L, "require");
    lua_pushliteral(L, "torch");
    lua_call(L, 1, 0);
}

static void pushHelper(lua_State *L, const char *name) {
    lua_getfield(L, LUA_REGISTRYINDEX, "luaT.helpers");
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
}

int luaT_pushmetatable(lua_State *L, const char *name) {
    prepare(L);
    lua_getfield(L, LUA_REGISTRYINDEX, name);
    if (lua_istable(L, -1)) return 1;
    return lua_pop(L, 1), 0;
}

/* Pops a class, and gives its name. */
static const char *popName(lua_State *L) {
    lua_rawget(L, LUA_REGISTRYINDEX);
    const char *name = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
    return lua_pop(L, 1), name;
}

const char *luaT_typenameid(lua_State *L, const char *name) { return luaT_pushmetatable(L, name) ? popName(L) : NULL; }

const char *luaT_checktypename2id(lua_State *L, const char *name) {
    const char *id = luaT_typenameid(L, name);
    if (!id) luaL_error(L, "unknown class %s", name);
    return id;
}

static void pushOptional(lua_State *L, lua_CFunction function) {
    if (function) lua_pushcfunction(L, function);
    else lua_pushnil(L);
}

const char *luaT_newlocalmetatable(lua_State *L, const char *name, const char *parent, lua_CFunction make,
                                   lua_CFunction destroy, lua_CFunction factory, int package) {
    if (!luaT_pushmetatable(L, name)) {
        pushHelper(L, "newmetatable");
        lua_pushstring(L, name);
        lua_pushstring(L, parent);
        pushOptional(L, make), pushOptional(L, destroy), pushOptional(L, factory);
        if (package > 0) lua_pushvalue(L, package);
        lua_call(L, 5 + (package > 0), 1);
    }
    return luaT_typenameid(L, name);
}

const char *luaT_newmetatable(lua_State *L, const char *name, const char *parent, lua_CFunction make,
                              lua_CFunction destroy, lua_CFunction factory) {
    return luaT_newlocalmetatable(L, name, parent, make, destroy, factory, 0);
}

const char *luaT_classrootname(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

int luaT_classmodulename(const char *name, char *module) {
    size_t length = luaT_classrootname(name) - name;
    memcpy(module, name, length);
    module[length ? length - 1 : 0] = '\0';
    return length > 0;
}

void luaT_setfuncs(lua_State *L, const luaL_Reg *functions, int upvalues) {
    int table = lua_gettop(L) - upvalues;
    luaL_checkstack(L, upvalues + 1, NULL);
    for (; functions->name; functions++) {
        FOR(i, upvalues) lua_pushvalue(L, table + 1 + (int)i);
        lua_pushcclosure(L, functions->func, upvalues);
        lua_setfield(L, table, functions->name);
    }
    lua_settop(L, table);
}

void luaT_registeratname(lua_State *L, const luaL_Reg *functions, const char *field) {
    luaL_checkstack(L, 3, NULL);
    lua_pushstring(L, field);
    lua_rawget(L, -2);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_pushstring(L, field);
        lua_pushvalue(L, -2);
        lua_rawset(L, -4);
    }
    luaT_setfuncs(L, functions, 0);
    lua_pop(L, 1);
}

/* Objects --------------------------------------------------------------------------------------------------------- */

static int isBox(lua_State *L, int index) { return lua_objlen(L, index) == sizeof(void *); }

/* The pointer of a userdata that has a class. Some C reads it from the first word, so one of ours gets it there. */
static void *pointerOf(lua_State *L, int index, const char *helper) {
    void **first = lua_touserdata(L, index);
    if (lua_objlen(L, index) < sizeof *first) return NULL;
    if (isBox(L, index)) return *first;
    pushHelper(L, helper);
    lua_pushvalue(L, index);
    lua_call(L, 1, 1);
    if (!lua_isnil(L, -1)) *first = (void *)(uintptr_t)lua_tonumber(L, -1);
    return lua_pop(L, 1), *first;
}

const char *luaT_typename(lua_State *L, int index) {
    index = absolute(L, index);
    prepare(L);
    const char *name = lua_getmetatable(L, index) ? popName(L) : NULL;
    if (name && lua_type(L, index) == LUA_TUSERDATA) pointerOf(L, index, "address");
    return name;
}

int luaT_isudata(lua_State *L, int index, const char *name) {
    int top = lua_gettop(L), descends = 0;
    index = absolute(L, index);
    if (lua_type(L, index) != LUA_TUSERDATA || !luaT_pushmetatable(L, name)) return 0;
    for (lua_pushvalue(L, index); !descends && lua_getmetatable(L, -1); lua_remove(L, -2))
        descends = lua_rawequal(L, -1, top + 1);
    return lua_settop(L, top), descends;
}

void *luaT_toudata(lua_State *L, int index, const char *name) {
    return luaT_isudata(L, index, name) ? pointerOf(L, absolute(L, index), "expose") : NULL;
}

void *luaT_checkudata(lua_State *L, int index, const char *name) {
    void *pointer = luaT_toudata(L, index, name);
    if (!pointer) luaT_typerror(L, index, name);
    return pointer;
}

void luaT_pushudata(lua_State *L, void *pointer, const char *name) {
    prepare(L);
    if (!pointer) return lua_pushnil(L);
    pushHelper(L, "push");
    lua_pushnumber(L, (lua_Number)(uintptr_t)pointer);
    lua_pushstring(L, name);
    lua_call(L, 2, 1);
}

/* Fields and arguments -------------------------------------------------------------------------------------------- */

static void pushField(lua_State *L, int index, const char *field) {
    luaL_checkstack(L, 2, NULL);
    lua_getfield(L, index, field);
}

static void checkField(lua_State *L, int holds, const char *field, const char *expected) {
    if (holds) return;
    const char *name = luaT_typename(L, -1);
    if (lua_isnil(L, -1)) luaL_error(L, "bad argument (field %s does not exist)", field);
    luaL_error(L, "bad argument (field %s is not a %s, but a %s)", field, expected, name ? name : luaL_typename(L, -1));
}

#define FIELD(test, expected) pushField(L, index, field), checkField(L, test(L, -1), field, expected)

void *luaT_getfieldcheckudata(lua_State *L, int index, const char *field, const char *name) {
    pushField(L, index, field);
    void *pointer = luaT_toudata(L, -1, name);
    return checkField(L, pointer != NULL, field, name), pointer;
}

void *luaT_getfieldchecklightudata(lua_State *L, int index, const char *field) {
    return FIELD(lua_islightuserdata, "light userdata"), lua_touserdata(L, -1);
}

double luaT_getfieldchecknumber(lua_State *L, int index, const char *field) {
    return FIELD(lua_isnumber, "number"), lua_tonumber(L, -1);
}

int luaT_getfieldcheckint(lua_State *L, int index, const char *field) {
    return (int)luaT_getfieldchecknumber(L, index, field);
}

int luaT_getfieldcheckboolean(lua_State *L, int index, const char *field) {
    return FIELD(lua_isboolean, "boolean"), lua_toboolean(L, -1);
}

const char *luaT_getfieldcheckstring(lua_State *L, int index, const char *field) {
    return FIELD(lua_isstring, "string"), lua_tostring(L, -1);
}

void luaT_getfieldchecktable(lua_State *L, int index, const char *field) { FIELD(lua_istable, "table"); }

int luaT_checkboolean(lua_State *L, int index) {
    if (!lua_isboolean(L, index)) luaT_typerror(L, index, "boolean");
    return lua_toboolean(L, index);
}

int luaT_optboolean(lua_State *L, int index, int otherwise) {
    return lua_isnoneornil(L, index) ? otherwise : luaT_checkboolean(L, index);
}

void *luaT_realloc(lua_State *L, void *block, ptrdiff_t bytes) { return prepare(L), THRealloc(block, bytes); }

void *luaT_alloc(lua_State *L, ptrdiff_t bytes) { return luaT_realloc(L, NULL, bytes); }

void luaT_free(lua_State *L, void *block) { THFree(block); }

void luaT_stackdump(lua_State *L) {
    for (int index = 1; index <= lua_gettop(L); index++) {
        const char *name = luaT_typename(L, index);
        printf("%3d. %s ", index, name ? name : luaL_typename(L, index));
        lua_pushvalue(L, index);
        if (lua_isstring(L, -1)) printf("%s\n", lua_tostring(L, -1));
        else if (lua_isboolean(L, -1)) puts(lua_toboolean(L, -1) ? "true" : "false");
        else printf("%p\n", lua_topointer(L, -1));
        lua_pop(L, 1);
    }
}

/* What lua/torch/c.lua needs of C ------------------------------------------------------------------------------- */

static int noteCoroutine(lua_State *L) { return note(L), 0; }

/* box(address, class) */
static int box(lua_State *L) {
    *(void **)lua_newuserdata(L, sizeof(void *)) = (void *)(uintptr_t)lua_tonumber(L, 1);
    lua_pushvalue(L, 2);
    return lua_setmetatable(L, -2), 1;
}

/* unbox(userdata) */
static int unbox(lua_State *L) {
    if (!isBox(L, 1)) return 0;
    return lua_pushinteger(L, (lua_Integer)*(void **)lua_touserdata(L, 1)), 1;
}

/* No function reads the state, so any address serves that THCState_alloc also gives. */
static int cudaState(lua_State *L) { return lua_pushlightuserdata(L, &THBridge), 1; }

/* Takes the helpers, and returns these functions. */
int luaT_open(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"note", noteCoroutine}, {"box", box}, {"unbox", unbox}, {"cudaState", cudaState}, {NULL, NULL},
    };
    THBridge.raise = raiseInLua, THBridge.collect = collect;
    lua_setfield(L, LUA_REGISTRYINDEX, "luaT.helpers");
    lua_pushthread(L);
    lua_setfield(L, LUA_REGISTRYINDEX, "luaT.home");
    latest = NULL;
    note(L);

    *(lua_State **)lua_newuserdata(L, sizeof L) = L;
    lua_newtable(L);
    lua_pushcfunction(L, forget);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_setfield(L, LUA_REGISTRYINDEX, "luaT.janitor");

    lua_newtable(L);
    luaT_setfuncs(L, functions, 0);
    return 1;
}
