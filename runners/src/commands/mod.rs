//! One module a command.

mod accuracy;
mod anchor;
mod bench;
mod compare;
mod devices;
mod model;
mod offline_dump;
mod outputs;
mod popef;
mod real_data;
mod session;
mod shell;

use accelrig_feeds::Result;

use crate::cli::Command;
use crate::measure::Feeding;
use crate::process::Exit;

pub fn run(command: Command) -> Result<Exit> {
    match command {
        Command::BenchCallbacks(args) => bench::run(&args, Feeding::Callbacks),
        Command::BenchQueues(args) => bench::run(&args, Feeding::Queues),
        Command::RealData(args) => real_data::run(&args),
        Command::OfflineDump(args) => offline_dump::run(&args).map(|()| Exit::Success),
        Command::Compare(args) => compare::run(&args),
        Command::Model(command) => model::run(&command).map(|()| Exit::Success),
        Command::Shell(args) => shell::run(&args),
        Command::Popef(command) => popef::run(&command).map(|()| Exit::Success),
        Command::Devices { json } => devices::list(json.as_deref()).map(|()| Exit::Success),
        Command::Setup { runtimes } => devices::set_up(&runtimes).map(|()| Exit::Success),
    }
}
