//! `accelrig report`: draws saved results on one page.

use accelrig_feeds::{Error, Result};

use super::outputs;
use crate::cli::ReportArgs;
use crate::console;
use crate::paths::has_extension;
use crate::report::{self, Document};

pub fn run(args: &ReportArgs) -> Result<()> {
    // `-o *.json` would otherwise replace the first result.
    if has_extension(&args.output, &["json"]) {
        return Err(Error::in_file(
            &args.output,
            "is named like a result; give the page a name that ends in .html",
        ));
    }
    outputs::check([&args.output], &args.results)?;
    let documents = args.results.iter().map(|path| Document::open(path)).collect::<Result<Vec<_>>>()?;
    report::save_page(&args.output, &documents)?;
    console::say(format!("Wrote {}", args.output.display()))
}
