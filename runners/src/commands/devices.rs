//! `accelrig devices` and `accelrig setup`.

use accelrig_feeds::Result;
use accelrig_ffi::{Availability, Runtime, ipu};
use serde_json::json;

use crate::cli::{ResultFiles, SurveyArgs};
use crate::process::Exit;
use crate::{console, report};

pub fn run(args: &SurveyArgs) -> Result<Exit> {
    match &args.self_test[..] {
        [device, model] => super::self_test::run(device, model.as_ref(), args),
        _ => list(&args.saved).map(|()| Exit::Success),
    }
}

fn list(saved: &ResultFiles) -> Result<()> {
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

/// With no names, all that can be had here, but for TensorFlow, which is large.
pub fn set_up(names: &[String]) -> Result<()> {
    let is_named = |name: &str| names.iter().any(|it| it == name);
    let named = Runtime::ALL.iter().filter(|runtime| is_named(runtime.name()));
    for runtime in named.chain(Runtime::USUAL.iter().filter(|_| names.is_empty())) {
        console::say(format!("{runtime} is ready: {}", runtime.set_up()?.display()))?;
    }
    if is_named("ipu") || names.is_empty() && ipu::has_sdk() {
        console::say(format!("The IPU shim is ready: {}", ipu::set_up()?.display()))?;
    }
    Ok(())
}
