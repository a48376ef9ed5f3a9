//! Every instruction set, and every way of walking a pair, gives the same answer.

use accelrig_feeds::{DType, StoredTensor, Tensor};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{EVERYTHING, assert_fields, tensor};
use crate::metrics::block::BLOCK;
use crate::metrics::elements::Elements;
use crate::metrics::kernels::Kernels;
use crate::metrics::local::local_error_with;
use crate::metrics::stored::measure_in_parts;
use crate::metrics::{Options, measure_with};

/// What this processor has, and the lane counts of NEON and AVX-512 in plain arithmetic.
fn paths() -> Vec<(&'static str, Box<dyn Kernels>)> {
    fn path(name: &str, kernels: impl Kernels + 'static) -> (&str, Box<dyn Kernels>) {
        (name, Box::new(kernels))
    }
    let mut paths = vec![path("2 runs", pulp::Scalar128b), path("8 runs", pulp::Scalar512b)];
    #[cfg(target_arch = "x86_64")]
    {
        paths.extend(pulp::x86::V3::try_new().map(|simd| path("AVX2", simd)));
        paths.extend(pulp::x86::V4::try_new().map(|simd| path("AVX-512", simd)));
    }
    #[cfg(target_arch = "aarch64")]
    paths.extend(pulp::aarch64::Neon::try_new().map(|simd| path("NEON", simd)));
    paths
}

fn random_pair(random: &mut ChaCha8Rng, shape: &[usize]) -> [Tensor; 2] {
    const SPECIAL: [f64; 8] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -3.3e38, 1e31, 0.0, -0.0, 1e-20];
    let special_share = [0.0, 0.0, 0.001, 0.3][random.random_range(0..4)];
    let mut pairs = Vec::new();
    for _ in 0..shape.iter().product() {
        let value = random.random_range(-1.0..3.0);
        let mut pair = [value, value + random.random_range(-0.1..0.1)];
        if random.random_bool(special_share) {
            let sides = [0..1, 1..2, 0..2, 0..2][random.random_range(0..4)].clone();
            pair[sides].fill(SPECIAL[random.random_range(0..SPECIAL.len())]);
        }
        pairs.push(pair);
    }
    [0, 1].map(|side| {
        let dtype = [DType::F32, DType::BF16, DType::F64][random.random_range(0..3)];
        tensor(dtype, shape, |index| pairs[index][side])
    })
}

#[test]
fn every_path_agrees_with_the_portable_one() {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let lengths = (0..20).chain(62..67).chain(BLOCK - 2..BLOCK + 10).chain(2 * BLOCK - 1..2 * BLOCK + 2);
    let mut shapes: Vec<_> = lengths.map(|len| vec![len]).collect();
    shapes.extend([vec![], vec![300, 7], vec![2, 3, 5, 41], vec![3, 50, 9], vec![2, 0, 3]]);
    let (portable, paths) = (pulp::Scalar::new(), paths());
    for shape in shapes.iter().cycle().take(4 * shapes.len()) {
        let [reference, target] = random_pair(&mut random, shape);
        let metrics = measure_with(&portable, &reference, &target, &EVERYTHING);
        let local = local_error_with(&portable, &reference, &target);
        for (name, kernels) in &paths {
            let (kernels, case) = (kernels.as_ref(), format!("{name}, {reference:?}"));
            assert_fields(&measure_with(kernels, &reference, &target, &EVERYTHING), &metrics, 1e-9, &case);
            assert_fields(&local_error_with(kernels, &reference, &target), &local, 1e-9, &case);
        }
        let [reference, target] = [reference, target].map(StoredTensor::in_memory);
        let pieces = measure_in_parts(&reference, &target, &EVERYTHING, 3).unwrap();
        assert_fields(&pieces, &metrics, 1e-9, &format!("pieces of {shape:?}"));
    }
}

#[test]
fn the_shortcut_for_float32_gives_what_float64_gives() {
    let (mut random, options) = (ChaCha8Rng::seed_from_u64(7), Options::default());
    for len in (1..20).chain(9 * BLOCK..9 * BLOCK + 12) {
        let mut narrow = random_pair(&mut random, &[len]).map(|it| it.cast(DType::F32).unwrap());
        narrow[0].bytes_mut()[..4 * (len / 3)].fill(0);
        let wide = narrow.each_ref().map(|it| it.cast(DType::F64).unwrap());
        let expected = measure_with(&pulp::Scalar::new(), &wide[0], &wide[1], &options);
        for (name, kernels) in paths() {
            let metrics = measure_with(kernels.as_ref(), &narrow[0], &narrow[1], &options);
            assert_fields(&metrics, &expected, 1e-9, &format!("{name}, {len} elements"));
        }
    }
}

#[test]
fn every_type_is_widened_exactly() {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    for &dtype in DType::ALL {
        let bytes: Vec<u8> = (0..301 * dtype.size()).map(|_| random.random()).collect();
        let values = Tensor::from_bytes(dtype, &[301], &bytes).unwrap();
        for (name, kernels) in paths() {
            let mut widened = [0.0; 301];
            kernels.widen(Elements::of(&values), &mut widened);
            let same = |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan());
            assert!(values.values_f64().zip(widened).all(same), "{name}, {dtype}");
        }
    }
}
