//! Runs a vendor's compiler on an ONNX model, and keeps the result under the hash of all that went in.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use accelrig_feeds::{Error, Result, create_folder, sha256, sha256_of_files};
use accelrig_graph::OnnxModel;

use crate::runtimes::one_line;
use crate::{Source, cache_folder};

/// The compiled form of an ONNX `source`. Unless it is in the cache, `compile` gets the absolute paths of
/// the ONNX file and of an empty folder, and returns the file that it made in that folder.
pub(crate) fn cached(
    tool: &str,
    source: &Source,
    settings: &[String],
    extension: &str,
    compile: impl FnOnce(&Path, &Path) -> Result<PathBuf>,
) -> Result<PathBuf> {
    let model = match source {
        Source::OnnxFile(path) => OnnxModel::open(path)?,
        Source::OnnxBytes(bytes, folder) => {
            OnnxModel::from_bytes(bytes.to_vec(), &folder.clone().unwrap_or_default().join("model.onnx"))?
        }
        other => return Err(other.refusal()),
    };
    let name = format!("{tool}-{}", key(&model, settings)?);
    let cache = cache_folder()?.join("compiled");
    let target = cache.join(format!("{name}.{extension}"));
    if target.is_file() {
        return Ok(target);
    }
    create_folder(&cache).map_err(|error| error.advice("set ACCELRIG_CACHE to a folder you can write"))?;

    // Concurrent starts wait here, and all but the first then find the work done.
    let lock_path = cache.join(format!(".{name}.lock"));
    let lock = File::create(&lock_path).map_err(|cause| Error::writing(&lock_path, cause))?;
    lock.lock().map_err(|cause| Error::writing(&lock_path, cause))?;
    if target.is_file() {
        return Ok(target);
    }
    let _ = writeln!(io::stderr(), "Compiling the model with {tool} (once)");
    // The fixed outer name clears what a killed run left. The inner one keeps that run's compiler, which
    // may have outlived it, away from our files.
    let staging = cache.join(format!(".{name}.partial"));
    let _ = fs::remove_dir_all(&staging);
    let ours = staging.join(std::process::id().to_string());
    let result = onnx_file(source, &model, &ours.join("source")).and_then(|onnx| {
        let work = ours.join("work");
        create_folder(&work)?;
        publish(&compile(&onnx, &work)?, &target).map_err(|error| error.context(tool))
    });
    let _ = fs::remove_dir_all(&staging);
    result.map(|()| target)
}

fn key(model: &OnnxModel, settings: &[String]) -> Result<String> {
    let weights = model.external_files().into_iter().map(|path| sha256_of_files([path]));
    let settings = settings.iter().map(|setting| Ok(sha256(setting)));
    Ok(sha256(model.sha256() + &weights.chain(settings).collect::<Result<String>>()?))
}

/// The model's own file, or for one in memory a copy in `folder`.
fn onnx_file(source: &Source, model: &OnnxModel, folder: &Path) -> Result<PathBuf> {
    let bytes = match source {
        Source::OnnxFile(path) => {
            return std::path::absolute(path).map_err(|cause| Error::in_file(path, cause));
        }
        Source::OnnxBytes(bytes, _) => bytes,
        other => return Err(other.refusal()),
    };
    create_folder(folder)?;
    // Copies, because ONNX's own loader refuses external data behind links.
    for data in model.external_files() {
        let inside = data.strip_prefix(model.folder()).map_err(|cause| Error::in_file(&data, cause))?;
        let copy = folder.join(inside);
        create_folder(copy.parent().unwrap_or(folder))?;
        fs::copy(&data, &copy).map_err(|cause| Error::writing(&copy, cause))?;
    }
    let file = folder.join("accelrig-source.onnx");
    fs::write(&file, &**bytes).map_err(|cause| Error::writing(&file, cause))?;
    Ok(file)
}

fn publish(made: &Path, target: &Path) -> Result<()> {
    if !made.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
        return Err(Error::system("reported success, but wrote no model"));
    }
    File::open(made)
        .and_then(|file| file.sync_all())
        .and_then(|()| fs::rename(made, target))
        .map_err(|cause| Error::writing(target, cause))
}

/// Runs a tool to its end, hiding its output. The error is one line, with its last complaint.
pub(crate) fn run_tool(command: &mut Command) -> Result<()> {
    let program = PathBuf::from(command.get_program());
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| Error::system(format!("cannot start {}: {cause}", program.display())))?;
    if output.status.success() {
        return Ok(());
    }
    let name = program.file_name().unwrap_or_default().display();
    let (errors, printed) =
        (String::from_utf8_lossy(&output.stderr), String::from_utf8_lossy(&output.stdout));
    let complaint = last_complaint(&errors, &printed).unwrap_or("it printed nothing");
    let complaint = one_line(&complaint.replace(char::is_control, " "));
    Err(Error::system(format!("{name} failed ({}): {complaint}", output.status)))
}

/// atc puts the cause on a line such as `E10001: ...`, and advice and a traceback after it.
fn last_complaint<'a>(errors: &'a str, printed: &'a str) -> Option<&'a str> {
    let lines = || printed.lines().chain(errors.lines()).map(str::trim).filter(|line| !line.is_empty());
    let has_code = |line: &&str| matches!(line.as_bytes(), [b'E', _, digits @ ..] if digits.iter().take_while(|byte| byte.is_ascii_digit()).count() == 4);
    lines().rfind(has_code).or_else(|| lines().next_back())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(script: &str) -> String {
        run_tool(Command::new("/bin/sh").args(["-c", script])).unwrap_err().to_string()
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
