// The negative log-likelihood of a label for each line of [outer, classes, inner] scores, and its gradient.
// Sums are Totals, in an order that the sizes fix. Reference: crates/thnn/src/likelihood.rs.
template <class T, class Weight, bool INDEX32> struct Likelihood {
    using Index = Unsigned<INDEX32>;
    using V = Value<T>;
    using Sum = Total<T>;

    T* scores;  // or their gradient
    T* loss;
    Weight* total;
    Sum* partial;  // a loss and a weight for each of `blocks`, unless there is only one
    Long blocks;
    const Long* labels;
    const T* weights;  // may be null
    Long lines, classes, inner, ignored, average;
    Fault fault;

    __device__ V weight_of(Long label) const { return weights ? value_of(weights[label - 1]) : 1; }
    template <class W> __device__ W divisor(W weight) const { return average && weight != 0 ? weight : 1; }

    // Adds up the block's sums: into the results if they are all there is, or else into `partial`.
    __device__ void deliver(Sum sum, Sum weight) const {
        const auto add = [](Sum a, Sum b) { return a + b; };
        join_of_earlier(sum, Sum(0), add, sum);
        join_of_earlier(weight, Sum(0), add, weight);
        if (threadIdx.x > 0) return;
        if (gridDim.x > 1) partial[2 * blockIdx.x] = sum, partial[2 * blockIdx.x + 1] = weight;
        else *loss = convert<T>(double(sum) / divisor(double(weight))), *total = convert<Weight>(double(weight));
    }

    __device__ void forward() const {
        Sum sum = 0, weight = 0;
        for (Index line = thread_number<Index>(); line < lines; line += gridDim.x * THREADS) {
            const Long label = labels[line];
            if (label == ignored || !fault.admits(label, classes)) continue;
            const Long at = (line / Index(inner) * (classes - 1) + label - 1) * inner + line;
            sum = sum + Sum(-weight_of(label)) * value_of(scores[at]);
            weight = weight + weight_of(label);
        }
        deliver(sum, weight);
    }

    // One block.
    __device__ void finish() const {
        Sum sum = 0, weight = 0;
        for (int block = threadIdx.x; block < blocks; block += THREADS) {
            sum = sum + partial[2 * block], weight = weight + partial[2 * block + 1];
        }
        deliver(sum, weight);
    }

    // One thread for each score.
    __device__ void backward() const {
        const Index at = thread_number<Index>(), row = at / Index(inner), sample = row / Index(classes);
        if (at >= lines * classes) return;
        const Long label = labels[at - (row - sample) * Index(inner)], own = row - sample * Index(classes) + 1;
        if (own == 1 && label != ignored) fault.admits(label, classes);
        const bool counts = label == own && label != ignored;
        scores[at] = convert<T>(counts ? -weight_of(label) / divisor(convert<V>(*total)) : 0);
    }
};
