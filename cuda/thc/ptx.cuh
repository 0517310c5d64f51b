// The instructions that the GEMMs on tensor cores need, from compute capability 8.0 on, and Hopper's own.

// Four 32-bit words: a 16-byte unit of memory, or a thread's fragment of a 16-row matrix A.
using Words = Vec<unsigned, 4>;

#if __CUDA_ARCH__ >= 800
#define PTX(...) asm volatile(__VA_ARGS__)
#else
#define PTX(...)
#endif

__device__ unsigned shared_address(const void* shared) { return __cvta_generic_to_shared(shared); }

// cp.async: starts a copy to shared memory, which is of zeros unless it is to `read`. REUSED keeps it in L1.
template <bool REUSED> __device__ void start_copy(Words* shared, const void* global, bool read = true) {
    const unsigned to = shared_address(shared), bytes = read ? 16 : 0;
    if constexpr (REUSED)
        PTX("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(bytes) : "memory");
    else
        PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(bytes) : "memory");
}

__device__ void commit_copies() { PTX("cp.async.commit_group;" ::: "memory"); }

// Waits for all but the thread's last PENDING groups.
template <int PENDING> __device__ void await_copies() { PTX("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }

__device__ unsigned round_to_tf32(float x) {
    unsigned rounded = 0;
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
#elif __CUDA_ARCH__ >= 800
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
#endif
    return rounded;
}

// Two bfloat16 in a word, the first in its low half.
__device__ unsigned bfloat16_pair(float first, float second) {
    unsigned pair = 0;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
#endif
    return pair;
}

// d += a * b, with 16 rows, 8 columns and 32 bytes of k. Floats are TF32. By words, all types' fragments are alike.
template <class T> __device__ void mma_sync(float* d, const Words& a, unsigned b0, unsigned b1) {
#define MMA(shape)                                                                                            \
    PTX("mma.sync.aligned." shape " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                      \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                      \
        : "r"(a.lane[0]), "r"(a.lane[1]), "r"(a.lane[2]), "r"(a.lane[3]), "r"(b0), "r"(b1))
    if constexpr (is_half<T>) MMA("m16n8k16.row.col.f32.f16.f16.f32");
    else if constexpr (is_narrow<T>) MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
    else MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
}

// Starts to bring whole units into L2, on Hopper with CUDA 12. It never faults, and changes nothing that a read can see.
__device__ void prefetch(const Words* first, unsigned units) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 12
    PTX("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(16 * units) : "memory");
#endif
}

// An mbarrier in shared memory.
struct Barrier {
    unsigned address;

    __device__ void init(unsigned arrivals) const;
    __device__ void arrive() const;
    // Arrives, and has the phase also wait for this many bytes from TMA.
    __device__ void expect(unsigned bytes) const;
    __device__ void wait(unsigned parity) const;
    // TMA: contiguous bytes, and a box of a tensor map.
    __device__ void copy(unsigned to, const void* from, unsigned bytes) const;
    __device__ void copy_box(unsigned to, const void* map, int channel, int x, int y, int sample) const;
};

// Orders a thread's writes to shared memory before what TMA and wgmma then do there.
__device__ void fence_async_proxy();
__device__ void wgmma_fence();
__device__ void wgmma_commit();
// Waits for the warpgroup's products, which are in `d`.
template <int N> __device__ void wgmma_wait(float (&d)[N]);
// d += a * b, with 64 rows, 2 N columns and 32 bytes of k. A is in registers as for `mma_sync`, or is a descriptor.
template <class T, int N> __device__ void wgmma(float (&d)[N], const Words& a, Long b);
template <class T> __device__ void wgmma(float (&d)[64], Long a, Long b);

// A matrix for wgmma: where it is, the distances to its next 16 bytes of k and to its next eight rows, and its swizzle.
// By default it is of core matrices, [8 rows][16 bytes of k][row][k].
__device__ Long describe(unsigned address, unsigned deeper = 128, unsigned lower = 256, Long swizzle = 0) {
    return Long(address / 16 | deeper / 16 << 16) | Long(lower / 16) << 32 | swizzle << 62;
}

// Keeps the compiler from moving a register's computation past the next instruction.
__device__ void settle(Words& a) { PTX("" : "+r"(a.lane[0]), "+r"(a.lane[1]), "+r"(a.lane[2]), "+r"(a.lane[3])); }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool HAS_WGMMA = true;

__device__ void Barrier::init(unsigned arrivals) const {
    PTX("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;"
        ::"r"(address), "r"(arrivals) : "memory");
}

__device__ void Barrier::arrive() const { PTX("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }

__device__ void Barrier::expect(unsigned bytes) const {
    PTX("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
}

__device__ void Barrier::wait(unsigned parity) const {
    PTX("{ .reg .pred whole; again: mbarrier.try_wait.parity.shared::cta.b64 whole, [%0], %1; @!whole bra again; }"
        ::"r"(address), "r"(parity) : "memory");
}

__device__ void Barrier::copy(unsigned to, const void* from, unsigned bytes) const {
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        ::"r"(to), "l"(from), "r"(bytes), "r"(address) : "memory");
}

__device__ void Barrier::copy_box(unsigned to, const void* map, int channel, int x, int y, int sample) const {
    PTX("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3, %4, %5}], [%6];"
        ::"r"(to), "l"(map), "r"(channel), "r"(x), "r"(y), "r"(sample), "r"(address) : "memory");
}

__device__ void fence_async_proxy() { PTX("fence.proxy.async.shared::cta;" ::: "memory"); }
__device__ void wgmma_fence() { PTX("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ void wgmma_commit() { PTX("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int N> __device__ void wgmma_wait(float (&d)[N]) {
    PTX("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
    for (int i = 0; i < N; ++i) PTX("" : "+f"(d[i])::"memory");
}

#define D4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define D16(i) D4(i), D4(i + 4), D4(i + 8), D4(i + 12)
#define NAMES16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES32 NAMES16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES64 NAMES32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
                        ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define M64N "wgmma.mma_async.sync.aligned.m64n"
// `transposes` are the flags that only the types of 16 bits have.
#define WGMMA(columns, operands, transposes, ...)                                             \
    if constexpr (is_half<T>)                                                                 \
        PTX(M64N columns "k16.f32.f16.f16 " operands ", 1, 1, 1" transposes : __VA_ARGS__);   \
    else if constexpr (is_narrow<T>)                                                          \
        PTX(M64N columns "k16.f32.bf16.bf16 " operands ", 1, 1, 1" transposes : __VA_ARGS__); \
    else PTX(M64N columns "k8.f32.tf32.tf32 " operands ", 1, 1, 1;" : __VA_ARGS__)

template <class T, int N> __device__ void wgmma(float (&d)[N], const Words& a, Long b) {
#define A_AND_B "r"(a.lane[0]), "r"(a.lane[1]), "r"(a.lane[2]), "r"(a.lane[3]), "l"(b)
    if constexpr (N == 16) {
        WGMMA("32", "{" NAMES16 "}, {%16,%17,%18,%19}, %20", ", 0;", D16(0) : A_AND_B);
    } else if constexpr (N == 32) {
        WGMMA("64", "{" NAMES32 "}, {%32,%33,%34,%35}, %36", ", 0;", D16(0), D16(16) : A_AND_B);
    } else {
        WGMMA("128", "{" NAMES64 "}, {%64,%65,%66,%67}, %68", ", 0;", D16(0), D16(16), D16(32), D16(48) : A_AND_B);
    }
}

template <class T> __device__ void wgmma(float (&d)[64], Long a, Long b) {
    WGMMA("128", "{" NAMES64 "}, %64, %65", ", 0, 0;", D16(0), D16(16), D16(32), D16(48) : "l"(a), "l"(b));
}
#else
constexpr bool HAS_WGMMA = false;
#endif
