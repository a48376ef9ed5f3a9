//! CANN's compiler.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use accelrig_feeds::{AtomicFile, Dim, Error, Result, TensorSpec, create_folder};

use super::library::{Library, SET_UP_ADVICE, homes};
use super::{precision, process};
use crate::compiler::{compile_with_tool, run_tool};
use crate::{Compilation, LoadOptions, Model};

const FUSION_OFF: &str = r#"{"Switch": {"GraphFusion": {"ALL": "off"}, "UBFusion": {"ALL": "off"}}}"#;

fn find() -> Result<PathBuf> {
    let homes = homes();
    let places = ["bin/atc", "compiler/bin/atc", "atc/bin/atc"];
    let mut candidates = homes.iter().flat_map(|home| places.map(|place| home.join(place)));
    candidates.find(|file| file.is_file()).ok_or_else(|| {
        let homes = homes.iter().map(|home| home.display().to_string()).collect::<Vec<_>>().join(", ");
        Error::system(format!("atc, which compiles ONNX models for the NPU, was not found in {homes}"))
            .advice(format!("pass an .om, or {SET_UP_ADVICE}"))
    })
}

fn flag(name: &str, path: &Path) -> OsString {
    [name.as_ref(), "=".as_ref(), path.as_os_str()].into_iter().collect()
}

/// Compiles an ONNX model for the chip in this machine, or finds it in the cache.
pub fn compile(library: &Library, model: &Model, options: &LoadOptions) -> Result<(PathBuf, Compilation)> {
    let mode = precision::mode_for(model, options.precision)?.flag;
    let atc = find()?;
    let chip = process::chip(library).ok_or_else(|| {
        Error::system("aclrtGetSocName names no chip to compile for; check the driver with `npu-smi info`")
    })?;
    let mut flags = vec!["--framework=5".into(), format!("--soc_version={chip}"), mode.to_owned()];
    let shapes = model.inputs.iter().map(input_shape).collect::<Result<Vec<_>>>()?;
    if !shapes.is_empty() {
        flags.push(format!("--input_shape={}", shapes.join(";")));
    }
    // atc has no flag that prints its version, so the cache detects an upgrade from atc's own file.
    let installed = (atc.canonicalize().ok(), atc.metadata().and_then(|file| file.modified()).ok());
    let rest = [format!("{installed:?}"), process::title(library)?, format!("fusion {}", options.optimise)];

    compile_with_tool("atc", model, &[&flags[..], &rest].concat(), "om", |onnx, work| {
        let mut command = Command::new(&atc);
        command.current_dir(work).args(&flags).arg(flag("--model", onnx)).arg("--output=model");
        if !options.optimise {
            AtomicFile::save(&work.join("fusion.cfg"), FUSION_OFF.as_bytes())?;
            command.arg("--fusion_switch_file=fusion.cfg");
        }
        run_tool(&mut command, options.compile_timeout)?;
        // Models of dynamic shape get the platform added to their name.
        let mut files = work.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        Ok(files.find(|file| file.extension().is_some_and(|end| end == "om")).unwrap_or_default())
    })
}

/// As `--input_shape` takes it: -1 for an open dimension.
fn input_shape(input: &TensorSpec) -> Result<String> {
    if input.name.contains(';') {
        return Err(Error::input(format!("atc cannot take the input name {:?}; remove its `;`", input.name)));
    }
    // atc has no spelling for an open rank: it refuses -2, or reads it as one open dimension.
    let dims = input.dims.as_ref().ok_or_else(|| {
        Error::input(format!("atc needs the rank of {:?}, which is unknown or varies", input.name))
            .advice("give that input the same number of dimensions in every request")
    })?;
    let size = |dim: &Dim| match dim.fixed() {
        None => "-1".into(),
        // A plain size must be positive, but a range may hold 0.
        Some(0) => "0~0".into(),
        Some(size) => size.to_string(),
    };
    let sizes: Vec<_> = dims.iter().map(size).collect();
    Ok(format!("{}:{}", input.name, sizes.join(",")))
}

/// Writes atc's JSON listing of an offline model. Returns false, and writes nothing, if there is no atc.
pub fn model_json(om: &Path, json: &Path) -> Result<bool> {
    let Ok(atc) = find() else { return Ok(false) };
    let om = om.canonicalize().map_err(|cause| Error::in_file(om, cause))?;
    // atc leaves other files where it runs, and half a listing if it fails.
    let work = json.with_file_name(format!(".atc.{}.partial", std::process::id()));
    create_folder(&work)?;
    let mut command = Command::new(atc);
    command.current_dir(&work).args(["--mode=1", "--json=model.json"]).arg(flag("--om", &om));
    let listing = run_tool(&mut command, LoadOptions::default().compile_timeout).and_then(|()| {
        fs::read(work.join("model.json"))
            .map_err(|cause| Error::system(format!("atc wrote no JSON: {cause}")))
    });
    let _ = fs::remove_dir_all(&work);
    AtomicFile::save(json, &listing?).map(|()| true)
}
