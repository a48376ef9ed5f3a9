//! Undoing each layout, beside a plain copy of the stored tensor. Both allocate their result.

use std::hint::black_box;

use accelrig_feeds::npu::{Layout, undo_layout};
use accelrig_feeds::{DType, Tensor};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

/// A name, then the stored and the original layout and shape.
type Case = (&'static str, Layout, &'static [usize], Layout, &'static [usize]);

const CASES: &[Case] = &[
    ("NC1HWC0", Layout::Nc1hwc0, &[2, 16, 56, 56, 16], Layout::Nchw, &[2, 256, 56, 56]),
    ("NDC1HWC0", Layout::Ndc1hwc0, &[1, 16, 8, 28, 28, 16], Layout::Ncdhw, &[1, 128, 16, 28, 28]),
    ("FRACTAL_Z", Layout::FractalZ, &[288, 32, 16, 16], Layout::Nchw, &[512, 512, 3, 3]),
    ("FRACTAL_Z to HWCN", Layout::FractalZ, &[288, 32, 16, 16], Layout::Hwcn, &[3, 3, 512, 512]),
    ("FRACTAL_NZ", Layout::FractalNz, &[192, 48, 16, 16], Layout::Nd, &[768, 3072]),
    ("NHWC", Layout::Nhwc, &[2, 56, 56, 256], Layout::Nchw, &[2, 256, 56, 56]),
    ("NHWC of 3 channels", Layout::Nhwc, &[12, 224, 224, 3], Layout::Nchw, &[12, 3, 224, 224]),
];

fn layouts(criterion: &mut Criterion) {
    for &(name, layout, shape, original_layout, original_shape) in CASES {
        let mut stored = Tensor::zeros(DType::F16, shape).unwrap();
        stored.bytes_mut().iter_mut().enumerate().for_each(|(at, byte)| *byte = at as u8);
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(stored.bytes().len() as u64));
        group.bench_function("copy", |bencher| {
            bencher.iter(|| Tensor::from_bytes(DType::F16, shape, black_box(stored.bytes())).unwrap());
        });
        group.bench_function("undo", |bencher| {
            bencher
                .iter(|| undo_layout(black_box(&stored), layout, original_shape, original_layout).unwrap());
        });
        group.finish();
    }
}

criterion_group!(benches, layouts);
criterion_main!(benches);
