//! Traces in Chrome's JSON format, which Perfetto opens.

use std::path::Path;

use accelrig_bench::measure::{LoggedRequest, Measurement};
use accelrig_bench::profile::ProfileReport;
use accelrig_feeds::{AtomicFile, Result};
use serde_json::{Value, json};

/// A process and a thread of the trace.
type Track = (usize, usize);

fn named((pid, tid): Track, what: &str, name: &str) -> Value {
    json!({"ph": "M", "pid": pid, "tid": tid, "name": what, "args": {"name": name}})
}

fn span((pid, tid): Track, name: &str, [start_ns, length_ns]: [u64; 2], args: Value) -> Value {
    let [ts, dur] = [start_ns, length_ns].map(|it| it as f64 / 1e3);
    json!({"ph": "X", "pid": pid, "tid": tid, "name": name, "ts": ts, "dur": dur, "args": args})
}

fn save(path: &Path, events: Vec<Value>) -> Result<()> {
    AtomicFile::save(
        path,
        format!("{}\n", json!({"traceEvents": events, "displayTimeUnit": "ns"})).as_bytes(),
    )
}

/// One request, with each row at its median time and in its turn.
pub fn save_profile_trace(path: &Path, profile: &ProfileReport) -> Result<()> {
    let caveats = String::from_iter(profile.execution.caveats().iter().map(|it| format!(", {it}")));
    let title = format!("{} on {}{caveats}", profile.model.path, profile.device);
    let mut events =
        vec![named((1, 1), "process_name", &title), named((1, 1), "thread_name", &profile.device)];
    events.extend(profile.operators.iter().any(|it| it.on_cpu).then(|| named((1, 2), "thread_name", "CPU")));
    let (mut rows, mut start) = (Vec::from_iter(&profile.operators), 0);
    rows.sort_by_key(|it| it.order);
    for row in rows {
        let args = json!({"op": row.op, "nodes": row.nodes, "kernel": row.kernel, "flops": row.flops, "bytes": row.bytes});
        events.push(span((1, 1 + usize::from(row.on_cpu)), &row.name, [start, row.time_ns], args));
        start += row.time_ns;
    }
    save(path, events)
}

/// Each device is a process. No runtime tells which stream took a request, so each goes on the first free track.
pub fn save_request_trace(path: &Path, measurements: &[Measurement]) -> Result<()> {
    let began = measurements.iter().flat_map(|it| &it.requests).map(|it| it.handed_at).min().unwrap_or(0);
    let mut events = Vec::new();
    for (device, measurement) in measurements.iter().enumerate() {
        events.push(named((device + 1, 0), "process_name", &format!("device {device}")));
        let mut first_track = 1;
        let service: fn(&LoggedRequest) -> [u64; 2] = |it| [it.started_at, it.finished_at];
        for (name, title, ends) in
            [("service", "stream", service), ("waiting", "queue", |it| [it.handed_at, it.started_at])]
        {
            let mut spans = Vec::from_iter(measurement.requests.iter().map(|it| (ends(it), it.id)));
            spans.sort_unstable();
            let mut free_at = Vec::<u64>::new();
            for ([start, end], id) in spans {
                let lane = free_at.iter().position(|&it| it <= start).unwrap_or(free_at.len());
                let track = (device + 1, first_track + lane);
                if lane == free_at.len() {
                    events.push(named(track, "thread_name", &format!("{title} {lane}")));
                    free_at.push(0);
                }
                free_at[lane] = end;
                events.push(span(
                    track,
                    name,
                    [start.saturating_sub(began), end.saturating_sub(start)],
                    json!({"request": id}),
                ));
            }
            first_track += free_at.len();
        }
    }
    save(path, events)
}
