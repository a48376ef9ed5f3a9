//! The device's peak arithmetic and bandwidth, from two small models.

use std::sync::Arc;
use std::time::Duration;

use accelrig_core::layers::specs;
use accelrig_feeds::{DType, Error, Result, Tensor, TensorSpec};
use accelrig_ffi::Model;
use accelrig_graph::OnnxModel;

use super::result::Peak;
use super::timing::Bench;

const TIME: Duration = Duration::from_millis(30);
/// A product of matrices of this size is bound by arithmetic, and one row times a weight of that size by memory.
const SQUARE: [usize; 3] = [512, 512, 1024];
const ROW: [usize; 3] = [1, 4096, 4096];
/// A device that multiplies the first pair in less time than this gets one 64 times the work.
const SHORTEST_NS: f64 = 2e5;

pub fn measure_peak(bench: &Bench, model: &Model, dtype: DType, element_bytes: usize) -> Result<Peak> {
    let best = |[rows, terms, columns]: [usize; 3]| {
        // Not zeros, which a compiler might leave out.
        let filled = |shape: &[usize]| {
            let mut tensor = Tensor::zeros(dtype, shape)?;
            tensor.bytes_mut().fill(0x3c);
            Ok::<_, Error>(Arc::new(tensor))
        };
        let inputs = vec![("x".into(), filled(&[rows, terms])?), ("w".into(), filled(&[terms, columns])?)];
        let output = TensorSpec::fixed("y", dtype, &[rows, columns]);
        let product = OnnxModel::of_one_operator("peak", "MatMul", &specs(&inputs), &output)?;
        let product = product.with_weights(&[("w", &inputs[1].1)])?;
        let times = bench.time_part(&product, &inputs[..1].to_vec(), model, TIME)?;
        Ok::<_, Error>(times.into_iter().fold(f64::INFINITY, f64::min).max(1.0))
    };
    let (mut sizes, mut time) = (SQUARE, best(SQUARE)?);
    if time < SHORTEST_NS {
        sizes = SQUARE.map(|it| 4 * it);
        time = best(sizes)?;
    }
    Ok(Peak {
        flops_per_s: 2e9 * sizes.iter().product::<usize>() as f64 / time,
        bytes_per_s: 1e9 * (ROW[1] * ROW[2] * element_bytes) as f64 / best(ROW)?,
    })
}
