//! Streams, each with a thread that works through its tasks; events; callbacks.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::{CONTEXT, Context, Failure, Locked, Outcome, State, broken, require};
use super::{IN_CALLBACK, planted};

const STOP_ON_FAILURE: u64 = 1;
const TIME_LINE: u32 = 8;
const FEATURE_NOT_SUPPORTED: i32 = 207_000;
const AI_CORE_EXCEPTION: i32 = 507_015;

type Callback = (unsafe extern "C" fn(usize), usize);

type Task<T> = Arc<dyn Fn(&mut Locked) -> Outcome<T> + Send + Sync>;

#[derive(Clone)]
pub enum Work {
    Copy(Task<()>),
    /// The inner error is the device's.
    Execute(Task<Result<(), String>>),
    Record(usize),
    Report(Callback),
}

#[derive(Default)]
pub struct Stream {
    /// A task stays here until it has ended.
    tasks: VecDeque<Work>,
    stops_on_failure: bool,
    is_computing: bool,
    /// Of a stream that carries on: only synchronising the stream itself tells of it.
    failure: Option<(i32, String)>,
    report_thread: Option<u64>,
    reports: VecDeque<Callback>,
}

struct Event {
    is_timed: bool,
    passed_at: Option<Instant>,
}

fn stopped(state: &State) -> Outcome<()> {
    let failure = state.peek::<Context>(CONTEXT.get()).and_then(|context| context.stopped_by.clone());
    failure.map_or(Ok(()), |(code, text)| Err(Failure::Code(code, text)))
}

pub fn enqueue(state: &mut State, stream: usize, work: Work, uses: Vec<usize>) -> Outcome<()> {
    stopped(state)?;
    state.get::<Stream>(stream)?.tasks.push_back(work);
    state.queued.push((stream, uses));
    Ok(())
}

/// The stream's own thread. It ends when the stream is destroyed.
fn work_through(handle: usize) -> Outcome<()> {
    let mut state = Locked::new();
    loop {
        let is_due = |state: &State, stream: &Stream| !stream.tasks.is_empty() && stopped(state).is_ok();
        state.wait(-1, |state| state.peek(handle).is_none_or(|stream| is_due(state, stream)));
        let mut failure = None;
        match state.get::<Stream>(handle)?.tasks[0].clone() {
            Work::Copy(copy) => copy(&mut state)?,
            Work::Record(event) => state.get::<Event>(event)?.passed_at = Some(Instant::now()),
            Work::Report(callback) => {
                if planted(crate::HANG, "callback", state.count("callback")).is_none() {
                    state.get::<Stream>(handle)?.reports.push_back(callback);
                }
            }
            Work::Execute(execution) => {
                let turn = state.count("kernel");
                if planted(crate::HANG, "kernel", turn).is_some() {
                    state.wait(-1, |state| state.peek::<Stream>(handle).is_none());
                }
                // So that a caller who does not wait is sure to be too early.
                state.unlocked(|| std::thread::sleep(Duration::from_micros(200)));
                state.get::<Stream>(handle)?.is_computing = true;
                failure = match planted(crate::FAIL, "kernel", turn) {
                    Some(code) => Some((code.unwrap_or(AI_CORE_EXCEPTION), "planted failure".into())),
                    None => execution(&mut state)?.err().map(|cause| (507_011, cause)),
                };
            }
        }
        let ended = state.queued.iter().position(|(stream, _)| *stream == handle);
        state.queued.remove(ended.unwrap());
        let stream = state.get::<Stream>(handle)?;
        stream.tasks.pop_front();
        stream.is_computing = false;
        match failure {
            Some(_) if stream.stops_on_failure => state.context()?.stopped_by = failure,
            Some(_) => stream.failure = failure,
            None => {}
        }
    }
}

/// Waits until no stream is busy, or the context has stopped.
fn synchronise(
    state: &mut Locked,
    ms: i32,
    code: i32,
    is_busy: impl Fn(&State, usize, &Stream) -> bool,
) -> Outcome<()> {
    require(ms > 0 || ms == -1, "the time-out is invalid")?;
    let is_idle = |state: &State| !state.all().any(|(handle, stream)| is_busy(state, handle, stream));
    if !state.wait(ms, |state| is_idle(state) || stopped(state).is_err()) {
        return Err(Failure::Code(code, "the wait timed out".into()));
    }
    stopped(state)
}

fn this_thread() -> u64 {
    // SAFETY: has no preconditions.
    unsafe { libc::pthread_self() as _ }
}

