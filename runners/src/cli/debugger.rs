//! The flags that compare takes from the model debugger.

use std::path::PathBuf;

use accelrig_accuracy::compare::Marks;
use accelrig_ffi::DeviceSpec;
use accelrig_report::Method;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

#[derive(Args)]
#[command(next_help_heading = "Model debugger")]
pub struct DebuggerArgs {
    /// The reference model, in place of REFERENCE. --model means the same here.
    #[arg(long = "src_model", value_name = "MODEL", requires = "dst_model", conflicts_with_all = ["reference", "model"])]
    pub src_model: Option<PathBuf>,
    /// The target model, in place of TARGET.
    #[arg(long = "dst_model", value_name = "MODEL", conflicts_with = "reference")]
    pub dst_model: Option<PathBuf>,
    /// Runs the reference: onnxruntime, tensorflow, poprt, or any --device [default: by the model's format].
    #[arg(long = "src_backend", value_name = "DEVICE")]
    pub src_backend: Option<DeviceSpec>,
    /// Runs the target [default with --dst_model: the IPU if one is usable, else by the model's format].
    #[arg(long = "dst_backend", value_name = "DEVICE", conflicts_with = "device")]
    pub dst_backend: Option<DeviceSpec>,
    /// Print these figures for each tensor [default with --dst_model: mse].
    #[arg(long = "compare_method", value_name = "METHOD,...", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = method_parser())]
    pub compare_method: Vec<Method>,
    /// Compare these tensors beside the outputs, or all [default: none with --dst_model, else all].
    #[arg(long = "mark_outputs", value_name = "NAME,...|all")]
    pub mark_outputs: Vec<String>,
    /// Inputs and tensors that the reference and the target call differently.
    #[arg(long = "mark_io_mapping", value_name = "SRC=DST")]
    pub mark_io_mapping: Vec<String>,
    /// Save each compared pair, as <name>_src.npy and <name>_dst.npy.
    #[arg(long = "dump_data")]
    pub dump_data: bool,
    /// Where to save them; implies --dump_data [default: compare_output].
    #[arg(long = "dump_dir", value_name = "DIR")]
    pub dump_dir: Option<PathBuf>,
}

impl DebuggerArgs {
    pub fn marks(&self) -> Marks {
        match &self.mark_outputs[..] {
            [] if self.dst_model.is_some() => Marks::Outputs,
            lists if lists.is_empty() || lists.iter().any(|list| list.trim() == "all") => Marks::All,
            lists => Marks::Listed(lists.to_vec()),
        }
    }

    pub fn methods(&self) -> &[Method] {
        if self.compare_method.is_empty() && self.dst_model.is_some() {
            &[Method::Mse]
        } else {
            &self.compare_method
        }
    }
}

fn method_parser() -> impl TypedValueParser<Value = Method> {
    let named =
        |name: String| Method::ALL.into_iter().find(|method| name.eq_ignore_ascii_case(method.name()));
    PossibleValuesParser::new(Method::ALL.map(Method::name))
        .try_map(move |name| named(name).ok_or("no such method"))
}
