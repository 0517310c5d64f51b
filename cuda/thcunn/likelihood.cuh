// The negative log-likelihood of a label for each line of [outer, classes, inner] scores, and its gradient.
// Sums are in doubles, in an order that the sizes fix. Reference: crates/thnn/src/likelihood.rs.
template <class T, class Total, bool INDEX32> struct Likelihood {
    using Index = Unsigned<INDEX32>;

    T* scores;  // or their gradient
    T* loss;
    Total* total;
    double* partial;  // a loss and a weight for each of `blocks`, unless there is only one
    Long blocks;
    const Long* labels;
    const T* weights;  // may be null
    Long lines, classes, inner, ignored, average;
    Fault fault;

    __device__ double weight_of(Long label) const { return weights ? convert<double>(weights[label - 1]) : 1; }
    __device__ double divisor(double weight) const { return average && weight != 0 ? weight : 1; }

    // Adds up the block's sums: into the results if they are all there is, or else into `partial`.
    __device__ void deliver(double sum, double weight) const {
        const auto add = [](double a, double b) { return a + b; };
        join_of_earlier(sum, 0.0, add, sum);
        join_of_earlier(weight, 0.0, add, weight);
        if (threadIdx.x > 0) return;
        if (gridDim.x > 1) partial[2 * blockIdx.x] = sum, partial[2 * blockIdx.x + 1] = weight;
        else *loss = convert<T>(sum / divisor(weight)), *total = convert<Total>(weight);
    }

    __device__ void forward() const {
        double sum = 0, weight = 0;
        for (Index line = thread_number<Index>(); line < lines; line += gridDim.x * THREADS) {
            const Long label = labels[line];
            if (label == ignored || !fault.admits(label, classes)) continue;
            const Long at = (line / Index(inner) * (classes - 1) + label - 1) * inner + line;
            sum -= weight_of(label) * convert<double>(scores[at]);
            weight += weight_of(label);
        }
        deliver(sum, weight);
    }

    // One block.
    __device__ void finish() const {
        double sum = 0, weight = 0;
        for (int block = threadIdx.x; block < blocks; block += THREADS) {
            sum += partial[2 * block], weight += partial[2 * block + 1];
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
        scores[at] = convert<T>(counts ? Value<T>(-weight_of(label) / divisor(convert<double>(*total))) : 0);
    }
};
