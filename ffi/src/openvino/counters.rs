//! OpenVINO's performance counters.

use std::ffi::{CStr, c_char};

use accelrig_feeds::Result;

use super::bindings as c;
use super::library::Library;
use crate::{Fused, Kernel};

/// The CPU plugin gives each kernel's mean over all runs so far, in whole microseconds. The time of a few runs, as the
/// difference of two such means, is then off by up to a microsecond for each such stretch in the whole. This many
/// microseconds for each stretch keeps that to a few percent.
const MICROSECONDS_A_STRETCH: f64 = 30.0;
const FEWEST_STRETCHES: usize = 3;

/// Each kernel's `times_ns` has the counter after each run.
#[derive(Default)]
pub struct Counters(Vec<Kernel>);

impl Counters {
    pub fn read(&mut self, library: &Library, request: *const c::ov_infer_request_t) -> Result<()> {
        let mut list = c::ov_profiling_info_list_t { profiling_infos: std::ptr::null_mut(), size: 0 };
        // SAFETY: the request is live and idle. The list has `size` entries, which are copied before it is freed.
        unsafe {
            library.check(library.api.ov_infer_request_get_profiling_info(request, &mut list))?;
            let text = |text: *const c_char| CStr::from_ptr(text).to_string_lossy().into_owned();
            for (position, info) in (0..list.size).map(|it| (it, &*list.profiling_infos.add(it))) {
                if position == self.0.len() {
                    self.0.push(Kernel::new(text(info.node_name), text(info.node_type)));
                    // A step that takes under a microsecond is "not run" too, but has a kernel.
                    let is_fused = info.real_time == 0 && text(info.exec_type) == "undef";
                    self.0[position].fused = is_fused.then_some(Fused::IntoProducer);
                }
                self.0[position].times_ns.push(1e3 * info.real_time as f64);
            }
            library.api.ov_profiling_info_list_free(&mut list);
        }
        Ok(())
    }

    /// Of the last `runs` runs.
    pub fn take(&mut self, runs: usize, are_means: bool) -> Vec<Kernel> {
        let mut kernels = std::mem::take(&mut self.0);
        kernels.retain(|it| !["Parameter", "Result", "Constant"].contains(&&*it.op));
        for Kernel { times_ns, .. } in &mut kernels {
            let skipped = times_ns.len().saturating_sub(runs);
            *times_ns = if are_means { stretches(times_ns, skipped) } else { times_ns.split_off(skipped) };
        }
        kernels
    }
}

fn stretches(means: &[f64], skipped: usize) -> Vec<f64> {
    let (runs, last) = (means.len() - skipped, means.last().copied().unwrap_or(0.0));
    let count = ((last / 1e3 / MICROSECONDS_A_STRETCH) as usize).max(FEWEST_STRETCHES).min(runs);
    let sum =
        |runs: usize| if runs == 0 || last == 0.0 { 0.0 } else { (means[runs - 1] + 500.0) * runs as f64 };
    let end = |stretch: usize| skipped + runs * stretch / count;
    (0..count).map(|it| (sum(end(it + 1)) - sum(end(it))).max(0.0) / (end(it + 1) - end(it)) as f64).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slow_first_run_and_one_stall_are_taken_out_of_running_means() {
        let times = (0..63)
            .map(|run| [(0, 9e6), (40, 5e6)].iter().find(|it| it.0 == run).map_or(200_300.0, |it| it.1));
        let sums = times.scan(0.0, |sum, time| Some(*sum + time).inspect(|next| *sum = *next));
        let means =
            Vec::from_iter(sums.zip(1..).map(|(sum, runs)| 1e3 * f64::floor(sum / f64::from(runs) / 1e3)));
        let mut found = super::stretches(&means, 3);
        found.sort_by(f64::total_cmp);
        assert!((found[found.len() / 2] / 200_300.0 - 1.0).abs() < 0.02, "{found:?}");
    }
}
