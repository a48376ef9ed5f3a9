//! `accelrig devices` and `accelrig setup`.

use accelrig_feeds::Result;
use accelrig_ffi::{Availability, Runtime};
use serde_json::json;

use crate::cli::ResultFiles;
use crate::{console, report};

pub fn list(saved: &ResultFiles) -> Result<()> {
    super::outputs::check(saved.paths(), &[])?;
    let rows = accelrig_ffi::survey();
    let width = rows.iter().map(|row| row.device.len()).max().unwrap_or(0);
    for row in &rows {
        let library = row.library.iter().map(|path| path.display().to_string());
        let lines: Vec<_> = row.detail.lines().map(str::to_owned).chain(library).collect();
        let (state, indent) = (if row.usable { "usable " } else { "missing" }, " ".repeat(width + 11));
        console::say(format!("{:width$}  {state}  {}", row.device, lines.join(&format!("\n{indent}"))))?;
    }
    let as_json = |row: &Availability| {
        let library = row.library.as_ref().map(|path| path.display().to_string());
        json!({"device": row.device, "usable": row.usable, "detail": row.detail, "library": library})
    };
    let content = json!({"devices": rows.iter().map(as_json).collect::<Vec<_>>()});
    report::save(saved, "devices", &content)
}

pub fn set_up(runtimes: &[Runtime]) -> Result<()> {
    for runtime in if runtimes.is_empty() { Runtime::ALL } else { runtimes } {
        console::say(format!("{runtime} is ready: {}", runtime.set_up()?.display()))?;
    }
    Ok(())
}
