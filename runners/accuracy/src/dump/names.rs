//! msprobe's file names: `<node>.<slot>.<microseconds>.npy`.

use std::time::SystemTime;

use accelrig_ffi::{DeviceSpec, LoadOptions};

/// The folder of a sample that holds each device's tensors.
pub const DUMP_DATA: &str = "dump_data";
const MOST_BYTES: usize = 255;
pub const INPUT_PREFIX: &str = "input_";

/// A node's name as it stands in a file name.
pub fn mangle(node: &str) -> String {
    node.replace(['/', '.', '\0'], "_")
}

pub fn device_folder(device: &DeviceSpec) -> String {
    let name = device.to_string();
    match name.split(':').collect::<Vec<_>>()[..] {
        _ if dumps_natively(&name) => "npu".into(),
        ["cpu"] => "onnx".into(),
        ["ort", provider, ..] => format!("ort_{provider}"),
        [family, ..] => family.into(),
        [] => name,
    }
}

/// For the device that a manifest names.
pub fn dumps_natively(device: &str) -> bool {
    device.parse().is_ok_and(|device: DeviceSpec| device.capabilities(&LoadOptions::default()).dumps_natively)
}

/// The mangled node, the slot and the time.
pub fn parse(file_name: &str) -> Option<(&str, usize, u64)> {
    let mut parts = file_name.rsplitn(4, '.');
    let (extension, time, slot, node) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    let is_dump = extension.eq_ignore_ascii_case("npy") && time.len() >= 10;
    Some((node, slot.parse().ok()?, time.parse().ok()?)).filter(|_| is_dump)
}

/// Names the files of one folder. Their times rise strictly, so they are distinct and sort in graph order.
#[derive(Default)]
pub struct Namer {
    last_time: u128,
    /// Short and full name of each file whose name was too long.
    pub shortened: Vec<[String; 2]>,
}

impl Namer {
    pub fn next(&mut self, prefix: &str, node: &str, slot: usize) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        self.last_time = now.max(self.last_time + 1);
        let full = format!("{prefix}{}.{slot}.{}.npy", mangle(node), self.last_time);
        if full.len() <= MOST_BYTES {
            return full;
        }
        let short = format!("{}{}.npy", self.last_time, self.shortened.len());
        self.shortened.push([short.clone(), full]);
        short
    }
}
