//! What must hold for any text that the commands read. The targets in `fuzz/` call these, and so do the tests.

pub mod results;

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use accelrig::devices::{DeviceSpec, parse_duration};
use accelrig::parsers::{self, Boundary, Updates};
use accelrig_accuracy::dump::{Sweep, names};
use accelrig_bench::gate::Slo;
use accelrig_bench::load::Trace;
use accelrig_core::Context;
use accelrig_core::inputs::{self, Labels, Lengths, ShapeOptions};
use accelrig_core::trust::Checksums;
use accelrig_feeds::image::Preprocessing;
use accelrig_feeds::npu::{Layout, read_mapping};
use accelrig_feeds::{DType, Dim, TensorSpec};
use accelrig_graph::OnnxModel;

use crate::accepted;

pub fn trace(path: &Path) {
    if let Some(trace) = accepted(Trace::read(path, &Default::default(), &Context::default())) {
        let due = Vec::from_iter((0..2 * trace.arrivals()).map(|index| trace.in_gaps(index)));
        assert!(due[0] == 0.0 && due.is_sorted() && due.iter().all(|time| time.is_finite()), "{due:?}");
    }
}

/// The file must be called `mapping.csv`. It is also read as labels, as lengths, and as a comparison's result.
pub fn tables(path: &Path) {
    if let Some(labels) = accepted(Labels::read(path, None, None, &Context::default())) {
        assert!(labels.classes.len() as u64 <= path.metadata().unwrap().len());
    }
    if let Some(lengths) = accepted(Lengths::parse(&path.to_string_lossy(), &[&"seq".into()])) {
        assert!((0..lengths.count()).all(|request| lengths.of(request) > 0));
    }
    if let Some(names) = accepted(read_mapping(path.with_file_name(""))) {
        assert!(names.iter().all(|(short, long)| !short.is_empty() && !long.is_empty()));
    }
    for operator in accepted(parsers::shell_results(path)).unwrap_or_default() {
        let mut cosines = operator.inputs.iter().chain(&operator.outputs).map(|cosine| cosine.value);
        assert!(cosines.all(|value| value.is_nan() || value.abs() < 1.001));
    }
}

/// The file must be called `manifest.json`. How it starts chooses the grammar.
pub fn grammars(path: &Path) {
    let content = std::fs::read(path).unwrap();
    let text = String::from_utf8_lossy(&content);
    if let Some(counts) = content.strip_prefix(b"histogram ") {
        results::histogram(counts);
    } else if let Some(line) = text.strip_prefix("> ") {
        parsers::shell_line(line).for_each(drop);
    } else if text.starts_with("accelrig ") {
        accepted(parsers::command_line(None, text.split(' ').map(OsString::from).collect()));
    } else if text.starts_with("# sums") {
        // No path of the text's choosing is opened.
        let lines = text.lines().filter(|line| !line.contains('/')).map(OsString::from);
        for flag in lines.chain([path.into()]) {
            assert!(Checksums::check(&[flag], &[]).is_err(), "no file here has such a hash");
        }
    } else if let Some(pairs) = text.strip_prefix("modify ") {
        changes(&Vec::from_iter(pairs.split(' ').filter(|pair| !pair.contains('/')).map(String::from)));
    } else if text.starts_with('{') {
        results::json(path);
        accepted(Preprocessing::read(path));
    } else {
        values(&text);
        shapes(&text);
    }
}

fn changes(pairs: &[String]) {
    static MODEL: LazyLock<OnnxModel> = LazyLock::new(|| {
        let bytes = include_bytes!("../../../../../examples/digits.onnx");
        OnnxModel::from_bytes(bytes.to_vec(), Path::new("digits.onnx")).unwrap()
    });
    drop((Boundary::parse(pairs, &MODEL), Updates::parse(pairs, &MODEL, 0)));
}

fn values(text: &str) {
    if let Ok(device) = text.parse::<DeviceSpec>() {
        assert_eq!(device.to_string().parse(), Ok(device));
    }
    if let Ok(time) = parse_duration(text) {
        assert!(time.as_secs() <= 365 * 86_400);
    }
    if let Ok(slo) = text.parse::<Slo>() {
        assert!(slo.limit_ns > 0 && (0.0..1.0).contains(&slo.quantile()), "{slo}");
    }
    if let Some(lengths) =
        Some(text).filter(|it| !it.contains('/')).and_then(|it| Lengths::parse(it, &[&"seq".into()]).ok())
    {
        assert!(lengths.of(0) > 0);
    }
    let _ = (Layout::from_name(text).map(|layout| layout.to_string()), names::parse(text));
}

fn shapes(text: &str) {
    let input = |name: &str, dims| TensorSpec { name: name.into(), dtype: DType::F32, dims };
    let dims = vec![Dim::Named("N".into()), Dim::Unknown, Dim::Fixed(3)];
    let declared = [input("x:0", Some(dims)), input("y", None)];
    let flags = |input_shape: &[&str], dim: &[&str]| {
        ShapeOptions::new(
            input_shape.iter().map(|&text| text.into()).collect(),
            dim.iter().map(|&text| text.into()).collect(),
        )
    };
    let sweeps = [
        Sweep::new(&flags(&[text], &[]), None),
        Sweep::new(&flags(&[], &[]), Some(text)),
        Sweep::new(&flags(&[], &Vec::from_iter(text.split(' '))), None),
    ];
    for sweep in sweeps.into_iter().flatten() {
        for run in [sweep.runs.first(), sweep.runs.last()] {
            let Ok((shaped, _)) = inputs::apply_shapes(run.unwrap(), &declared) else { continue };
            assert_eq!(shaped[0].dims.as_ref().unwrap()[2..], [Dim::Fixed(3)]);
        }
    }
}
