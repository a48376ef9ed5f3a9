//! The flags of `accelrig devices`.

use std::ffi::OsString;

use accelrig_bench::jobs::SelfTestOptions;
use accelrig_feeds::{Error, Result};
use accelrig_ffi::Precision;
use clap::{ArgAction, Args};

use super::options::{InputArgs, ProviderArgs, TimeoutArgs};
use crate::cli::ResultArgs;

#[derive(Args)]
#[command(mut_arg("timeout", |flag| flag.help("Fail a check that takes this long [default: 60s]")))]
pub struct SurveyArgs {
    /// Instead of listing, run the conformance checks on a device, and print a report to send.
    #[arg(long, num_args = 2, value_names = ["DEVICE", "MODEL"], action = ArgAction::Set)]
    pub self_test: Vec<OsString>,
    #[command(flatten)]
    pub wait: TimeoutArgs,
    /// For --self-test: f32, f16 or bf16.
    #[arg(long, requires = "self_test")]
    pub precision: Option<Precision>,
    #[command(flatten)]
    pub provider: ProviderArgs,
    #[command(flatten)]
    pub saved: ResultArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
}

impl SurveyArgs {
    /// `None` where the devices are only to be listed.
    pub fn self_test(&self) -> Result<Option<SelfTestOptions>> {
        let [name, model] = &self.self_test[..] else {
            let stray = "--provider_library and --provider_option go with --self-test DEVICE MODEL";
            return if self.provider == ProviderArgs::default() {
                Ok(None)
            } else {
                Err(Error::input(stray))
            };
        };
        let (name, mut device) = (name.to_string_lossy(), self.provider.options());
        device.device =
            Some(name.parse().map_err(|cause| Error::input(format!("--self-test {name}: {cause}")))?);
        device.precision = self.precision;
        let (timeout, inputs, saved) = (self.wait.timeout, self.inputs.options(), self.saved.options());
        Ok(Some(SelfTestOptions { model: model.into(), device, timeout, inputs, saved }))
    }
}
