//! LAPACK's functions, with their one-letter options. They are functions of `torch`, and not methods.

use super::maths::either;
use signature::{Library, args::*, define};
use th::ops::linalg::*;
use th::{Family, Result};

fn half(letter: &str) -> Result<Triangle> {
    Ok(if either(letter, "U", "L")? { Triangle::Upper } else { Triangle::Lower })
}

pub fn define(library: &mut Library) {
    define! { library, Family::Floats;
        "gesv"(x: Out, lu: Out, b: In, a: In) => gesv(x, lu, b, a);
        "gels"(x: Out, qr: Out, b: In, a: In) => gels(x, qr, b, a);
        "trtrs"(x: Out, copy: Out, b: In, a: In, uplo: &str = "U", trans: &str = "N", diag: &str = "N") => {
            let (transposed, unit) = (either(trans, "T", "N")?, either(diag, "U", "N")?);
            trtrs(x, copy, b, a, Triangular { half: half(uplo)?, transposed, unit })
        };
        "inverse"(out: Out, a: In) => inverse(out, a);

        "potrf"(out: Out, a: In, uplo: &str = "U") => potrf(out, a, half(uplo)?);
        "potrs"(out: Out, b: In, factor: In, uplo: &str = "U") => potrs(out, b, factor, half(uplo)?);
        "potri"(out: Out, factor: In, uplo: &str = "U") => potri(out, factor, half(uplo)?);
        "pstrf"(out: Out, order: OutInts, a: In, uplo: &str = "U", tolerance: f64 = -1.0) =>
            pstrf(out, order, a, half(uplo)?, tolerance);

        "symeig"(values: Out, vectors: Out, a: In, job: &str = "N", uplo: &str = "U") => match job {
            "U" | "L" => symeig(values, vectors, a, false, half(job)?),
            _ => symeig(values, vectors, a, either(job, "V", "N")?, half(uplo)?),
        };
        "eig"(values: Out, vectors: Out, a: In, job: &str = "N") => eig(values, vectors, a, either(job, "V", "N")?);
        "svd"(u: Out, s: Out, v: Out, a: In, job: &str = "S") => svd(u, s, v, a, either(job, "A", "S")?);

        "qr"(q: Out, r: Out, a: In) => qr(q, r, a);
        "geqrf"(packed: Out, scales: Out, a: In) => geqrf(packed, scales, a);
        "orgqr"(out: Out, packed: In, scales: In) => orgqr(out, packed, scales);
        "ormqr"(out: Out, packed: In, scales: In, c: In, side: &str = "L", trans: &str = "N") =>
            ormqr(out, [packed, scales], c, either(side, "L", "R")?, either(trans, "T", "N")?);
    }
}
