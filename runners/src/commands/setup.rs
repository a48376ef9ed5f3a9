//! `accelrig setup`.

use std::path::{Path, PathBuf};

use accelrig_feeds::{Error, Result, create_folder};
use accelrig_ffi::{Runtime, ipu};

use crate::cli;
use crate::console::Console;

/// With no names, all that can be had here, but for TensorFlow, which is large, and the plugin providers.
pub fn runtimes(names: &[String], console: &Console) -> Result<()> {
    let is_named = |name: &str| names.iter().any(|it| it == name);
    let has_plugin = Runtime::PLUGINS.iter().any(|plugin| is_named(plugin.name()));
    let is_needed =
        |runtime: &&Runtime| is_named(runtime.name()) || has_plugin && **runtime == Runtime::OnnxRuntime;
    let named = Runtime::ALL.iter().chain(Runtime::PLUGINS).filter(is_needed);
    let mut said = Ok(());
    for runtime in named.chain(Runtime::USUAL.iter().filter(|_| names.is_empty())) {
        said = console.say(format!("{runtime} is ready: {}", runtime.set_up()?.display()));
    }
    if is_named("ipu") || names.is_empty() && ipu::has_sdk() {
        said = console.say(format!("The IPU shim is ready: {}", ipu::set_up()?.display()));
    }
    said
}

/// The names of the tools that we replace, as links to this program.
pub fn links(folder: &Path, console: &Console) -> Result<()> {
    let program = std::env::current_exe()
        .map_err(|cause| Error::system(format!("cannot find this program's own file: {cause}")))?;
    // A link to an accelrig that has since moved is ours too.
    let is_ours = |link: &PathBuf| link.read_link().is_ok_and(|it| it == program || it.ends_with("accelrig"));
    let names = cli::tool_names();
    let links: Vec<_> = names.iter().map(|name| folder.join(name)).collect();
    if let Some(other) = links.iter().find(|link| link.symlink_metadata().is_ok() && !is_ours(link)) {
        return Err(Error::in_file(other, "is not a link to accelrig; remove it, or name another folder"));
    }
    create_folder(folder)?;
    for link in links.iter().filter(|link| !link.read_link().is_ok_and(|it| it == program)) {
        let fresh = tempfile::Builder::new()
            .prefix(".accelrig-")
            .make_in(folder, |path| std::os::unix::fs::symlink(&program, path));
        let placed = fresh.and_then(|fresh| fresh.persist(link).map_err(|refused| refused.error));
        placed.map_err(|cause| Error::writing(link, cause.kind()))?;
    }
    console.say(format!(
        "In {}, these lead to {}:\n  {}",
        folder.display(),
        program.display(),
        names.join("\n  ")
    ))
}
