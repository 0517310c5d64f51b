// A copy between views whose elements are neighbours along different dimensions. A block turns a
// square tile in shared memory, so that both its reads and its writes are runs.

constexpr int SIDE = 64;
constexpr int STEP = THREADS / SIDE;  // between the lines that one thread takes

template <class Out, class T, int OUT_RANK, int RANK> struct Transpose {
    // For each matrix of a batch: the rows of the output, and the columns of the source.
    Lines<Out, OUT_RANK> out;
    Lines<const T, RANK> source;
    Long rows, columns;

    __device__ void run() const {
        __shared__ T tile[SIDE][SIDE + 1];
        const unsigned across = (columns + SIDE - 1) / SIDE, down = (rows + SIDE - 1) / SIDE;
        const unsigned matrix = blockIdx.x / (across * down), place = blockIdx.x % (across * down);
        const Long top = Long(place / across) * SIDE, left = Long(place % across) * SIDE;
        const int near = threadIdx.x % SIDE, first = threadIdx.x / SIDE;
        const auto from = source[matrix];
        const auto to = out[matrix];
        // All loads are issued before the first is used.
        T loaded[SIDE / STEP];
#pragma unroll
        for (int i = 0; i < SIDE / STEP; ++i) {
            const Long column = left + first + i * STEP;
            loaded[i] = top + near < rows && column < columns ? (&from[column])[top + near] : T();
        }
#pragma unroll
        for (int i = 0; i < SIDE / STEP; ++i) tile[first + i * STEP][near] = loaded[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < SIDE / STEP; ++i) {
            const int far = first + i * STEP;
            const Long row = top + far, column = left + near;
            if (row < rows && column < columns) (&to[row])[column] = convert<Out>(tile[near][far]);
        }
    }
};
