//! The flags of capacity.

use std::time::Duration;

use accelrig_bench::gate::Slo;
use accelrig_bench::options::CapacityOptions;
use clap::Args;

use super::device_list::{DeviceList, several};
use super::options::InputArgs;
use super::report::ResultArgs;
use super::values::{part, positive_duration, rate, up_to};
use super::workload::{RequestArgs, VerifyArgs, WorkloadArgs};

#[derive(Args)]
#[command(mut_arg("threads", |flag| several(flag.value_delimiter(','), "A list such as 1,2 is swept")))]
pub struct CapacityArgs {
    #[command(flatten)]
    pub workload: WorkloadArgs,
    /// The latency limit, such as p99=20ms.
    #[arg(long, value_name = "LIMIT")]
    pub slo: Slo,
    /// The items a second to be served; reports the devices needed.
    #[arg(long, value_name = "R", value_parser = rate, allow_negative_numbers = true)]
    pub demand: Option<f64>,
    /// The part of each device's capacity to leave unused, such as 20%.
    #[arg(long, value_name = "PART", default_value = "0%", value_parser = headroom)]
    pub headroom: f64,
    /// What one device costs; reports the cost per million items.
    #[arg(long, value_name = "PRICE", value_parser = rate, allow_negative_numbers = true)]
    pub price_per_hour: Option<f64>,
    /// The time for the whole search. More of it narrows the safety margin.
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = positive_duration)]
    pub budget: Duration,
    /// How many requests execute at once. A list such as 1,2 is swept, as is --dim batch=1,4,8.
    #[arg(long, value_name = "N,...", default_value = "1", value_delimiter = ',', value_parser = up_to(1024))]
    pub streams: Vec<usize>,
    #[command(flatten)]
    pub request: RequestArgs,
    #[command(flatten)]
    pub saved: ResultArgs,
    #[command(flatten)]
    pub device: DeviceList,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub verify: VerifyArgs,
}

impl CapacityArgs {
    pub fn options(&self) -> CapacityOptions {
        let mut options = CapacityOptions::new("", self.slo);
        (options.model, options.feed) = (self.workload.model.clone(), self.workload.feed.clone());
        (options.demand, options.headroom, options.price_per_hour) =
            (self.demand, self.headroom, self.price_per_hour);
        (options.budget, options.batching) = (self.budget, self.workload.batching());
        (options.streams, options.devices) = (self.streams.clone(), self.device.options());
        (options.arrivals, options.request) = (self.workload.arrivals(), self.request.options());
        (options.inputs, options.verify, options.saved) =
            (self.inputs.options(), self.verify.options(), self.saved.options());
        options.inputs.lengths = self.workload.lengths.clone();
        options
    }
}

fn headroom(text: &str) -> Result<f64, &'static str> {
    Some(part(text)?).filter(|part| *part < 1.0).ok_or("expected less than 100%")
}
