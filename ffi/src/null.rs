//! A device that computes nothing, for calibrating the harness.

use std::time::Duration;

use accelrig_feeds::{Dim, Result, Tensor, TensorSpec};

use crate::adapter::{Blocking, Workers};
use crate::{
    Availability, Backend, Capabilities, Device, DeviceInfo, DeviceSpec, LoadOptions, Model, Slot, now_ns,
    parse_duration,
};

/// A sleep can overshoot by about this much, so this last part of the service time is a busy wait.
const SPIN_NS: u64 = 500_000;

struct Null {
    service_ns: u64,
    outputs: Vec<TensorSpec>,
}

pub struct NullBackend;

impl Backend for NullBackend {
    fn names(&self) -> &'static [&'static str] {
        &["null"]
    }

    fn parse(&self, _: &str, detail: Option<&str>) -> std::result::Result<DeviceSpec, String> {
        let time = detail.map_or(Some("0"), |setting| setting.strip_prefix("service="));
        parse_duration(time.ok_or("expected null or null:service=2ms")?).map(DeviceSpec::Null)
    }

    fn capabilities(&self, _: &DeviceSpec, _: &LoadOptions) -> Capabilities {
        Capabilities { computes_nothing: true, ..Capabilities::default() }
    }

    fn survey(&self) -> Vec<Availability> {
        vec![Availability::usable("null", "computes nothing; for calibration", None)]
    }

    fn load(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
        let service = if let DeviceSpec::Null(service) = device { *service } else { Duration::ZERO };
        let mut info = DeviceInfo::new(device.to_string(), "none", options.streams);
        info.precision = options.precision.unwrap_or(model.precision);
        info.threads = Some(1);
        let runtime = Null { service_ns: service.as_nanos() as u64, outputs: model.outputs.clone() };
        Ok(Box::new(Workers { info, runtime }))
    }

    fn with_rank(&self, device: &DeviceSpec, _: u8) -> Option<DeviceSpec> {
        Some(device.clone())
    }
}

impl Blocking for Null {
    fn bind(&self, slot: &mut Slot) -> Result<()> {
        let zeros = |spec: &TensorSpec| {
            let dims = spec.dims.iter().flatten();
            Tensor::zeros(spec.dtype, &dims.map(|dim| Dim::fixed(dim).unwrap_or(1)).collect::<Vec<_>>())
        };
        slot.outputs = self.outputs.iter().map(zeros).collect::<Result<_>>()?;
        Ok(())
    }

    fn execute(&self, _stream: usize, slot: &mut Slot) -> Result<()> {
        if self.service_ns > SPIN_NS {
            std::thread::sleep(Duration::from_nanos(self.service_ns - SPIN_NS));
        }
        while self.service_ns > 0 && now_ns() < slot.started_at + self.service_ns {
            std::hint::spin_loop();
        }
        Ok(())
    }
}
