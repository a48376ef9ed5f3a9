//! The Python interpreters whose packages and pip may serve.

use std::path::PathBuf;

/// That of the environment which holds this program, activated or not, and then the one on `PATH`.
pub fn interpreters() -> impl Iterator<Item = PathBuf> {
    of_own_environment().into_iter().chain(["python3".into()])
}

/// Outside an environment, a `python3` beside this program could be anybody's, and is not run.
fn of_own_environment() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    let root = program.parent().filter(|folder| folder.ends_with("bin"))?.parent()?;
    let is_environment = ["pyvenv.cfg", "conda-meta"].iter().any(|mark| root.join(mark).exists());
    is_environment.then(|| program.with_file_name("python3"))
}
