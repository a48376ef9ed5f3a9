//! The flags of `accelrig devices`.

use std::ffi::OsString;
use std::time::Duration;

use clap::{ArgAction, Args};

use super::ResultFiles;
use super::options::{InputArgs, positive_duration};

#[derive(Args)]
pub struct SurveyArgs {
    /// Instead of listing, run the conformance checks on a device, and print a report to send.
    #[arg(long, num_args = 2, value_names = ["DEVICE", "MODEL"], action = ArgAction::Set)]
    pub self_test: Vec<OsString>,
    /// Fail a check that takes this long.
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = positive_duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub saved: ResultFiles,
    #[command(flatten)]
    pub inputs: InputArgs,
}
