//! One module a command.

mod accuracy;
mod anchor;
mod bench;
mod capacity;
mod compare;
mod debugger;
mod devices;
mod example;
mod merge;
mod model;
mod offline_dump;
mod outputs;
mod popef;
mod real_data;
mod recorded_target;
mod recording;
mod report;
mod self_test;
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
        Command::Compare(args) => compare::run(&debugger::settle(args)?),
        Command::Capacity(args) => capacity::run(&args),
        Command::Merge(args) => merge::run(&args),
        Command::Report(args) => report::run(&args).map(|()| Exit::Success),
        Command::Model(command) => model::run(&command).map(|()| Exit::Success),
        Command::Shell(args) => shell::run(&args),
        Command::Popef(command) => popef::run(&command).map(|()| Exit::Success),
        Command::Devices(args) => devices::run(&args),
        Command::Example { folder } => example::run(&folder).map(|()| Exit::Success),
        Command::Setup { runtimes } => devices::set_up(&runtimes).map(|()| Exit::Success),
    }
}
