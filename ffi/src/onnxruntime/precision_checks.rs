//! Checks for built-in providers that may ignore the requested precision, or do not report theirs.

use std::path::Path;
use std::sync::OnceLock;

use accelrig_feeds::{Error, Result};

use crate::runtimes::TF32_OVERRIDE;
use crate::{DeviceInfo, Precision};

pub fn warn_of_assumed_precision(info: &mut DeviceInfo) -> Result<()> {
    info.warnings
        .push(format!("{} does not tell what it computes in; {} is assumed", info.name, info.precision));
    Ok(())
}

pub fn warn_of_tf32(info: &mut DeviceInfo, is_allowed: bool) {
    if is_allowed && info.precision == Precision::F32 {
        info.warnings.push("products may be computed in TF32, which is only as exact as f16".into());
    }
}

pub fn check_tensorrt(info: &mut DeviceInfo, is_strongly_typed: bool) -> Result<()> {
    let converts =
        ["trt_fp16_enable", "trt_bf16_enable"].iter().any(|key| info.provider_options.contains_key(*key));
    if converts && is_strongly_typed {
        let cause = "TensorRT 11 and later compute in the model's own types";
        return Err(Error::system(cause).advice("convert the model, and leave --precision out"));
    }
    warn_of_tf32(info, std::env::var_os(TF32_OVERRIDE).is_none_or(|value| value != "0"));
    Ok(())
}

/// The provider fixes its precision with the first model of a process. It also loads any `.om` of its own naming
/// from the working folder, and those names cover neither weights nor precision.
pub fn check_cann(info: &DeviceInfo, first_mode: &OnceLock<String>, folder: &Path) -> Result<()> {
    let mut names =
        folder.read_dir().into_iter().flatten().flatten().map(|file| file.file_name().display().to_string());
    if let Some(name) = names.find(|name| name.contains("CANNExecutionProvider") && name.ends_with(".om")) {
        let cause = format!("ort:cann could run the earlier compilation {name} in place of this model");
        return Err(Error::system(cause).advice("remove it, or work in another folder"));
    }
    let mode = &info.provider_options["precision_mode"];
    match first_mode.get_or_init(|| mode.clone()) {
        first if first == mode => Ok(()),
        first => Err(Error::system(format!(
            "ort:cann keeps the precision mode {first} for the rest of this process"
        ))
        .advice("run each precision by a command of its own")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn info(key: &str, value: &str) -> DeviceInfo {
        let mut info = DeviceInfo::new("ort:it", "", 1);
        info.provider_options.insert(key.into(), value.into());
        info
    }

    #[test]
    fn cann_is_refused_a_second_precision_and_a_folder_with_its_earlier_models() {
        let (folder, first) = (tempfile::tempdir().unwrap(), OnceLock::new());
        let check_precision = |mode| check_cann(&info("precision_mode", mode), &first, folder.path());
        std::fs::write(folder.path().join("resnet.om"), "").unwrap();
        assert!(check_precision("force_fp16").is_ok() && check_precision("force_fp16").is_ok());
        assert!(
            check_precision("must_keep_origin_dtype")
                .unwrap_err()
                .to_string()
                .contains("keeps the precision mode")
        );
        std::fs::write(folder.path().join("CANNExecutionProvider_g_1_0_0_7.om"), "").unwrap();
        assert!(
            check_precision("force_fp16")
                .unwrap_err()
                .to_string()
                .contains("CANNExecutionProvider_g_1_0_0_7.om")
        );
    }

    #[test]
    fn tensorrt_11_is_not_asked_to_convert() {
        assert!(check_tensorrt(&mut info("trt_fp16_enable", "1"), false).is_ok());
        assert!(check_tensorrt(&mut info("device_id", "0"), true).is_ok());
        assert!(check_tensorrt(&mut info("trt_fp16_enable", "1"), true).is_err());
    }

    #[test]
    fn tf32_is_off_once_a_runtime_has_been_looked_for() {
        drop(crate::onnxruntime::library(crate::runtimes::OnMissing::Fail));
        let mut float32 = info("device_id", "0");
        check_tensorrt(&mut float32, false).unwrap();
        assert_eq!(float32.warnings, [""; 0]);
        warn_of_tf32(&mut float32, true);
        assert!(float32.warnings[0].contains("TF32"));
    }
}
