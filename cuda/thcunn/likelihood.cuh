// The negative log-likelihood of a label for each line of [outer, classes, inner] scores, and its gradient.
// Sums are Totals, in an order that the sizes fix. Reference: crates/thnn/src/likelihood.rs.

template <class T> struct Labels {
    const Long* first;
    const T* weights;  // may be null
    Long lines, classes, inner, ignored, average;
    Fault fault;

    __device__ Long operator[](Long line) const { return first[line]; }
    __device__ bool admits(Long label) const { return label != ignored && fault.admits(label, classes); }
    __device__ Value<T> weight(Long label) const { return weights ? value_of(weights[label - 1]) : 1; }
    template <class W> __device__ W divisor(W weight) const { return average && weight != 0 ? weight : 1; }
};

template <class T, class Weight, bool INDEX32> struct NllLoss {
    using Index = Unsigned<INDEX32>;
    using Sum = Total<T>;

    Labels<T> labels;
    const T* scores;
    T* loss;
    Weight* total;
    Sum* partials;  // a loss and a weight for each of `blocks`, unless there is only one
    Long blocks;

    // Adds up the block's sums: into the results if they are all there is, or else into `partials`.
    __device__ void deliver(Sum sum, Sum weight) const {
        const auto add = [](Sum a, Sum b) { return a + b; };
        join_of_earlier(sum, Sum(0), add, sum);
        join_of_earlier(weight, Sum(0), add, weight);
        if (threadIdx.x > 0) return;
        if (gridDim.x > 1) {
            partials[2 * blockIdx.x] = sum, partials[2 * blockIdx.x + 1] = weight;
        } else {
            *loss = convert<T>(double(sum) / labels.divisor(double(weight)));
            *total = convert<Weight>(double(weight));
        }
    }

    __device__ void run() const {
        Sum sum = 0, weight = 0;
        for (Index line = thread_number<Index>(); line < labels.lines; line += gridDim.x * THREADS) {
            const Long label = labels[line];
            if (!labels.admits(label)) continue;
            const Long at = (line / Index(labels.inner) * (labels.classes - 1) + label - 1) * labels.inner + line;
            sum = sum + Sum(-labels.weight(label)) * value_of(scores[at]);
            weight = weight + labels.weight(label);
        }
        deliver(sum, weight);
    }

    // One block.
    __device__ void finish() const {
        Sum sum = 0, weight = 0;
        for (int block = threadIdx.x; block < blocks; block += THREADS) {
            sum = sum + partials[2 * block], weight = weight + partials[2 * block + 1];
        }
        deliver(sum, weight);
    }
};

// One thread for each score.
template <class T, class Weight, bool INDEX32> struct NllLossBackward {
    using Index = Unsigned<INDEX32>;

    Labels<T> labels;
    T* out;
    const Weight* total;

    __device__ void run() const {
        const Index inner = labels.inner, classes = labels.classes;
        const Index at = thread_number<Index>(), row = at / inner, sample = row / classes;
        if (at >= labels.lines * labels.classes) return;
        const Long label = labels[at - (row - sample) * inner], own = row - sample * classes + 1;
        if (own == 1) labels.admits(label);
        const bool counts = label == own && label != labels.ignored;
        out[at] = convert<T>(counts ? -labels.weight(label) / labels.divisor(convert<Value<T>>(*total)) : 0);
    }
};
