//! Reading a stored array as row-major, native elements.

use std::fmt;

use super::StoredTensor;
use super::bytes::ArrayBytes;
use super::fortran::Transposer;
use crate::input_file::ends_in;
use crate::{DType, Result};

/// An open [`StoredTensor`]. Its memory use does not grow with the array.
pub struct TensorReader {
    stored: StoredTensor,
    bytes: ArrayBytes,
    transposer: Option<Transposer>,
}

impl TensorReader {
    pub(super) fn open(stored: &StoredTensor) -> Result<Self> {
        let transposer = stored.order.fortran.then(|| Transposer::new(&stored.shape, stored.dtype.size()));
        Ok(Self { stored: stored.clone(), bytes: stored.location.open()?, transposer: transposer.flatten() })
    }

    /// Fills `out` with whole elements, in row-major order from `first_element` on, in native byte order
    /// and with bools as 0 or 1. Reading a compressed array backwards decompresses it again.
    pub fn read_at(&mut self, first_element: usize, out: &mut [u8]) -> Result<()> {
        let StoredTensor { dtype, shape, order, location } = &self.stored;
        let size = dtype.size();
        let end = first_element.checked_add(out.len() / size);
        if !out.len().is_multiple_of(size) || end.is_none_or(|end| end > self.stored.len()) {
            return Err(location.error(format!(
                "cannot read {} bytes from element {first_element} of a {dtype} {shape:?} array",
                out.len()
            )));
        }
        match &mut self.transposer {
            Some(transposer) => transposer.read_at(&mut self.bytes, first_element * size, out),
            None => self.bytes.read_at(first_element * size, out),
        }
        .map_err(|cause| location.error(ends_in("an array")(cause)))?;
        if order.big_endian {
            out.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        if *dtype == DType::Bool {
            out.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(())
    }
}

impl fmt::Debug for TensorReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TensorReader").field(&self.stored).finish()
    }
}
