/* The functions of TH that have no element type. */

THX_ROW(void, THSetNumThreads, (int threads), RUN("torch.setnumthreads", threads);)
THX_ROW(int, THGetNumThreads, (void), return NUMBER("torch.getnumthreads", nil);)
THX_ROW(int, THGetNumCores, (void), return NUMBER("torch.getnumcores", nil);)
/* Does nothing, since the memory of every storage is counted already. */
THX_ROW(void, THHeapUpdate, (ptrdiff_t bytes), )
THX_ROW(THDescBuff, THLongStorage_sizeDesc, (const THLongStorage *sizes), return _THSizeDesc(sizes->data, sizes->size);)

/* THAtomicAdd, THAtomicAddLong, THAtomicAddPtrdiff and so on. Add returns the value before. */
#define THX_ATOMICS(Suffix, type)                                                                                \
    THX_ROW(void, THAtomicSet##Suffix, (volatile type *at, type value),                                          \
            __atomic_store_n(at, value, __ATOMIC_SEQ_CST);)                                                      \
    THX_ROW(type, THAtomicGet##Suffix, (volatile type *at), return __atomic_load_n(at, __ATOMIC_SEQ_CST);)       \
    THX_ROW(type, THAtomicAdd##Suffix, (volatile type *at, type value), return __sync_fetch_and_add(at, value);) \
    THX_ROW(type, THAtomicCompareAndSwap##Suffix, (volatile type *at, type expected, type value),                \
            return __sync_bool_compare_and_swap(at, expected, value);)
THX_ATOMICS(, int) THX_ATOMICS(Long, long) THX_ATOMICS(Ptrdiff, ptrdiff_t)
THX_ROW(void, THAtomicIncrementRef, (volatile int *references), THAtomicAdd(references, 1);)
/* Whether that was the last. */
THX_ROW(int, THAtomicDecrementRef, (volatile int *references), return THAtomicAdd(references, -1) == 1;)

THX_ROW(THGenerator *, THGenerator_new, (void), return OBJECT("Generator.new", nil);)
THX_ROW(void, THGenerator_free, (THGenerator *g), count(__func__, g, -1);)
THX_ROW(THGenerator *, THGenerator_copy, (THGenerator *g, THGenerator *source),
        THByteTensor *saved = OBJECT("torch.getRNGState", source); RUN("torch.setRNGState", g, saved);
        THByteTensor_free(saved);
        return g;)
THX_ROW(int, THGenerator_isValid, (THGenerator *g), return !TRY(NULL, "torch.initialSeed", g);)
THX_ROW(void, THByteTensor_getRNGState, (THGenerator *g, THByteTensor *saved), RUN("torch.getRNGState", g, saved);)
THX_ROW(void, THByteTensor_setRNGState, (THGenerator *g, THByteTensor *saved), RUN("torch.setRNGState", g, saved);)
THX_ROW(unsigned long, THRandom_seed, (THGenerator *g), return NUMBER("torch.seed", g);)
THX_ROW(void, THRandom_manualSeed, (THGenerator *g, unsigned long seed), RUN("torch.manualSeed", g, (long)seed);)
THX_ROW(unsigned long, THRandom_initialSeed, (THGenerator *g), return (long)NUMBER("torch.initialSeed", g);)
THX_ROW(unsigned long, THRandom_random, (THGenerator *g), return NUMBER("torch.random", g);)
THX_ROW(int, THRandom_bernoulli, (THGenerator *g, double p), return NUMBER("torch.bernoulli", g, p);)
THX_ROW(int, THRandom_geometric, (THGenerator *g, double p), return NUMBER("torch.geometric", g, p);)
THX_ROW(double, THRandom_exponential, (THGenerator *g, double rate), return NUMBER("torch.exponential", g, rate);)
/* THRandom_name(generator, a, b) */
#define THX_SAMPLE(name) \
    THX_ROW(double, THRandom_##name, (THGenerator *g, double a, double b), return NUMBER("torch." #name, g, a, b);)
THX_SAMPLE(uniform) THX_SAMPLE(normal) THX_SAMPLE(logNormal) THX_SAMPLE(cauchy)

/* If they are quiet, these give NULL for a file that cannot be opened. */
THX_ROW(THFile *, THDiskFile_new, (const char *name, const char *mode, int quiet),
        return OBJECT("DiskFile.new", name, mode, truth(quiet));)
THX_ROW(THFile *, THPipeFile_new, (const char *command, const char *mode, int quiet),
        return OBJECT("PipeFile.new", command, mode, truth(quiet));)
THX_ROW(THFile *, THMemoryFile_new, (const char *mode), return OBJECT("MemoryFile.new", mode);)
THX_ROW(THFile *, THMemoryFile_newWithStorage, (THCharStorage *s, const char *mode),
        return OBJECT("MemoryFile.new", s, mode);)
/* The reference stays the file's. */
THX_ROW(THCharStorage *, THMemoryFile_storage, (THFile *file),
        THCharStorage *s = OBJECT("MemoryFile.storage", file); THCharStorage_free(s); return s;)
THX_ROW(void, THFile_free, (THFile *file), count(__func__, file, -1);)

/* THClass_name(file), as the method of that name. */
#define THX_FILE_ORDER(Class, name) THX_ROW(void, TH##Class##_##name, (THFile *file), RUN(#Class "." #name, file);)
#define THX_FILE_QUESTION(name) THX_ROW(int, THFile_##name, (THFile *file), return NUMBER("File." #name, file);)
THX_FILE_ORDER(File, ascii) THX_FILE_ORDER(File, binary) THX_FILE_ORDER(File, autoSpacing)
THX_FILE_ORDER(File, noAutoSpacing) THX_FILE_ORDER(File, quiet) THX_FILE_ORDER(File, pedantic)
THX_FILE_ORDER(File, clearError) THX_FILE_ORDER(File, synchronize) THX_FILE_ORDER(File, seekEnd)
THX_FILE_ORDER(File, close) THX_FILE_ORDER(DiskFile, noBuffer) THX_FILE_ORDER(DiskFile, nativeEndianEncoding)
THX_FILE_ORDER(DiskFile, littleEndianEncoding) THX_FILE_ORDER(DiskFile, bigEndianEncoding)
THX_FILE_QUESTION(isBinary) THX_FILE_QUESTION(isAutoSpacing) THX_FILE_QUESTION(isQuiet) THX_FILE_QUESTION(hasError)
THX_FILE_QUESTION(isReadable) THX_FILE_QUESTION(isWritable)
THX_ROW(void, THDiskFile_longSize, (THFile *file, int bytes), RUN("DiskFile.longSize", file, bytes);)
THX_ROW(void, THMemoryFile_longSize, (THFile *file, int bytes), RUN("MemoryFile.longSize", file, bytes);)
THX_ROW(void, THFile_seek, (THFile *file, size_t position), RUN("File.seek", file, position + 1);)
THX_ROW(size_t, THFile_position, (THFile *file), return NUMBER("File.position", file) - 1;)
THX_ROW(size_t, THFile_writeStringRaw, (THFile *file, const char *bytes, size_t n),
        return NUMBER("File.writeString", file, bytesAt(bytes, n));)
/* The caller frees the text with THFree. */
THX_ROW(size_t, THFile_readStringRaw, (THFile *file, const char *format, char **text),
        THValue read = RESULT("File.readString", file, format); *text = read.pointer; return read.count;)
