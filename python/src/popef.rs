//! PopEF feeds. Arrays cross as bytes, so that the module is tied to no version of NumPy.

use std::path::PathBuf;

use accelrig::feeds::popef::{self, DataBlob, Popef};
use accelrig::feeds::{DType, Error, Fault, FeedEntry, StoredTensor, Tensor};
use pyo3::exceptions::{PyOSError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;

fn exception(error: Error) -> PyErr {
    match error.fault() {
        Fault::Input => PyValueError::new_err(error.to_string()),
        _ => PyOSError::new_err(error.to_string()),
    }
}

#[pyclass(frozen, module = "accelrig._native")]
pub struct FeedBlob(DataBlob);

#[pymethods]
impl FeedBlob {
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn count(&self) -> usize {
        self.0.count
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        &self.0.info.shape
    }

    /// NumPy's name for the type, and the elements of every tensor.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<(String, Bound<'py, PyByteArray>)> {
        let stored = self.0.stored().map_err(exception)?;
        let fill = |bytes: &mut [u8]| py.detach(|| stored.reader()?.read_at(0, bytes)).map_err(exception);
        let dtype = stored.dtype();
        Ok((dtype.to_string(), PyByteArray::new_with(py, stored.len() * dtype.size(), fill)?))
    }
}

#[pyfunction]
pub fn read_feeds(py: Python<'_>, path: PathBuf) -> PyResult<Vec<FeedBlob>> {
    let file = py.detach(|| Popef::open(&path)).map_err(exception)?;
    Ok(file.feeds.into_iter().map(FeedBlob).collect())
}

/// `blobs` yields a name, NumPy's name for a type, a shape and row-major elements.
#[pyfunction]
pub fn write_feeds(py: Python<'_>, path: PathBuf, blobs: &Bound<'_, PyAny>) -> PyResult<()> {
    let mut entries = Vec::new();
    for blob in blobs.try_iter()? {
        let (name, dtype, shape, bytes): (String, String, Vec<usize>, PyBackedBytes) = blob?.extract()?;
        let tensor = Tensor::from_bytes(dtype_named(&dtype, &name)?, &shape, &bytes).map_err(exception)?;
        entries.push(FeedEntry { name, parts: vec![StoredTensor::in_memory(tensor)] });
    }
    py.detach(|| popef::write_feeds(&path, &entries)).map_err(exception)
}

fn dtype_named(wanted: &str, feed: &str) -> PyResult<DType> {
    DType::from_name(wanted).ok_or_else(|| {
        let known = DType::ALL.iter().map(DType::to_string).collect::<Vec<_>>().join(", ");
        PyTypeError::new_err(format!("the feed {feed:?} is of type {wanted}; convert it to one of {known}"))
    })
}
