//! What an offline model computes in. Its inputs do not tell: by default atc casts float32 to float16.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use accelrig_feeds::{Error, Result};

use super::signature::Signature;
use crate::{Model, Precision};

/// The graph, which holds atc's command line, comes before the weights.
const SEARCHED_BYTES: u64 = 64 << 20;

pub struct Arithmetic {
    pub precision: Precision,
    pub warning: Option<String>,
}

pub struct Mode {
    pub flag: &'static str,
    pub arithmetic: Arithmetic,
}

/// How to compile an ONNX model. Unless asked, float16, the only type that every chip's matrix unit has.
pub fn mode_for(model: &Model, asked: Option<Precision>) -> Result<Mode> {
    let (own, precision) = (model.precision, asked.unwrap_or(Precision::F16));
    let flag = match precision {
        Precision::F16 => "--precision_mode=force_fp16",
        _ if precision == own => "--precision_mode=must_keep_origin_dtype",
        _ => {
            let cause = format!("atc cannot compile a model of {own} to {precision}");
            return Err(Error::system(cause).advice("pass --precision f16, or convert the model first"));
        }
    };
    let warning = (asked.is_none() && own != precision).then(|| {
        format!("the NPU computes this {own} model in f16; pass --precision {own} to keep its types")
    });
    Ok(Mode { flag, arithmetic: Arithmetic { precision, warning } })
}

/// The start of an offline model's file.
pub fn head_of(om: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    let read = File::open(om).and_then(|file| file.take(SEARCHED_BYTES).read_to_end(&mut head));
    read.map(|_| head).map_err(|cause| Error::in_file(om, cause))
}

pub fn of_offline_model(head: &[u8], signature: &Signature) -> Arithmetic {
    let ports = signature.inputs.iter().chain(&signature.outputs);
    precision_from_command(
        command_line(head).as_deref(),
        ports.filter_map(|port| Precision::of(port.spec.dtype)).next(),
    )
}

/// The run of text around a flag that every compilation has.
fn command_line(head: &[u8]) -> Option<String> {
    const FLAG: &[u8] = b"--framework";
    let mut texts = head.split(|&byte| byte < b' ');
    let text = texts.find(|text| text.windows(FLAG.len()).any(|window| window == FLAG))?;
    Some(String::from_utf8_lossy(text).into_owned())
}

fn precision_from_command(command: Option<&str>, io_precision: Option<Precision>) -> Arithmetic {
    let sure = |precision| Arithmetic { precision, warning: None };
    let unsure = |precision, why: &str| Arithmetic {
        precision,
        warning: Some(format!("the offline model {why}; its precision is reported as {precision}")),
    };
    let Some(command) = command else {
        return unsure(Precision::F16, "does not say how it was compiled, so atc's default is assumed");
    };
    let mut words = command.split([' ', '=', '"', '\'']).filter(|word| !word.is_empty());
    let mode =
        words.find(|word| matches!(*word, "--precision_mode" | "--precision_mode_v2")).and(words.next());
    // The byte after the command line may be a letter too, so only the start of a value counts.
    let is = |names: &[&str]| names.iter().any(|name| mode.unwrap_or("fp16").starts_with(name));
    if is(&["must_keep_origin_dtype", "origin"]) {
        io_precision.map_or_else(|| unsure(Precision::F32, "keeps float types that it does not show"), sure)
    } else if is(&["force_fp16", "fp16"]) && !command.contains("--keep_dtype") {
        sure(Precision::F16)
    } else if is(&["allow_mix_precision_bf16", "allow_fp32_to_bf16", "mixed_bfloat16"]) {
        unsure(Precision::BF16, "mixes float types")
    } else {
        // Even force_fp32 feeds float16 to the matrix unit.
        unsure(Precision::F16, "mixes float types")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Precision::{BF16, F16, F32};

    fn verdict(head: &[u8]) -> (Precision, bool) {
        let found = precision_from_command(command_line(head).as_deref(), Some(F32));
        (found.precision, found.warning.is_some())
    }

    #[test]
    fn the_command_line_decides() {
        for (flags, expected) in [
            ("", (F16, false)),
            ("--op_precision_mode=origin.ini", (F16, false)),
            ("--precision_mode=force_fp16 --keep_dtype=ops.cfg", (F16, true)),
            ("--precision_mode must_keep_origin_dtype", (F32, false)),
            ("--precision_mode_v2=origin", (F32, false)),
            ("--precision_mode=force_fp32", (F16, true)),
            ("--precision_mode_v2=mixed_bfloat16", (BF16, true)),
        ] {
            assert_eq!(
                verdict(format!("\x12atc --framework=5 {flags}Z\x10").as_bytes()),
                expected,
                "{flags}"
            );
        }
    }

    #[test]
    #[ignore = "needs ../shared"]
    fn real_models_are_float16_and_one_without_a_command_line_says_so() {
        let folder = accelrig_testkit::ascend_sample("om");
        assert_eq!(verdict(&head_of(&folder.join("hh_om.om")).unwrap()), (F16, false));
        assert_eq!(verdict(&head_of(&folder.join("a3c_pong_model.om")).unwrap()), (F16, true));
    }
}
