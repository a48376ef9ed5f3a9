//! The device flags, for the commands in which `--device` or `--threads` takes several values.

use accelrig_core::DeviceOptions;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::options::DeviceArgs;

/// Every combination of the values; at least one.
pub struct DeviceList(Vec<DeviceArgs>);

/// Lets one of the flags take several values, and adds a sentence to its help.
pub fn several(flag: Arg, help: &str) -> Arg {
    let own = flag.get_help().map(ToString::to_string).unwrap_or_default();
    flag.action(ArgAction::Append).help(format!("{own}. {help}"))
}

impl DeviceList {
    pub fn options(&self) -> Vec<DeviceOptions> {
        self.0.iter().map(DeviceArgs::options).collect()
    }
}

impl Args for DeviceList {
    fn augment_args(command: Command) -> Command {
        DeviceArgs::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        DeviceArgs::augment_args_for_update(command)
    }
}

fn values<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, flag: &str) -> Vec<Option<T>> {
    matches.get_many(flag).map_or(vec![None], |values| values.cloned().map(Some).collect())
}

impl FromArgMatches for DeviceList {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut list = Vec::new();
        for device in values(matches, "device") {
            for threads in values(matches, "threads") {
                list.push(DeviceArgs {
                    device: device.clone(),
                    threads,
                    ..DeviceArgs::from_arg_matches(matches)?
                });
            }
        }
        Ok(Self(list))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|list| *self = list)
    }
}
