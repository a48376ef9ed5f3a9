//! A benchmark's result, read back for `--baseline` or `merge`.

use std::path::Path;

use accelrig_feeds::{Error, Result};

/// A benchmark's JSON, also after a shell or an editor has given it a byte-order mark or UTF-16.
pub fn read_result(path: &Path) -> Result<serde_json::Value> {
    let refusal =
        |cause: String| Error::in_file(path, cause).advice("name a file that a benchmark's --json wrote");
    let bytes = crate::inputs::text::read(path)?;
    let result: serde_json::Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|cause| refusal(format!("is not JSON: {cause}")))?;
    match (&result["kind"], &result["schema"]) {
        (_, schema) if schema.as_f64().is_some_and(|it| it > 1.0) => Err(Error::in_file(
            path,
            format!("has schema {schema}, and this accelrig reads up to 1; upgrade accelrig"),
        )),
        (kind, schema) if kind == "bench" && schema.as_f64() == Some(1.0) => Ok(result),
        (kind, schema) => {
            Err(refusal(format!("its kind is {kind} and its schema {schema}, not \"bench\" and 1")))
        }
    }
}
