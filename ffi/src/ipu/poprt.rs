//! Compiling an ONNX model with PopRT's command.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use accelrig_feeds::{Error, Result, TensorSpec};

use super::setup::{Sdk, words};
use crate::compiler::{compile_with_tool, run_tool};
use crate::{Compilation, LoadOptions, Model, Precision};

/// Further flags, such as `--ipu_version ipu21` for a C600 card.
const FLAGS: &str = "ACCELRIG_POPRT_FLAGS";

/// The executable, and the precision that it computes in.
pub fn compile(sdk: &Sdk, model: &Model, options: &LoadOptions) -> Result<(PathBuf, Precision, Compilation)> {
    let asked = options.precision;
    // poprt narrows float64 and can convert to float16, but widens nothing.
    let precision = match (model.precision, asked) {
        (Precision::F16, _) | (_, Some(Precision::F16)) => Precision::F16,
        _ => Precision::F32,
    };
    if let Some(asked) = asked.filter(|&asked| asked != precision) {
        return Err(Error::system(format!(
            "an IPU cannot run this model in {asked}; pass --precision {precision}, or choose another device"
        )));
    }
    let mut flags = words(FLAGS);
    if let Some(flag) = flags.iter().find(|flag| flag.starts_with("--prec")) {
        return Err(Error::input(format!(
            "{FLAGS} holds {flag}, which reports would miss; pass it to accelrig"
        )));
    }
    flags
        .extend(["--precision", if precision == Precision::F16 { "fp16" } else { "fp32" }].map(String::from));
    let shapes = model.inputs.iter().filter_map(|input| shape_flag(input).transpose());
    let shapes = shapes.collect::<Result<Vec<_>>>()?;
    if !shapes.is_empty() {
        flags.push("--input_shape".into());
        flags.extend(shapes);
    }

    // An executable needs the Poplar version that built it.
    let settings = [&flags[..], std::slice::from_ref(&sdk.fingerprint)].concat();
    let (file, compilation) = compile_with_tool("poprt", model, &settings, "popef", |onnx, folder| {
        let mut poprt = Command::new(find_poprt()?);
        poprt.arg("-i").arg(onnx).args(&flags).args(["--export_popef", "--output_dir"]).arg(folder);
        run_tool(poprt.current_dir(folder), options.compile_timeout)?;
        Ok(folder.join("executable.popef"))
    })?;
    Ok((file, precision, compilation))
}

/// `NAME=2,256`; nothing for a scalar, whose shape the flag cannot state.
fn shape_flag(input: &TensorSpec) -> Result<Option<String>> {
    let name = &input.name;
    let shape = input.fixed_shape().unwrap_or_default();
    if name.starts_with('-') {
        return Err(Error::input(format!("poprt would take the input {name:?} for a flag; rename it")));
    }
    let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
    Ok((!sizes.is_empty()).then(|| format!("{name}={}", sizes.join(","))))
}

fn find_poprt() -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .filter_map(|folder| std::path::absolute(folder.join("poprt")).ok())
        .find(|file| {
            file.metadata()
                .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
        })
        .ok_or_else(|| {
            Error::system("an ONNX model needs the poprt command to run on an IPU, and it is not on PATH")
                .advice("install PopRT, or name a compiled .popef")
        })
}
