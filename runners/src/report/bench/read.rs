//! A benchmark's result, read back for `--baseline` or `merge`.

use std::path::Path;

use accelrig_feeds::{Error, Result};

use crate::report::SCHEMA;

/// A benchmark's JSON, also after a shell or an editor has given it a byte-order mark or UTF-16.
pub fn read_result(path: &Path) -> Result<serde_json::Value> {
    let refusal =
        |cause: String| Error::in_file(path, cause).advice("name a file that a benchmark's --json wrote");
    let bytes = crate::inputs::text::read(path)?;
    let result: serde_json::Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|cause| refusal(format!("is not JSON: {cause}")))?;
    let (kind, schema) = (&result["kind"], &result["schema"]);
    // Some tools write every number with a point.
    match schema.as_f64().map(|number| number.ceil() as u64) {
        Some(newer) if newer > SCHEMA => Err(Error::too_new("schema", newer, SCHEMA).context(path.display())),
        Some(1..) if kind == "bench" => Ok(result),
        _ => Err(refusal(format!("its kind is {kind} and its schema {schema}, not \"bench\" and {SCHEMA}"))),
    }
}
