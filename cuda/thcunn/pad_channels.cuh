// Copies `[sample][position][channel]`, at any strides, into whole vectors of channels that end in zeros. Each thread
// makes one vector, and neighbouring threads take neighbouring pixels. Reference: crates/thcunn/src/convolution/nhwc.rs.

template <class To, class From, int RUN> struct PadChannels {
    To* padded;
    const From* source;
    Long sample_stride, position_stride, channel_stride;
    FastDivmod samples, positions;
    Long channels, vectors;

    __device__ void run() const {
        unsigned vector = thread_number<unsigned>();
        const unsigned position = positions.split(vector), sample = samples.split(vector);
        if (vector >= unsigned(vectors)) return;
        const From* pixel = source + sample * sample_stride + position * position_stride;
        Vec<To, RUN> made;
#pragma unroll
        for (int lane = 0; lane < RUN; ++lane) {
            const unsigned channel = vector * RUN + lane;
            made.lane[lane] = convert<To>(channel < unsigned(channels) ? pixel[channel * channel_stride] : From{});
        }
        made.store(padded + ((sample * positions.size + position) * vectors + vector) * RUN);
    }
};
