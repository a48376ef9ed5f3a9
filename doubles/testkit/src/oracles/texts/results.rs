//! Saved results and manifests, through all that is done with them.

use std::io::Write;
use std::path::Path;

use accelrig_accuracy::dump::manifest::Manifest;
use accelrig_bench::gate::{GateOptions, Gates, read_result};
use accelrig_bench::measure::Distribution;
use accelrig_bench::result::{self, BenchReport};
use accelrig_report::{AsText, SavedResult, save_page};
use base64::prelude::{BASE64_STANDARD, Engine};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use hdrhistogram::serialization::{Serializer, V2Serializer};

pub fn json(path: &Path) {
    drop(Manifest::read(&path.with_file_name("")));
    if let Ok(document) = SavedResult::open(path) {
        save_page(&path.with_file_name("page.html"), &[document]).unwrap();
    }
    let Ok(result) = read_result(path) else { return };
    let Ok(part) = serde_json::from_value::<BenchReport>(result) else { return };
    drop(result::order_ranks(&mut [(path.to_owned(), part.clone())]));
    let mut merged = result::merge(vec![part.clone(), part]);
    let mut options = GateOptions::default();
    (options.slo, options.baseline) = (vec!["p99=1ms".parse().unwrap()], Some(path.into()));
    if let Ok(gates) = Gates::new(&options) {
        merged.judge(&gates);
    }
    assert!(!AsText(&merged).to_string().is_empty());
}

/// Wraps the counts as a result does, because changes at random never get through zlib and base64.
pub fn decode(counts: &[u8]) -> Option<Distribution> {
    let mut header = Vec::new();
    V2Serializer::new().serialize(&Distribution::default().histogram, &mut header).unwrap();
    header[4..8].copy_from_slice(&(counts.len() as u32).to_be_bytes());
    let mut compressor = ZlibEncoder::new(vec![0; 8], Compression::none());
    compressor.write_all(&[&header[..40], counts].concat()).unwrap();
    let hdr = BASE64_STANDARD.encode(compressor.finish().unwrap());
    let json = serde_json::json!({"hdr": hdr, "sum": u64::MAX, "min": 1, "max": u64::MAX});
    serde_json::from_value(json).ok()
}

pub fn histogram(counts: &[u8]) {
    let Some(once) = decode(counts) else { return };
    let mut twice = once.clone();
    twice.add(&once);
    assert_eq!(twice.count(), 2 * once.count());
    assert!([0.0, 0.5, 0.99, 1.0].map(|quantile| twice.quantile(quantile)).is_sorted());
    serde_json::to_string(&twice).unwrap();
}