export! {
    fn aclrtCreateStream(state, stream: &mut usize) -> () {
        let (handle, context) = (state.add(Stream::default()), CONTEXT.get());
        *stream = handle;
        std::thread::spawn(move || {
            CONTEXT.set(context);
            work_through(handle)
        });
        Ok(())
    }

    fn aclrtSetStreamFailureMode(state, stream: usize, mode: u64) -> () {
        if std::env::var_os(crate::NO_FAILURE_MODE).is_some() {
            return Err(Failure::Code(FEATURE_NOT_SUPPORTED, "the chip has no failure mode".into()));
        }
        state.get::<Stream>(stream)?.stops_on_failure = mode == STOP_ON_FAILURE;
        Ok(())
    }

    fn aclrtSynchronizeStreamWithTimeout(state, stream: usize, ms: i32) -> () {
        state.get::<Stream>(stream)?;
        synchronise(state, ms, 507_046, |_, handle, it| handle == stream && !it.tasks.is_empty())?;
        let failure = state.get::<Stream>(stream)?.failure.take();
        failure.map_or(Ok(()), |(code, text)| Err(Failure::Code(code, text)))
    }

    fn aclrtDestroyStream(state, stream: usize) -> () {
        let found = state.get::<Stream>(stream)?;
        require(found.tasks.is_empty(), "the stream has unfinished tasks")?;
        require(found.report_thread.is_none(), "the stream is still subscribed")?;
        state.remove::<Stream>(stream)
    }

    fn aclrtDestroyStreamForce(state, stream: usize) -> () {
        require(state.get::<Stream>(stream)?.report_thread.is_none(), "the stream is still subscribed")?;
        // ONNX Runtime would crash if the process ended under it.
        state.wait(-1, |state| state.peek::<Stream>(stream).is_none_or(|it| !it.is_computing));
        state.remove::<Stream>(stream)
    }

    fn aclrtCreateEventExWithFlag(state, event: &mut usize, flag: u32) -> () {
        *event = state.add(Event { is_timed: flag & TIME_LINE != 0, passed_at: None });
        Ok(())
    }

    fn aclrtRecordEvent(state, event: usize, stream: usize) -> () {
        state.get_idle::<Event>(event)?.passed_at = None;
        enqueue(state, stream, Work::Record(event), vec![event])
    }

    fn aclrtSynchronizeEventWithTimeout(state, event: usize, ms: i32) -> () {
        state.get::<Event>(event)?;
        synchronise(state, ms, 507_047, |state, _, _| state.streams_using(event).next().is_some())
    }

    fn aclrtEventElapsedTime(state, ms: &mut f32, start: usize, end: usize) -> () {
        let mut time = |event| match state.get::<Event>(event)? {
            Event { is_timed: true, passed_at: Some(time) } => Ok(*time),
            _ => broken("the event has not passed, or keeps no time"),
        };
        *ms = (time(end)? - time(start)?).as_secs_f32() * 1e3;
        Ok(())
    }

    fn aclrtDestroyEvent(state, event: usize) -> () {
        state.remove::<Event>(event)
    }

    fn aclrtSubscribeReport(state, thread: u64, stream: usize) -> () {
        let earlier = state.get::<Stream>(stream)?.report_thread.replace(thread);
        require(earlier.is_none(), "the stream already has a report thread")
    }

    fn aclrtUnSubscribeReport(state, thread: u64, stream: usize) -> () {
        let earlier = state.get::<Stream>(stream)?.report_thread.take();
        require(earlier == Some(thread), "that is not the stream's report thread")
    }

    fn aclrtProcessReport(state, ms: i32) -> () {
        require(ms > 0 || ms == -1, "the time-out is invalid")?;
        let is_ours = |(_, stream): &(usize, &Stream)| stream.report_thread == Some(this_thread());
        require(state.all().any(|it| is_ours(&it)), "the thread is subscribed to no stream")?;
        let due = |state: &State| Some(state.all().filter(is_ours).find(|it| !it.1.reports.is_empty())?.0);
        state.wait(ms, |state| due(state).is_some());
        let stream = due(state).ok_or(Failure::Code(507_012, "no report".into()))?;
        // One call may run several callbacks.
        let reports = std::mem::take(&mut state.get::<Stream>(stream)?.reports);
        IN_CALLBACK.set(true);
        state.unlocked(|| reports.into_iter().for_each(|(callback, user)| callback(user)));
        IN_CALLBACK.set(false);
        Ok(())
    }

    fn aclrtLaunchCallback(
        state, callback: unsafe extern "C" fn(usize), user: usize, _block: i32, stream: usize
    ) -> () {
        require(state.get::<Stream>(stream)?.report_thread.is_some(), "the stream has no report thread")?;
        enqueue(state, stream, Work::Report((callback, user)), Vec::new())
    }
}
