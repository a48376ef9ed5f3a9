//! The parts that every request or every byte of a feed passes through.

use std::hint::black_box;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use accelrig_feeds::{DType, FeedFile, FeedWriter, Tensor, TensorSpec, save_tensor};
use accelrig_ffi::{DeviceSpec, Feeder, LoadOptions, Model, Slot, Source};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

/// Hands one slot back to the device a number of times.
struct Repeat(Mutex<(u64, Option<Box<Slot>>)>);

impl Feeder for Repeat {
    fn pull(&self) -> Option<Box<Slot>> {
        let (left, slot) = &mut *self.0.lock().unwrap();
        *left = left.checked_sub(1)?;
        slot.take()
    }

    fn try_pull(&self) -> Option<Box<Slot>> {
        self.pull()
    }

    fn complete(&self, slot: Box<Slot>) {
        self.0.lock().unwrap().1 = Some(slot);
    }
}

fn requests(criterion: &mut Criterion) {
    criterion.bench_function("clock", |bencher| bencher.iter(accelrig_ffi::now_ns));
    let model = Model::new(
        Source::OnnxFile(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits.onnx").into()),
        vec![TensorSpec::fixed("image", DType::F32, &[1, 1, 28, 28])],
        vec![TensorSpec::fixed("probabilities", DType::F32, &[1, 10])],
    );
    for spec in [DeviceSpec::Null(Duration::ZERO), DeviceSpec::Cpu] {
        let device = accelrig_ffi::load(&spec, &model, &LoadOptions::default()).unwrap();
        let serve = |count| {
            let mut slot = Slot::new(0, vec![Tensor::zeros(DType::F32, &[1, 1, 28, 28]).unwrap()]);
            device.bind(&mut slot).unwrap();
            let (feeder, start) = (Repeat(Mutex::new((count, Some(slot)))), Instant::now());
            device.serve(&feeder);
            start.elapsed()
        };
        criterion.bench_function(&format!("digits request/{spec}"), |bencher| bencher.iter_custom(serve));
    }
}

fn feeds(criterion: &mut Criterion) {
    const REQUESTS: usize = 64;
    let folder = tempfile::tempdir().unwrap();
    let sample = Tensor::zeros(DType::F32, &[1, 3, 224, 224]).unwrap();
    let mut group = criterion.benchmark_group("feed");
    group.throughput(Throughput::Bytes((REQUESTS * sample.bytes().len()) as u64)).sample_size(10);
    for format in ["popef", "npz", "safetensors"] {
        let path = folder.path().join(format!("feed.{format}"));
        let write = || {
            let _ = std::fs::remove_file(&path);
            let mut writer = FeedWriter::create(&path, &["x".into()]).unwrap();
            (0..REQUESTS).for_each(|_| writer.append(0, &sample).unwrap());
            writer.finish().unwrap();
        };
        write();
        group.bench_function(format!("write {format}"), |bencher| bencher.iter(write));
        let mut request = sample.clone();
        let mut read = || {
            let Ok(FeedFile::Named(entries)) = FeedFile::open(&path) else { panic!("not a feed") };
            let mut reader = entries[0].parts[0].reader().unwrap();
            (0..REQUESTS)
                .for_each(|index| reader.read_at(index * sample.len(), request.bytes_mut()).unwrap());
        };
        group.bench_function(format!("read {format}"), |bencher| bencher.iter(&mut read));
    }
    group.throughput(Throughput::Bytes(sample.bytes().len() as u64));
    group.bench_function("convert float32 to float16", |bencher| {
        bencher.iter(|| black_box(&sample).cast(DType::F16))
    });
    let npy = folder.path().join("one.npy");
    group.bench_function("write npy", |bencher| {
        bencher.iter(|| save_tensor(&npy, "x", &sample).map(|()| std::fs::remove_file(&npy)))
    });
}

criterion_group!(parts, requests, feeds);
criterion_main!(parts);
