//! What was found out about devices: the list of them, a self-test, a compilation.

use std::fmt::{self, Display, Formatter};

use accelrig_bench::jobs::{SelfTestCheck, SelfTestReport};
use accelrig_core::compile::CompileReport;
use accelrig_core::survey::Survey;
use accelrig_core::units::{mebibytes, time};
use accelrig_feeds::text::printable;

use super::AsText;

impl Display for AsText<'_, SelfTestReport> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let hardware = self.hardware.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
        writeln!(f, "accelrig {} on {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH)?;
        writeln!(f, "Device: {}, {}{hardware}, in {}", self.device, self.versions.runtime, self.precision)?;
        self.execution.fmt(f)?;
        writeln!(f, "Model:  {}, SHA-256 {}", printable(&self.model.path), self.model.sha256)?;
        for SelfTestCheck { feeding, name, failure } in &self.checks {
            let feeding = feeding.name();
            match failure {
                None => writeln!(f, "pass  {feeding:9}  {name}")?,
                Some(cause) => writeln!(f, "FAIL  {feeding:9}  {name}: {cause}")?,
            }
        }
        let passed = self.checks.iter().filter(|check| check.failure.is_none()).count();
        write!(f, "{passed} of {} checks passed", self.checks.len())
    }
}

impl Display for AsText<'_, Survey> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let width = self.devices.iter().map(|row| row.device.len()).max().unwrap_or(0);
        let next_line = format!("\n{}", " ".repeat(width + 11));
        self.devices.iter().try_for_each(|row| {
            let detail = format!("{}{}", row.detail, if row.simulated { " (simulated)" } else { "" });
            let lines = Vec::from_iter(detail.lines().chain(row.library.as_deref()));
            let state = if row.usable { "usable " } else { "missing" };
            writeln!(f, "{:width$}  {state}  {}", row.device, lines.join(&next_line))
        })
    }
}

impl Display for AsText<'_, CompileReport> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}Device: {} (runtime: {})", self.signature, self.device, self.versions.runtime)?;
        write!(f, "Precision: {}\n{}", self.precision, self.execution)?;
        let (path, size) = (printable(&self.output.path), mebibytes(self.bytes));
        writeln!(f, "Wrote {path} ({size}) in {}", time(self.elapsed_s * 1e9))
    }
}
