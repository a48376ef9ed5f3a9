//! The name of a device, as `--device` takes it. The catalog parses it, because that needs the back ends.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceSpec {
    /// ONNX Runtime on the CPU, which is also the reference.
    Cpu,
    /// Another execution provider of ONNX Runtime, in lower case, such as `cuda` or `cuda:1`.
    Ort(String),
    /// An OpenVINO plugin, such as `CPU` or `GPU.1`.
    OpenVino(String),
    /// TensorFlow on the CPU.
    TensorFlow,
    /// An Ascend NPU, by rank.
    Ascend(u8),
    /// A Graphcore IPU, by id; without one, any that is free.
    Ipu(Option<u32>),
    /// Computes nothing, and holds each request for this long.
    Null(Duration),
    /// A device of any other [`Backend`], by its whole name.
    Other(String),
}

impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Ort(provider) => write!(f, "ort:{provider}"),
            Self::OpenVino(plugin) => write!(f, "openvino:{plugin}"),
            Self::TensorFlow => f.write_str("tensorflow"),
            Self::Ascend(rank) => write!(f, "ascend:{rank}"),
            Self::Ipu(None) => f.write_str("ipu"),
            Self::Ipu(Some(id)) => write!(f, "ipu:{id}"),
            Self::Other(name) => f.write_str(name),
            Self::Null(Duration::ZERO) => f.write_str("null"),
            Self::Null(service) => write!(f, "null:service={}", format!("{service:?}").replace('µ', "u")),
        }
    }
}

/// Reads a time such as `2ms`, `1.5s` or `10m`. Only zero may lack a unit.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const A_YEAR_NS: f64 = 365.0 * 86_400e9;
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let malformed = || "expected a time with its unit, such as 500us, 20ms, 1.5s or 10m".to_owned();
    let value: f64 = number.trim().parse().map_err(|_| malformed())?;
    let unit_ns = match &text[number.len()..] {
        "" if value == 0.0 => 1.0,
        "ns" => 1.0,
        "us" | "µs" | "μs" => 1e3,
        "ms" => 1e6,
        "s" | "sec" => 1e9,
        "m" | "min" => 60e9,
        "h" => 3600e9,
        _ => return Err(malformed()),
    };
    match value * unit_ns {
        nanoseconds @ 0.0..=A_YEAR_NS => Ok(Duration::from_nanos(nanoseconds.round() as u64)),
        _ => Err("expected a time between zero and a year".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_a_sane_size() {
        assert_eq!(parse_duration("1.5 s"), Ok(Duration::from_millis(1500)));
        assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
        for text in ["10", "-1s", "1e30s", "nan", "s", "", "2 weeks"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
