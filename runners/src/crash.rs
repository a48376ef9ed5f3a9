//! Says which runtime has crashed, at what stage, and what to try.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use accelrig_feeds::Error;
use accelrig_ffi::{Crash, CrashHandler};
use signal_hook::consts::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
use signal_hook::low_level::signal_name;

use crate::console::{self, Console, RuntimeCall};
use crate::exit::Exit;

pub fn watch(console: Arc<Console>) {
    // While some runtimes start, standard error itself is locked and leads nowhere.
    let Ok(errors) = std::io::stderr().as_fd().try_clone_to_owned() else { return };
    let Ok(handler) = CrashHandler::install(&[SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP]) else {
        return;
    };
    std::thread::spawn(move || {
        if let Ok(crash) = handler.wait() {
            console::error_to(File::from(errors), &explain(&crash, &console.runtime_calls()));
            Exit::SystemFailed.at_once();
        }
    });
}

fn explain(crash: &Crash, calls: &[Arc<RuntimeCall>]) -> Error {
    let library = crash.code_file.as_deref().filter(|file| is_library(file)).and_then(Path::file_name);
    let place = library.map_or(String::new(), |name| format!(" in {}", name.display()));
    let cause = format!("{}{place}", signal_name(crash.signal).unwrap_or("a signal"));
    let joined = |texts: BTreeSet<&str>, word| Vec::from_iter(texts).join(word);
    let runtimes = joined(calls.iter().map(|call| call.runtime).collect(), " or ");
    let stages = joined(calls.iter().map(|call| call.stage.as_str()).collect(), " and ");
    let what = match calls {
        [] => format!("crashed ({cause}) while no model was loading or running"),
        _ => format!("{runtimes} crashed ({cause}) while {stages}"),
    };
    Error::system(format!("{what}\n{}", advice(crash, !calls.is_empty())))
}

fn advice(crash: &Crash, is_in_runtime: bool) -> String {
    const OTHERS: &str = "try another --device or another version of the runtime";
    match (crash.signal, &crash.data_file) {
        (SIGBUS, Some(file)) if is_library(file) => {
            format!(
                "{} is cut short; install it again, or for one in the cache run `accelrig setup`",
                file.display()
            )
        }
        (SIGBUS, Some(file)) => format!(
            "{} was cut short or became unreadable while in use; restore it, and try again on a copy that nothing writes to",
            file.display()
        ),
        _ if !is_in_runtime => {
            "`accelrig setup` checks the runtimes; if they are whole, please report this".into()
        }
        (SIGFPE, _) => format!(
            "an integer division by zero, or one that overflows, is the usual cause; check the inputs and the shapes, or {OTHERS}"
        ),
        (SIGILL, _) => format!("this processor may lack an instruction that the runtime needs; {OTHERS}"),
        _ => format!(
            "check the inputs and the free memory, run `accelrig setup` to check the runtime, or {OTHERS}"
        ),
    }
}

fn is_library(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().split('.').skip(1).any(|part| part == "so"))
}
