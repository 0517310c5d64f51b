// Softmax and its logarithm over the classes of a contiguous [outer, classes, inner] tensor, and their gradients.
// Reference: crates/thnn/src/softmax.rs.
//
// A team of threads has each line, and holds ITEMS of its values in each member's registers, so a line that fits is
// read once. A longer one goes in chunks, and all but the last are read again.
template <class T, bool LOG, int ITEMS, bool CHUNKED, bool INDEX32> struct Softmax {
    using V = Value<T>;
    using Index = Unsigned<INDEX32>;

    T* out;
    const T* values;
    const T* gradient;
    Long lines, classes, inner;
    // A team has 2^team_bits threads, 2^gap_bits apart: together in a row, or else apart so that lines are together.
    Long team_bits, gap_bits;

    // This thread's part of its line: `count` values, `step` apart, from `first`.
    struct Share { Index first, step; Long count; };

    __device__ Share share() const {
        const int team = team_bits, gap = gap_bits, member = threadIdx.x >> gap & (1 << team) - 1;
        const int local = threadIdx.x >> (gap + team) << gap | threadIdx.x & (1 << gap) - 1;
        const Index line = Index(blockIdx.x) * (THREADS >> team) + local, apart = inner;
        const Index first = (line / apart * Index(classes - 1) + member) * apart + line;
        return {first, apart << team, line < lines ? (classes - member + (1 << team) - 1) >> team : 0};
    }

    // Where the last chunk starts, among a member's values.
    __device__ Long last_chunk() const { return CHUNKED ? ((classes - 1) >> team_bits) / ITEMS * ITEMS : 0; }

    __device__ static int left(Share mine, Long chunk) { return min(mine.count - chunk, Long(ITEMS)); }

    __device__ static void load(V (&to)[ITEMS], const T* from, Share mine, Long chunk, V padding) {
        Index at = mine.first + Index(chunk) * mine.step;
        const int count = left(mine, chunk);
#pragma unroll
        for (int k = 0; k < ITEMS; ++k, at += mine.step) to[k] = k < count ? value_of(from[at]) : padding;
    }

    template <class Result> __device__ void store(Share mine, Long chunk, Result result) const {
        Index at = mine.first + Index(chunk) * mine.step;
        const int count = left(mine, chunk);
#pragma unroll
        for (int k = 0; k < ITEMS; ++k, at += mine.step) {
            if (k < count) out[at] = convert<T>(result(k));
        }
    }

    // Gives every member the join of the team's values. Every thread of the block must call it.
    template <class Join> __device__ V of_team(V value, Join join) const {
        __shared__ V partial[THREADS];
        const int span = 1 << (gap_bits + team_bits);
        int gap = 1 << gap_bits;
        for (; gap < min(span, WARP); gap *= 2) value = join(value, __shfl_xor_sync(WHOLE_WARP, value, gap));
        if (gap == span) return value;
        __syncthreads();
        partial[threadIdx.x] = value;
        __syncthreads();
        const int first = threadIdx.x & ~(span - gap);
        value = partial[first];
        for (int other = gap; other < span; other += gap) value = join(value, partial[first + other]);
        return value;
    }

    __device__ V team_sum(V value) const { return of_team(value, [](V a, V b) { return a + b; }); }

    __device__ void forward() const {
        constexpr bool KEEPS_POWERS = !LOG && !CHUNKED;
        const Share mine = share();
        const V absent = __int_as_float(0xff800000);
        // The largest value starts finite, so that a member whose scores are all minus infinity sums to 0.
        V x[ITEMS], top = sizeof(V) == 4 ? V(-0x1.fffffep127) : V(-0x1.fffffffffffffp1023), sum = 0;
        for (Long chunk = 0; chunk <= last_chunk(); chunk += ITEMS) {
            load(x, values, mine, chunk, absent);
            const V before = top;
            V part = 0;
#pragma unroll
            for (int k = 0; k < ITEMS; ++k) top = fmax(top, x[k]);
#pragma unroll
            for (int k = 0; k < ITEMS; ++k) {
                const V power = exp(x[k] - top);
                part += power;
                if (KEEPS_POWERS) x[k] = power;
            }
            sum = CHUNKED ? sum * exp(before - top) + part : part;
        }
        const V peak = of_team(top, [](V a, V b) { return fmax(a, b); });
        const V lag = exp(top - peak);
        sum = team_sum(sum * lag);
        const V by = LOG ? log(sum) : (KEEPS_POWERS ? lag : 1) / sum;
        for (Long chunk = last_chunk();; chunk -= ITEMS) {
            store(mine, chunk, [&](int k) {
                return LOG ? x[k] - peak - by : (KEEPS_POWERS ? x[k] : exp(x[k] - peak)) * by;
            });
            if (chunk == 0) return;
            load(x, values, mine, chunk - ITEMS, absent);
        }
    }

    __device__ void backward() const {
        const Share mine = share();
        V y[ITEMS], g[ITEMS], sum = 0;
        for (Long chunk = 0; chunk <= last_chunk(); chunk += ITEMS) {
            if (!LOG || chunk == last_chunk()) load(y, values, mine, chunk, 0);
            load(g, gradient, mine, chunk, 0);
            V part = 0;
#pragma unroll
            for (int k = 0; k < ITEMS; ++k) part += LOG ? g[k] : g[k] * y[k];
            sum += part;
        }
        sum = team_sum(sum);
        for (Long chunk = last_chunk();; chunk -= ITEMS) {
            store(mine, chunk, [&](int k) { return LOG ? g[k] - exp(y[k]) * sum : y[k] * (g[k] - sum); });
            if (chunk == 0) return;
            load(y, values, mine, chunk - ITEMS, 0);
            load(g, gradient, mine, chunk - ITEMS, 0);
        }
    }
};
