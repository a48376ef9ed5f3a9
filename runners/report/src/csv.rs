//! A comparison in the columns of msprobe's result file, and a profile's rows.

use std::path::Path;

use accelrig_accuracy::compare::{Comparison, Row, Status};
use accelrig_bench::profile::ProfileReport;
use accelrig_core::metrics::Metrics;
use accelrig_feeds::table::as_cell;
use accelrig_feeds::{AtomicFile, Error, Result};

const COLUMNS: &str = "Index,OpType,NPUDump,DataType,Address,GroundTruth,DataType,Address,TensorIndex,Shape,\
    CosineSimilarity,MaxAbsoluteError,AccumulatedRelativeError,RelativeEuclideanDistance,\
    KullbackLeiblerDivergence,StandardDeviation,MeanAbsoluteError,RootMeanSquareError,MaxRelativeError,\
    MeanRelativeError,CompareFailReason,IsNpuOps,IsOutputNode,IsPrecisionError";

pub fn save_csv(path: &Path, comparison: &Comparison) -> Result<()> {
    csv_file(path, comparison)?.commit()
}

/// Leaves the commit to the caller.
pub fn csv_file(path: &Path, comparison: &Comparison) -> Result<AtomicFile> {
    let failed = |cause: csv::Error| Error::writing(path, cause);
    // msprobe has a file for each shape; here a last column tells several samples apart.
    let has_samples = comparison.samples > 1;
    let mut table = csv::Writer::from_writer(AtomicFile::create(path)?);
    table.write_record(COLUMNS.split(',').chain(has_samples.then_some("Sample"))).map_err(failed)?;
    for (index, row) in comparison.all_rows.iter().enumerate() {
        let is_culprit = comparison.culprits.iter().any(|it| it.tensor.as_ref() == Some(&row.name));
        let sample = has_samples.then(|| as_cell(row.sample.as_deref().unwrap_or_default()).into_owned());
        table.write_record(cells(index, row, is_culprit).into_iter().chain(sample)).map_err(failed)?;
    }
    table.into_inner().map_err(|cause| Error::writing(path, cause.error()))
}

fn cells(index: usize, row: &Row, is_culprit: bool) -> Vec<String> {
    let text = |text: &str| as_cell(text).into_owned();
    let known = |cell: &Option<String>| cell.as_deref().map_or("NaN".into(), text);
    let flag = |is_set: bool| String::from(if is_set { "YES" } else { "NO" });
    let node = row.node.as_deref().unwrap_or(&row.name);
    let on_target = row.target_op.as_deref().unwrap_or(node);
    let shape = row.shapes[1].as_ref().map(|shape| format!("{shape:?}").replace(' ', ""));
    let reason =
        row.reason.as_deref().or(is_culprit.then_some("its operator is a culprit")).unwrap_or_default();
    let mut cells =
        vec![index.to_string(), known(&row.op), text(on_target), known(&row.dtypes[1]), "NaN".into()];
    cells.extend([
        text(node),
        known(&row.dtypes[0]),
        "NaN".into(),
        text(&format!("{on_target}:output:{}", row.slot)),
        known(&shape),
    ]);
    cells.extend(row.metrics.as_deref().map_or_else(|| std::array::from_fn(|_| "NaN".into()), metric_cells));
    cells.extend([
        text(reason),
        flag(false),
        flag(row.is_output),
        flag(row.status == Status::Fail || is_culprit),
    ]);
    cells
}

fn metric_cells(it: &Metrics) -> [String; 10] {
    let number = |value: f64| format!("{value:.6}");
    let spread = format!(
        "({:.3};{:.3}),({:.3};{:.3})",
        it.target_mean, it.target_std, it.reference_mean, it.reference_std
    );
    [
        number(it.cosine),
        number(it.max_abs),
        number(it.accumulated_rel),
        number(it.rel_l2),
        number(it.kl_divergence.unwrap_or(f64::NAN)),
        spread,
        number(it.mae),
        number(it.rmse),
        number(it.max_rel),
        number(it.mean_rel),
    ]
}

/// The columns are keys of the JSON.
pub fn save_profile_csv(path: &Path, profile: &ProfileReport) -> Result<()> {
    const KEYS: &str =
        "name,op,time_ns,share,cycles,flops,bytes,roofline_share,added,on_cpu,local_error,order,kernel";
    let failed = |cause: csv::Error| Error::writing(path, cause);
    let mut table = csv::Writer::from_writer(AtomicFile::create(path)?);
    table.write_record(KEYS.split(',').chain(["nodes", "simulated"])).map_err(failed)?;
    for row in &profile.operators {
        let json = serde_json::json!(row);
        let cell = |key: &str| match &json[key] {
            serde_json::Value::String(text) => as_cell(text).into_owned(),
            serde_json::Value::Null => String::new(),
            other => other.to_string(),
        };
        let last = [as_cell(&row.nodes.join(";")).into_owned(), profile.execution.simulated.to_string()];
        table.write_record(KEYS.split(',').map(cell).chain(last)).map_err(failed)?;
    }
    table.into_inner().map_err(|cause| Error::writing(path, cause.error()))?.commit()
}
