//! NVIDIA's libraries: what each is called in each major version of CUDA, what it needs, and where to get it.
//!
//! The names are the versioned ones, since runtime-only installs have no others.

use std::ffi::c_int;

pub struct Entry {
    pub title: &'static str,
    /// The variable that names its file, or turns it `off`.
    pub variable: &'static str,
    /// File names with the major version of CUDA that has them, the best first.
    pub names: &'static [(c_int, &'static str)],
    /// What pip installs it by: an extra of NVIDIA's `cuda-toolkit` package. cuDNN and NCCL have their own packages.
    pub extra: Option<&'static str>,
    /// The beginnings of the names of the files beside it that it opens as it runs.
    pub parts: &'static [&'static str],
    /// Libraries that it may ask the loader for, which must get the ones that we chose.
    pub uses: &'static [&'static Entry],
}

pub static ALL: [&Entry; 7] = [&NVRTC, &CUBLAS, &CUSOLVER, &CUSPARSE, &RUNTIME, &CUDNN, &NCCL];

/// The major versions of CUDA, the newest first, each with the lowest compute capability that it serves.
pub const MAJORS: [(c_int, (usize, usize)); 3] = [(13, (7, 5)), (12, (5, 0)), (11, OLDEST_CARD)];

/// Before this, cuBLAS lacks the product that we call.
pub const OLDEST_CARD: (usize, usize) = (5, 0);

/// The first CUDA whose libraries have machine code for a card. Earlier ones take minutes to compile theirs, or fail.
pub fn first_cuda_for((major, _): (usize, usize)) -> (c_int, c_int) {
    match major {
        ..=8 => (11, 0),
        9 => (11, 8),
        10 | 12 => (12, 8),
        _ => (13, 0),
    }
}

/// The compute capabilities of the Jetsons whose CUDA comes only with JetPack.
pub const JETSONS: [(usize, usize); 4] = [(5, 3), (6, 2), (7, 2), (8, 7)];

pub static NVRTC: Entry = Entry {
    title: "NVRTC",
    variable: "CUTORCH_NVRTC",
    names: &[
        (13, "libnvrtc.so.13"),
        (12, "libnvrtc.so.12"),
        (11, "libnvrtc.so.11.2"),
        (11, "libnvrtc.so.11.1"),
        (11, "libnvrtc.so.11.0"),
    ],
    extra: Some("nvrtc"),
    parts: &["libnvrtc-builtins.so"],
    uses: &[],
};

pub static CUBLAS: Entry = Entry {
    title: "cuBLAS",
    variable: "CUTORCH_CUBLAS",
    names: &[(13, "libcublas.so.13"), (12, "libcublas.so.12"), (11, "libcublas.so.11")],
    extra: Some("cublas"),
    parts: &[],
    uses: &[],
};

pub static CUSOLVER: Entry = Entry {
    title: "cuSOLVER",
    variable: "CUTORCH_CUSOLVER",
    names: &[
        (13, "libcusolver.so.12"),
        (12, "libcusolver.so.11"),
        (11, "libcusolver.so.11"),
        (11, "libcusolver.so.10"),
    ],
    extra: Some("cusolver"),
    parts: &[],
    uses: &[&CUBLAS, &CUSPARSE],
};

pub static CUSPARSE: Entry = Entry {
    title: "cuSPARSE",
    variable: "CUTORCH_CUSPARSE",
    names: &[(13, "libcusparse.so.12"), (12, "libcusparse.so.12"), (11, "libcusparse.so.11")],
    extra: Some("cusparse"),
    parts: &[],
    uses: &[],
};

pub static RUNTIME: Entry = Entry {
    title: "CUDA's runtime",
    variable: "CUTORCH_RUNTIME",
    names: &[(13, "libcudart.so.13"), (12, "libcudart.so.12"), (11, "libcudart.so.11.0")],
    extra: Some("cudart"),
    parts: &[],
    uses: &[],
};

pub static CUDNN: Entry = Entry {
    title: "cuDNN",
    variable: "CUTORCH_CUDNN",
    names: &[
        (13, "libcudnn.so.9"),
        (12, "libcudnn.so.9"),
        (12, "libcudnn.so.8"),
        (11, "libcudnn.so.9"),
        (11, "libcudnn.so.8"),
    ],
    extra: None,
    parts: &[
        "libcudnn_graph",
        "libcudnn_ops",
        "libcudnn_cnn",
        "libcudnn_adv",
        "libcudnn_engines",
        "libcudnn_heuristic",
    ],
    uses: &[&CUBLAS, &NVRTC],
};

pub static NCCL: Entry = Entry {
    title: "NCCL",
    variable: "CUTORCH_NCCL",
    names: &[(13, "libnccl.so.2"), (12, "libnccl.so.2"), (11, "libnccl.so.2")],
    extra: None,
    parts: &[],
    uses: &[],
};
