//! Sparse products on the CPU. Threads share out the columns, so each sum keeps the order of the entries.

use super::{Change, Entries, Sparse};
use crate::Cpu;
use crate::likelihood::checked;
use th::cpu::{narrowing, threads, widened};
use th::{Element, Result, Tensor, View, ViewMut, with_dtype};

/// The entries that are not padding, as a row and a column from 0, and a value.
fn live(entries: &Entries, height: usize, width: Option<usize>) -> Result<Vec<(usize, usize, f64)>> {
    let (rows, columns, values) = (entries.rows.read()?, entries.columns.read()?, entries.values.to_vec::<f64>()?);
    let place = |list: &View, at: usize, size: usize| checked(list.cells::<i64>()[at].get(), size);
    let mut live = th::reserved(values.len())?;
    for (at, &value) in values.iter().enumerate().filter(|entry| *entry.1 != 0.0) {
        live.push((place(&rows, at, height)?, width.map_or(Ok(0), |width| place(&columns, at, width))?, value));
    }
    Ok(live)
}

/// For each entry and each column, stores `combine(target's element, value, source's element)`.
fn sweep<T: Element>(
    target: &ViewMut,
    entries: &[(usize, usize, f64)],
    source: &View,
    combine: impl Fn(T, T, T) -> T + Sync,
) {
    let (&[down, across], &[source_down, source_across]) = (target.strides(), source.strides()) else {
        unreachable!("the views are matrices")
    };
    threads::split(target.sizes()[1], entries.len(), &|columns| {
        let (target, source) = (target.cells::<T>(), source.cells::<T>());
        let store = |cell: &std::cell::Cell<T>, value, term| cell.set(combine(cell.get(), T::from_f64(value), term));
        if (across, source_across) == (1, 1) {
            for &(to, from, value) in entries {
                let cells = target[to * down..][columns.clone()].iter();
                cells.zip(&source[from * source_down..][columns.clone()]).for_each(|(a, b)| store(a, value, b.get()));
            }
        } else {
            for column in columns {
                let (target, source) = (&target[column * across..], &source[column * source_across..]);
                entries
                    .iter()
                    .for_each(|&(to, from, value)| store(&target[to * down], value, source[from * source_down].get()));
            }
        }
    });
}

fn add(target: &Tensor, entries: &[(usize, usize, f64)], source: &Tensor) -> Result<()> {
    let source = widened(&source.read()?)?;
    narrowing(&target.write()?, |target| {
        with_dtype!(Floats, target.dtype(), T => {
            sweep(target, entries, &source, |sum: T, value, term| sum + value * term);
            Ok(())
        })
    })
}

impl Sparse for Cpu {
    fn stack(&self, out: &ViewMut, parts: &[(usize, View)]) -> Result<()> {
        let width = out.sizes()[1] - 1;
        with_dtype!(Numbers, out.dtype(), T => {
            let mut rows = out.cells::<T>().chunks(width + 1);
            for (number, part) in parts {
                let part = widened(part)?;
                let mut elements = part.iter::<T>();
                for row in rows.by_ref().take(part.sizes()[0]) {
                    row[0].set(T::from_f64(*number as f64));
                    row[1..].iter().zip(elements.by_ref()).for_each(|(to, from)| to.set(from.get()));
                }
            }
            Ok(())
        })
    }

    fn add_product(&self, target: &Tensor, scale: f64, entries: &Entries, source: &Tensor) -> Result<()> {
        let mut live = live(entries, target.sizes()[0], Some(source.sizes()[0]))?;
        live.iter_mut().for_each(|entry| entry.2 *= scale);
        add(target, &live, source)
    }

    fn change_rows(&self, target: &Tensor, entries: &Entries, change: Change) -> Result<()> {
        let mut rows = live(entries, target.sizes()[0], None)?;
        rows.sort_unstable_by_key(|entry| entry.0);
        rows.dedup_by_key(|entry| entry.0);
        let scale = if let Change::Add(scale, _) = change { scale } else { 0.0 };
        rows.iter_mut().for_each(|entry| *entry = (entry.0, entry.0, scale));
        match change {
            Change::Add(_, source) => add(target, &rows, source),
            Change::Zero => narrowing(&target.write()?, |target| {
                with_dtype!(Floats, target.dtype(), T => {
                    sweep(target, &rows, target, |_: T, _, _| 0.0);
                    Ok(())
                })
            }),
        }
    }
}
