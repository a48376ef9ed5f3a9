//! `accelrig completions`: one script for all six binaries.

use accelrig_feeds::Result;
use clap_complete::Shell;

use crate::cli;
use crate::console::Console;

const SUBCOMMANDS_WITH_A_BINARY: [&str; 5] =
    ["bench-callbacks", "bench-queues", "real-data", "offline-dump", "compare"];

pub fn run(shell: Shell, console: &Console) -> Result<()> {
    let whole = cli::definition();
    let parts = SUBCOMMANDS_WITH_A_BINARY.iter().filter_map(|name| whole.find_subcommand(name));
    let mut script = String::new();
    for command in [&whole].into_iter().chain(parts) {
        let (mut versioned, mut text) = (command.clone().version(env!("CARGO_PKG_VERSION")), Vec::new());
        clap_complete::generate(shell, &mut versioned, command.get_name(), &mut text);
        // PowerShell allows these only at the top of a script.
        let is_first = script.is_empty();
        let text = String::from_utf8_lossy(&text);
        let lines =
            text.split_inclusive('\n').filter(|line| is_first || !line.starts_with("using namespace"));
        script.extend(lines);
    }
    console.say(script)
}
