//! Registers a device of the program's own, and benchmarks it: `cargo run --example own_device -- MODEL`.
//!
//! The device only copies its first input to each output, where a real one would call its runtime.

use accelrig::devices::{
    Availability, Backend, Capabilities, Device, DeviceInfo, DeviceSpec, Feeder, LoadOptions, Model, Slot,
    now_ns, register,
};
use accelrig::options::{BenchOptions, DeviceOptions};
use accelrig::{Context, Error, Result, jobs};

struct EchoBackend;

impl Backend for EchoBackend {
    fn names(&self) -> &'static [&'static str] {
        &["echo"]
    }

    fn parse(&self, name: &str, _detail: Option<&str>) -> std::result::Result<DeviceSpec, String> {
        Ok(DeviceSpec::Other(name.into()))
    }

    fn capabilities(&self, _: &DeviceSpec, _: &LoadOptions) -> Capabilities {
        Capabilities::default()
    }

    fn survey(&self) -> Vec<Availability> {
        vec![Availability::usable("echo", "copies its input", None)]
    }

    fn load(&self, _: &DeviceSpec, model: &Model, _: &LoadOptions) -> Result<Box<dyn Device>> {
        let mut info = DeviceInfo::new("echo", "an example", 1);
        info.simulated = true;
        Ok(Box::new(Echo { info, outputs: model.outputs.len() }))
    }
}

struct Echo {
    info: DeviceInfo,
    outputs: usize,
}

impl Device for Echo {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn bind(&self, slot: &mut Slot) -> Result<()> {
        let input = slot.inputs.first().ok_or_else(|| Error::input("the model has no input"))?;
        slot.outputs = vec![input.clone(); self.outputs];
        Ok(())
    }

    fn serve(&self, feeder: &dyn Feeder) {
        while let Some(mut slot) = feeder.pull() {
            slot.started_at = now_ns();
            let Slot { inputs, outputs, .. } = &mut *slot;
            slot.error = outputs.iter_mut().try_for_each(|output| output.copy_from(&inputs[0])).err();
            slot.finished_at = now_ns();
            feeder.complete(slot);
        }
    }
}

fn main() -> Result<()> {
    register(&EchoBackend)?;
    let model = std::env::args_os().nth(1).ok_or_else(|| Error::input("name a model"))?;
    let mut options = BenchOptions::new(model);
    options.requests = Some(1000);
    options.measure.devices = vec![DeviceOptions::named("echo")?];
    println!("{}", jobs::bench(&options, &Context::default())?);
    Ok(())
}
