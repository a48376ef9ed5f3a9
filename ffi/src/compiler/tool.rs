//! Compilers that are programs of their own.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use accelrig_feeds::{Error, Result, create_folder};

use super::cache;
use crate::runtimes::one_line;
use crate::{Compilation, Model, Source};

/// The compiled form of an ONNX model. Unless it is in the cache, `compile` gets the absolute paths of
/// the ONNX file and of an empty folder, and returns the file that it made in that folder.
pub(crate) fn compile_with_tool(
    tool: &str,
    model: &Model,
    settings: &[String],
    extension: &str,
    compile: impl FnOnce(&Path, &Path) -> Result<PathBuf>,
) -> Result<(PathBuf, Compilation)> {
    if !model.source.is_onnx() {
        return Err(model.source.refusal());
    }
    let name = format!("model.{extension}");
    let ((), entry) = cache::load(
        tool,
        model,
        settings,
        |_, ()| Ok(()),
        |folder| {
            let _ = writeln!(io::stderr(), "Compiling the model with {tool} (once)");
            let (scratch, target) = (folder.join("scratch"), folder.join(&name));
            let (onnx, work) = (onnx_file(&model.source, &scratch.join("source"))?, scratch.join("work"));
            create_folder(&work)?;
            let made = compile(&onnx, &work)?;
            if !made.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
                return Err(Error::system("reported success, but wrote no model").context(tool));
            }
            let kept = fs::rename(made, &target).and_then(|()| fs::remove_dir_all(scratch));
            kept.map(|()| ((), ())).map_err(|cause| Error::writing(&target, cause))
        },
    )?;
    entry.map(|entry| (entry.folder.join(name), entry.compilation))
}

/// The model's own file, or for one in memory a copy in `folder`.
fn onnx_file(source: &Source, folder: &Path) -> Result<PathBuf> {
    if let Source::OnnxFile(path) = source {
        return std::path::absolute(path).map_err(|cause| Error::in_file(path, cause));
    }
    let model = source.open_onnx()?;
    create_folder(folder)?;
    // Copies, because ONNX's own loader refuses external data behind links.
    for data in model.external_files() {
        let inside = data.strip_prefix(model.folder()).map_err(|cause| Error::in_file(&data, cause))?;
        let copy = folder.join(inside);
        create_folder(copy.parent().unwrap_or(folder))?;
        fs::copy(&data, &copy).map_err(|cause| Error::writing(&copy, cause))?;
    }
    let file = folder.join("accelrig-source.onnx");
    fs::write(&file, model.to_bytes()).map_err(|cause| Error::writing(&file, cause))?;
    Ok(file)
}

/// Runs a tool to its end, hiding its output. The error is one line, with the tool's last error message.
pub(crate) fn run_tool(command: &mut Command, timeout: Duration) -> Result<()> {
    let program = PathBuf::from(command.get_program());
    let name = program.file_name().unwrap_or_default().display();
    // Output goes to files, since a process that the tool leaves behind would hold a pipe open.
    let mut run = || {
        let (printed, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(Stdio::null()).stdout(printed.try_clone()?).stderr(errors.try_clone()?);
        io::Result::Ok((wait(command.spawn()?, timeout)?, text_of(printed)?, text_of(errors)?))
    };
    let (status, printed, errors) =
        run().map_err(|cause| Error::system(format!("cannot start {}: {cause}", program.display())))?;
    match status {
        Some(status) if status.success() => Ok(()),
        Some(status) => {
            let complaint = last_error_line(&errors, &printed).unwrap_or("it printed nothing");
            let complaint = one_line(&complaint.replace(char::is_control, " "));
            Err(Error::system(format!("{name} failed ({status}): {complaint}")))
        }
        None => Err(Error::system(format!("{name} timed out after {timeout:?}; raise --compile_timeout"))),
    }
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
}

/// `None` if the time ran out.
fn wait(mut child: Child, timeout: Duration) -> io::Result<Option<ExitStatus>> {
    let began = Instant::now();
    while began.elapsed() < timeout {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    kill_with_descendants(child.id() as libc::pid_t);
    child.wait().map(|_| None)
}

/// atc is a script around the real compiler. A process group would be simpler, but Ctrl-C would not reach it.
fn kill_with_descendants(process: libc::pid_t) {
    // SAFETY: only sends a signal. A stopped process starts no further child, and reaps none.
    unsafe { libc::kill(process, libc::SIGSTOP) };
    let parent_line = format!("\nPPid:\t{process}\n");
    for other in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(child) = other.file_name().to_str().and_then(|name| name.parse().ok())
            && fs::read_to_string(other.path().join("status"))
                .is_ok_and(|status| status.contains(&parent_line))
        {
            kill_with_descendants(child);
        }
    }
    // SAFETY: only sends a signal.
    unsafe { libc::kill(process, libc::SIGKILL) };
}

/// atc puts the cause on a line such as `E10001: ...`, and advice and a traceback after it.
fn last_error_line<'a>(errors: &'a str, printed: &'a str) -> Option<&'a str> {
    let lines = || printed.lines().chain(errors.lines()).map(str::trim).filter(|line| !line.is_empty());
    let has_code = |line: &&str| matches!(line.as_bytes(), [b'E', _, digits @ ..] if digits.iter().take_while(|byte| byte.is_ascii_digit()).count() == 4);
    lines().rfind(has_code).or_else(|| lines().next_back())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(script: &str) -> String {
        run_tool(Command::new("/bin/sh").args(["-c", script]), Duration::MAX).unwrap_err().to_string()
    }

    #[test]
    fn a_tool_that_hangs_is_killed_with_what_it_started() {
        let folder = tempfile::tempdir().unwrap();
        let mut tool = Command::new("/bin/sh");
        tool.args(["-c", "exec 9>held; flock 9; (sleep 600; :) & wait"]).current_dir(&folder);
        let message = run_tool(&mut tool, Duration::from_secs(2)).unwrap_err().to_string();
        assert_eq!(message, "sh timed out after 2s; raise --compile_timeout");
        // Any survivor would still hold the lock.
        let freed = Command::new("flock").args(["-w", "60", "held", "true"]).current_dir(&folder).status();
        assert!(freed.unwrap().success());
    }

    #[test]
    fn a_failed_tool_is_one_line_with_its_cause() {
        let last = failure("echo working; printf 'first\\nno \\033such op\\n\\n' >&2; exit 4");
        assert_eq!(last, "sh failed (exit status: 4): no such op");
        let coded = failure("printf 'E10016: no input y\\n  Solution: look again\\n'; exit 1");
        assert_eq!(coded, "sh failed (exit status: 1): E10016: no input y");
        assert_eq!(failure("exit 2"), "sh failed (exit status: 2): it printed nothing");
    }
}
