// Runs a program of program.cuh by itself. A thread takes N neighbouring positions.

template <int N> struct Map {
    Long len;
    FastDivmod columns;

    template <class Program> __device__ void run(const Program& program) const {
        using Index = typename Program::Index;
        const auto column = [&](Index position) { return columns.split(position); };
        const Index first = thread_number<Index>() * N;
        if (first + N <= Index(len)) return run_program<N>(program, first, column(first));
#pragma unroll 1
        for (Index position = first; position < Index(len); ++position) {
            run_program<1>(program, position, column(position));
        }
    }
};
