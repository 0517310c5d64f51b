//! Elements on their way between any device and Rust.

use super::fill;
use crate::{Element, Layout, ReadCell, Result, Tensor, cpu, ensure, with_dtype};

impl Tensor {
    /// The first element, from any device.
    pub fn item(&self) -> Result<f64> {
        if let Some(value) = self.storage().filter(|_| !self.is_empty()).and_then(|storage| storage.peek(self.offset()))
        {
            return Ok(value);
        }
        let view = self.first()?.on_host()?.read()?;
        with_dtype!(All, view.dtype(), T => Ok(view.cells::<T>()[0].get().to_f64()))
    }

    /// Sets the first element, on any device.
    pub fn set_item(&self, value: f64) -> Result<()> {
        fill(&self.first()?, value)
    }

    fn first(&self) -> Result<Self> {
        ensure!(!self.is_empty(), "the tensor is empty");
        Ok(self.with_layout(self.offset(), Layout::vector(1)))
    }

    /// This tensor if it is on the host, or else a copy there.
    pub fn on_host(&self) -> Result<Self> {
        if self.kind().cuda { self.converted(self.dtype(), cpu::HOST) } else { Ok(self.clone()) }
    }

    /// The elements in row-major order, converted to `T`, from any device.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let mut values = crate::reserved(self.len())?;
        values.extend(self.converted(T::DTYPE, cpu::HOST)?.read()?.cells::<T>().iter().map(ReadCell::get));
        Ok(values)
    }

    /// A host tensor of these sizes, filled in row-major order.
    pub fn from_values<T: Element>(sizes: &[usize], values: impl IntoIterator<Item = T>) -> Result<Self> {
        let tensor = Self::new(T::DTYPE, cpu::HOST, sizes)?;
        if !tensor.is_empty() {
            tensor.write()?.cells().iter().zip(values).for_each(|(cell, value)| cell.set(value));
        }
        Ok(tensor)
    }
}
