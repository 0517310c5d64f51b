// Adds the slices of a split-K GEMM in a fixed order, and gives the sums to a program of program.cuh.
// A thread takes N neighbouring positions, and N divides their count.

template <int N> struct SplitK {
    const float* partials;  // [slice][position]
    Long len, slices;
    FastDivmod columns;

    template <class Program> __device__ void run(const Program& program) const {
        constexpr int BATCH = 32 / N;  // the slices whose loads are in flight together
        using Index = typename Program::Index;
        const Index first = thread_number<Index>() * N;
        if (first >= Index(len)) return;
        Vec<float, N> sums = {};
        for (int slice = 0; slice < int(slices); slice += BATCH) {
            Vec<float, N> terms[BATCH] = {};
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                if (slice + i < int(slices)) terms[i] = Vec<float, N>::load(partials + (slice + i) * len + first);
            }
#pragma unroll
            for (int lane = 0; lane < N; ++lane) {
                float sum = 0;
#pragma unroll
                for (int i = 0; i < BATCH; ++i) sum += terms[i].lane[lane];
                sums.lane[lane] += sum;
            }
        }
        Index row = first;
        run_program<N>(program, first, columns.split(row), sums);
    }
};
