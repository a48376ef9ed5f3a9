//! The released items of `accelrig-ffi`.

use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use accelrig_feeds::{DType, Error, FeedEntry, Result, Tensor, TensorSpec};
use accelrig_ffi::{
    Availability, Device, DeviceInfo, DeviceSpec, FedBy, Feeder, Inbox, LoadOptions, Model, Precision,
    Runtime, Slot, Source, Stages, ascend, cache_folder, conformance, describe, describe_frozen,
    inferred_outputs, ipu, load, now_ns, parse_duration, reuse_freed_memory, run_in_slot, run_once, survey,
    unsupported_outputs,
};
use accelrig_graph::TfGraph;

use crate::any;

fn availability() {
    implements!(Availability: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<Availability>().device;
    let _: bool = any::<Availability>().usable;
    let _: String = any::<Availability>().detail;
    let _: Option<PathBuf> = any::<Availability>().library;
}

fn device() {
    let _: &DeviceInfo = Device::info(any::<&dyn Device>());
    let _: Result<()> = Device::bind(any::<&dyn Device>(), any::<&mut Slot>());
    Device::serve(any::<&dyn Device>(), any::<&dyn Feeder>());
    struct Own;
    impl Device for Own {
        fn info(&self) -> &DeviceInfo {
            any()
        }
        fn bind(&self, _: &mut Slot) -> Result<()> {
            any()
        }
        fn serve(&self, _: &dyn Feeder) {
            any()
        }
    }
    implements!(dyn Device: Send, Sync);
}

fn device_info() {
    implements!(DeviceInfo: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<DeviceInfo>().name;
    let _: String = any::<DeviceInfo>().runtime;
    let _: Option<PathBuf> = any::<DeviceInfo>().library;
    let _: Option<String> = any::<DeviceInfo>().hardware;
    let _: Precision = any::<DeviceInfo>().precision;
    let _: usize = any::<DeviceInfo>().streams;
    let _: Option<usize> = any::<DeviceInfo>().threads;
    let _: FedBy = any::<DeviceInfo>().fed_by;
    let _: Vec<String> = any::<DeviceInfo>().warnings;
    fn new(name: impl Into<String>, runtime: impl Into<String>) {
        let _: DeviceInfo = DeviceInfo::new(name, runtime, any::<usize>());
    }
    DeviceInfo::add_part(any::<&mut DeviceInfo>(), any::<&DeviceInfo>());
}

fn device_spec() {
    implements!(DeviceSpec: Clone, Debug, PartialEq, Eq, FromStr<Err = String>, Display);
    implements!(DeviceSpec: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [
        DeviceSpec::Cpu,
        DeviceSpec::Ort(any::<String>()),
        DeviceSpec::OpenVino(any::<String>()),
        DeviceSpec::TensorFlow,
        DeviceSpec::Ascend(any::<u8>()),
        DeviceSpec::Ipu(any::<Option<u32>>()),
        DeviceSpec::Null(any::<Duration>()),
    ];
}

fn fed_by() {
    implements!(FedBy: Clone, Copy, Debug, PartialEq, Eq, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [FedBy::Runtime, FedBy::Adapter];
    let (FedBy::Runtime | FedBy::Adapter) = any();
}

fn feeder() {
    let _: Option<Box<Slot>> = Feeder::pull(any::<&dyn Feeder>());
    let _: Option<Box<Slot>> = Feeder::try_pull(any::<&dyn Feeder>());
    Feeder::complete(any::<&dyn Feeder>(), any::<Box<Slot>>());
    struct Own;
    impl Feeder for Own {
        fn pull(&self) -> Option<Box<Slot>> {
            any()
        }
        fn try_pull(&self) -> Option<Box<Slot>> {
            any()
        }
        fn complete(&self, _: Box<Slot>) {
            any()
        }
    }
    implements!(dyn Feeder: Sync);
}

fn inbox() {
    implements!(Inbox<u8>: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Inbox<u8> = Inbox::new(any::<crossbeam_channel::Receiver<u8>>());
    let _: Option<u8> = Inbox::try_receive(any::<&Inbox<u8>>());
    let _: Option<u8> = Inbox::receive(any::<&Inbox<u8>>());
}

fn load_options() {
    implements!(LoadOptions: Clone, Debug, Default, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Option<Precision> = any::<LoadOptions>().precision;
    let _: usize = any::<LoadOptions>().streams;
    let _: Option<usize> = any::<LoadOptions>().threads;
    let _: usize = any::<LoadOptions>().inflight;
    let _: bool = any::<LoadOptions>().optimise;
    let _: bool = any::<LoadOptions>().one_shot;
    let _: bool = any::<LoadOptions>().use_queues;
    let _: Duration = any::<LoadOptions>().timeout;
    let _: Vec<usize> = any::<LoadOptions>().output_sizes;
    let _: Option<PathBuf> = any::<LoadOptions>().dump_folder;
}

fn model() {
    implements!(Model: Clone, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Source = any::<Model>().source;
    let _: Vec<TensorSpec> = any::<Model>().inputs;
    let _: Vec<TensorSpec> = any::<Model>().outputs;
    let _: Precision = any::<Model>().precision;
    let _: Model = Model::new(any::<Source>(), any::<Vec<TensorSpec>>(), any::<Vec<TensorSpec>>());
}

fn precision() {
    implements!(Precision: Clone, Copy, Debug, PartialEq, Eq, Display, FromStr<Err = &'static str>);
    implements!(Precision: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [Precision::F64, Precision::F32, Precision::F16, Precision::BF16];
    let _: Option<Precision> = Precision::of(any::<DType>());
}

fn runtime() {
    implements!(Runtime: Clone, Copy, Debug, PartialEq, Eq, Display);
    implements!(Runtime: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [Runtime::OnnxRuntime, Runtime::OpenVino, Runtime::TensorFlow];
    let _: &[Runtime] = Runtime::ALL;
    let _: &[Runtime] = Runtime::USUAL;
    let _: &'static str = Runtime::name(any::<Runtime>());
    let _: Result<PathBuf> = Runtime::set_up(any::<Runtime>());
}

fn slot() {
    implements!(Slot: Send, Unpin);
    let _: usize = any::<Slot>().index;
    let _: u64 = any::<Slot>().id;
    let _: u64 = any::<Slot>().items;
    let _: u64 = any::<Slot>().handed_at;
    let _: u64 = any::<Slot>().started_at;
    let _: u64 = any::<Slot>().finished_at;
    let _: Option<Stages> = any::<Slot>().stages;
    let _: Option<Error> = any::<Slot>().error;
    let _: Vec<Tensor> = any::<Slot>().inputs;
    let _: Vec<Tensor> = any::<Slot>().outputs;
    let _: Box<Slot> = Slot::new(any::<usize>(), any::<Vec<Tensor>>());
}

fn source() {
    implements!(Source: Clone, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [
        Source::OnnxFile(any::<PathBuf>()),
        Source::OnnxBytes(any::<Arc<Vec<u8>>>(), any::<Option<PathBuf>>()),
        Source::OpenVinoIr(any::<PathBuf>()),
        Source::TensorFlow(any::<TfGraph>()),
        Source::AscendOm(any::<PathBuf>()),
        Source::Poplar(any::<Vec<PathBuf>>()),
    ];
}

fn stages() {
    implements!(Stages: Clone, Copy, Debug, Default, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: u64 = any::<Stages>().copy_in_ns;
    let _: u64 = any::<Stages>().compute_ns;
    let _: u64 = any::<Stages>().copy_out_ns;
    let _ = Stages { copy_in_ns: any(), compute_ns: any(), copy_out_ns: any() };
}

fn conformance_check() {
    implements!(conformance::Check: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: &'static str = any::<conformance::Check>().name;
    let _: Option<String> = any::<conformance::Check>().failure;
}

fn functions() {
    let _: Result<PathBuf> = cache_folder();
    let _: Result<Model> = describe(any::<PathBuf>());
    let _: Result<Model> = describe_frozen(any::<TfGraph>());
    let _: Result<Vec<TensorSpec>> = inferred_outputs(any::<&Model>());
    let _: Result<Box<dyn Device>> = load(any::<&DeviceSpec>(), any::<&Model>(), any::<&LoadOptions>());
    let _: u64 = now_ns();
    let _: std::result::Result<Duration, String> = parse_duration(any::<&str>());
    reuse_freed_memory();
    let _: Result<Box<Slot>> = run_in_slot(any::<&dyn Device>(), any::<Vec<Tensor>>());
    let _: Result<Vec<Tensor>> = run_once(any::<&dyn Device>(), any::<Vec<Tensor>>());
    let _: Vec<Availability> = survey();
    let _: Result<Vec<String>> = unsupported_outputs(any::<&Model>());
    let _: Result<PathBuf> = ascend::compiled(any::<&Model>(), any::<&LoadOptions>());
    let _: Result<Model> = ascend::describe(any::<&Path>(), any::<u8>(), any::<Duration>());
    let _: Result<bool> = ascend::model_json(any::<&Path>(), any::<&Path>());
    let _: bool = ascend::shut_down();
    let _: usize = conformance::SLOTS;
    let _: Vec<conformance::Check> =
        conformance::check(any::<&Arc<dyn Device>>(), any::<&[Vec<Tensor>]>(), any::<Duration>());
    let _: Result<()> = ipu::check_feeds();
    let _: Result<Model> = ipu::describe(any::<&[PathBuf]>());
    let _: bool = ipu::has_sdk();
    let _: Result<bool> = ipu::holds_feeds(any::<&Path>());
    let _: bool = ipu::is_installed();
    let _: Result<Vec<FeedEntry>> = ipu::read_feeds(any::<&Path>());
    let _: Result<PathBuf> = ipu::set_up();
    let _: Result<()> = ipu::write_feeds(any::<&Path>(), any::<&[FeedEntry]>());
}
