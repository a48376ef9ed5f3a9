//! Saved results and manifests, through all that is done with them.

use std::io::Write;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use hdrhistogram::serialization::{Serializer, V2Serializer};

use super::refusal::accepted;
use crate::cli::{self, Command};
use crate::dump::manifest::Manifest;
use crate::gate::Gates;
use crate::measure::Distribution;
use crate::ranks;
use crate::report::{self, BenchReport, Document};

pub fn json(path: &Path) {
    accepted(Manifest::read(&path.with_file_name("")));
    if let Some(document) = accepted(Document::open(path)) {
        report::save_page(&path.with_file_name("page.html"), &[document]).unwrap();
    }
    let Some(result) = accepted(report::read_result(path)) else { return };
    let Ok(part) = serde_json::from_value::<BenchReport>(result) else { return };
    accepted(ranks::order_ranks(&mut [(path.to_owned(), part.clone())]));
    let mut merged = ranks::merge(vec![part.clone(), part]);
    let line = format!("accelrig merge any.json --slo p99=1ms --baseline {}", path.display());
    let Ok(Some(Command::Merge(args))) = cli::parse(None, line.split(' ').map(Into::into).collect()) else {
        panic!("{line}");
    };
    accepted(Gates::new(&args.gates)).inspect(|gates| gates.judge(&mut merged));
    assert!(!merged.to_string().is_empty());
}

/// Wraps the counts as a result does, because changes at random never get through zlib and base64.
pub fn histogram(counts: &[u8]) {
    let mut header = Vec::new();
    V2Serializer::new().serialize(&Distribution::default().histogram, &mut header).unwrap();
    header[4..8].copy_from_slice(&(counts.len() as u32).to_be_bytes());
    let mut compressor = ZlibEncoder::new(vec![0; 8], Compression::none());
    compressor.write_all(&[&header[..40], counts].concat()).unwrap();
    let hdr = BASE64_STANDARD.encode(compressor.finish().unwrap());
    let json = serde_json::json!({"hdr": hdr, "sum": u64::MAX, "min": 1, "max": u64::MAX});
    let Ok(once) = serde_json::from_value::<Distribution>(json) else { return };
    let mut twice = once.clone();
    twice.add(&once);
    assert!(twice.count() >= once.count());
    assert!([0.0, 0.5, 0.99, 1.0].map(|quantile| twice.quantile(quantile)).is_sorted());
    serde_json::to_string(&twice).unwrap();
}
