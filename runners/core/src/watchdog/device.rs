//! A loaded model whose calls the watchdog knows of.

use std::sync::Arc;

use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::{Device, DeviceInfo, DeviceSpec, Feeder, Kernel, LoadOptions, Model, Slot};

use super::{Call, Watchdog};

/// [`run`](Self::run) and [`run_in_slot`](Self::run_in_slot) keep to the time limit. A caller of
/// [`Device::serve`] must watch the time itself.
pub struct WatchedDevice {
    device: Arc<dyn Device>,
    running: Call,
    watchdog: Watchdog,
}

impl Watchdog {
    /// As [`accelrig_ffi::load`]. `subject` names the model in messages.
    pub fn load(
        &self,
        device: &DeviceSpec,
        model: &Model,
        options: &LoadOptions,
        subject: &str,
    ) -> Result<WatchedDevice> {
        let (spec, model, own_options) = (device.clone(), model.clone(), options.clone());
        let load = move || accelrig_ffi::load(&spec, &model, &own_options);
        Ok(WatchedDevice {
            device: self.prepare(device, options, &format!("loading {subject}"), load)?.into(),
            running: Call::new(device, &format!("running {subject}"))?,
            watchdog: self.clone(),
        })
    }
}

impl WatchedDevice {
    /// One request, which reads its inputs in place where the runtime can.
    pub fn run(&self, inputs: Vec<Arc<Tensor>>) -> Result<Vec<Tensor>> {
        self.request(move |device| device.run_borrowed(&Vec::from_iter(inputs.iter().map(Arc::as_ref))))
    }

    /// As [`accelrig_ffi::run_in_slot`].
    pub fn run_in_slot(&self, inputs: Vec<Tensor>) -> Result<Box<Slot>> {
        self.request(move |device| accelrig_ffi::run_in_slot(device, inputs))
    }

    /// As [`accelrig_ffi::run_again`].
    pub fn run_again(&self, slot: Box<Slot>) -> Result<Box<Slot>> {
        self.request(move |device| accelrig_ffi::run_again(device, slot))
    }

    fn request<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Device) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (device, limit) = (self.device.clone(), self.watchdog.limits().request());
        self.watchdog.call(&self.running, Some(limit), move || work(&*device), || self.device.abort())
    }
}

impl Device for WatchedDevice {
    fn info(&self) -> &DeviceInfo {
        self.device.info()
    }

    fn bind(&self, slot: &mut Slot) -> Result<()> {
        let _inside = self.watchdog.enter(&self.running);
        self.device.bind(slot)
    }

    fn serve(&self, feeder: &dyn Feeder) {
        let _inside = self.watchdog.enter(&self.running);
        self.device.serve(feeder);
    }

    fn kernels(&self, runs: usize) -> Result<Vec<Kernel>> {
        self.request(move |device| device.kernels(runs))
    }

    fn abort(&self) {
        self.device.abort();
    }
}
