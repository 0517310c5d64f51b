// Kernels that read nothing. Outputs are contiguous.

template <class T> struct Arange {
    T* out;
    Long count;
    double first, step;

    __device__ void run() const {
        const Long i = thread_number<Long>();
        // Not fused, so that it rounds as the host does.
        if (i < count) out[i] = convert<T>(first + __dmul_rn(double(i), step));
    }
};

// Uniform samples in (0, 1), from one block of Philox4x32-10 for each thread. Reference:
// crates/th/src/random/philox.rs.
template <class T> struct Uniform {
    T* out;
    Long count;
    unsigned long long seed, counter;

    __device__ void run() const {
        const Long id = thread_number<Long>();
        const unsigned long long block = counter + id;
        unsigned a = block, b = block >> 32, c = 0, d = 0, low = seed, high = seed >> 32;
#pragma unroll
        for (int round = 0; round < 10; ++round, low += 0x9e3779b9, high += 0xbb67ae85) {
            const unsigned long long p = 0xd2511f53ull * a, q = 0xcd9e8d57ull * c;
            a = (q >> 32) ^ b ^ low, b = q, c = (p >> 32) ^ d ^ high, d = p;
        }
        const unsigned words[] = {a, b, c, d};
        constexpr int SAMPLES = sizeof words / sizeof(T);
#pragma unroll
        for (int i = 0; i < SAMPLES; ++i) {
            if (id * SAMPLES + i >= count) return;
            if constexpr (SAMPLES == 4) out[id * 4 + i] = ((words[i] >> 9) + 0.5f) * 0x1p-23f;
            else out[id * 2 + i] = ((Long(words[2 * i]) << 20 | words[2 * i + 1] >> 12) + 0.5) * 0x1p-52;
        }
    }
};

// Keeps a stream busy.
template <class Clock> struct Sleep {
    Clock cycles;

    __device__ void run() const {
        for (const Clock start = clock64(); clock64() - start < cycles;) {}
    }
};
