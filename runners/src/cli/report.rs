//! The flags that save a result, and those of report.

use std::path::PathBuf;

use accelrig_core::document::ResultFiles;
use clap::Args;

#[derive(Args, Clone, Default)]
pub struct ResultArgs {
    /// Also write the result as JSON.
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also write the result as a page that needs no network.
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

impl ResultArgs {
    pub fn options(&self) -> ResultFiles {
        let mut files = ResultFiles::default();
        (files.json, files.html) = (self.json.clone(), self.html.clone());
        files
    }
}

#[derive(Args)]
pub struct ReportArgs {
    /// Files written with --json. Benchmarks are drawn together.
    #[arg(required = true, value_name = "RESULT.json")]
    pub results: Vec<PathBuf>,
    /// Where the page goes.
    #[arg(short, long, visible_alias = "html", value_name = "FILE", default_value = "report.html")]
    pub output: PathBuf,
}
