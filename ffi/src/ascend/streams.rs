//! Feeds the streams. The caller's thread hands out requests, and a thread for each stream finishes them.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex, PoisonError};
use std::time::Instant;

use accelrig_feeds::Result;
use crossbeam_channel::Sender;

use super::bindings as c;
use super::context::{Context, Handle, Resource, milliseconds};
use super::io_mapping::IoMapping;
use super::library::acl;
use super::loaded::LoadedModel;
use super::request::{self, Request};
use crate::{Device, DeviceInfo, Feeder, Inbox, Slot, now_ns};

/// A failed stream runs no callback. After this long without one, the request's event is queried instead.
const REPORT_WAIT_MS: i32 = 100;
/// What `aclrtProcessReport` returns when it had nothing to do.
const NO_REPORT: [c::aclError; 2] = [507_012, 100_036];
/// From `aclrtSetStreamFailureMode` on an Ascend 310, or with old firmware.
const FEATURE_NOT_SUPPORTED: c::aclError = 207_000;

thread_local! {
    /// Callbacks that have run on this report thread, and whose requests are not finished yet.
    static REPORTS: Cell<usize> = const { Cell::new(0) };
}

/// A callback may not call the runtime, so the rest is done when `aclrtProcessReport` has returned.
unsafe extern "C" fn on_completion(_: *mut c_void) {
    REPORTS.set(REPORTS.get() + 1);
}

/// A stream with its own loaded copy of the model, because one copy cannot run on two streams.
pub struct Stream {
    handle: Handle,
    model: LoadedModel,
    stops_on_failure: bool,
    /// Held while a request is queued, so that two are never interleaved.
    turn: Mutex<()>,
    outstanding: AtomicUsize,
    /// `None` means that no more requests will come.
    queue: Sender<Option<(Box<Slot>, CompletionSignal)>>,
    queued: Inbox<Option<(Box<Slot>, CompletionSignal)>>,
}

/// How we learn that the device has finished with a slot.
#[derive(Clone, Copy)]
enum CompletionSignal {
    /// The request is not started yet, and the stream's own thread will do that.
    NotStarted,
    Nothing,
    Event,
    Callback,
}

impl Stream {
    pub fn new(context: &Context, model: LoadedModel, inflight: usize) -> Result<Self> {
        let library = context.library;
        // SAFETY: a place for the handle.
        let handle = Handle::written(|out| unsafe { acl!(library, aclrtCreateStream(out)) })?;
        context.keep(Resource::Stream(handle));
        // By default a stream carries on after a failed task, and stale outputs would pass for results.
        // SAFETY: the stream is live.
        let code =
            unsafe { library.api.aclrtSetStreamFailureMode(handle.ptr(), c::ACL_STOP_ON_FAILURE.into()) };
        let stops_on_failure = code != FEATURE_NOT_SUPPORTED;
        if stops_on_failure {
            library.check("aclrtSetStreamFailureMode", code)?;
        } else {
            // SAFETY: takes nothing. It clears the refusal's text, which would else end up in a real error.
            unsafe { library.api.aclGetRecentErrMsg() };
        }
        let (queue, queued) = crossbeam_channel::bounded(inflight + 1);
        let (turn, outstanding) = (Mutex::new(()), AtomicUsize::new(0));
        Ok(Self { handle, model, stops_on_failure, turn, outstanding, queue, queued: Inbox::new(queued) })
    }

    pub fn warning(&self) -> Option<String> {
        let text = "this NPU cannot stop a stream at a failed task, so each stream runs one request at a time, \
                    which may lower the throughput; more --streams can make up for it";
        (!self.stops_on_failure).then(|| text.into())
    }
}

pub struct Npu {
    pub info: DeviceInfo,
    pub context: Arc<Context>,
    pub io_mapping: Arc<IoMapping>,
    pub streams: Vec<Stream>,
    pub uses_callbacks: bool,
    pub is_dumping: bool,
}

impl Npu {
    /// Whether the stream is synchronised after each request. Runs that overlap get the wrong numbers in a dump,
    /// and a stream that carries on after a failure reports it only when it is synchronised.
    fn is_serial(&self, stream: &Stream) -> bool {
        self.is_dumping || !stream.stops_on_failure
    }

    fn submit(&self, stream: &Stream, mut slot: Box<Slot>) {
        stream.outstanding.fetch_add(1, Ordering::AcqRel);
        let _turn = stream.turn.lock().unwrap_or_else(PoisonError::into_inner);
        // Synchronising here would keep requests from the other streams.
        let signal =
            if self.is_serial(stream) { CompletionSignal::NotStarted } else { self.start(stream, &mut slot) };
        let _ = stream.queue.send(Some((slot, signal)));
    }

    fn start(&self, stream: &Stream, slot: &mut Slot) -> CompletionSignal {
        let mut signal = CompletionSignal::Nothing;
        slot.started_at = now_ns();
        slot.error = self.enqueue(stream, slot, &mut signal).err();
        signal
    }

    fn enqueue(&self, stream: &Stream, slot: &mut Slot, signal: &mut CompletionSignal) -> Result<()> {
        let (context, library, handle) = (&self.context, self.context.library, stream.handle.ptr());
        context.health()?;
        let (request, inputs, _) = slot.parts::<Request>()?;
        request.prepare(context, stream.model, inputs)?;
        // A part may be queued even if the rest was refused, so the end is always marked and awaited.
        let queued = request.queue(stream.model, stream.handle, inputs);
        request.end(stream.handle).map_err(|error| context.fail(queued.clone().err().unwrap_or(error)))?;
        *signal = CompletionSignal::Event;
        if self.is_serial(stream) {
            // SAFETY: the stream is live.
            let code = unsafe { library.api.aclrtSynchronizeStreamWithTimeout(handle, context.timeout_ms()) };
            context.check_wait("aclrtSynchronizeStreamWithTimeout", code)?;
        }
        queued?;
        if self.uses_callbacks {
            let (callback, mode) = (Some(on_completion as _), c::ACL_CALLBACK_NO_BLOCK);
            // SAFETY: the stream is live and has its report thread; the callback uses no data.
            unsafe { acl!(library, aclrtLaunchCallback(callback, ptr::null_mut(), mode, handle)) }?;
            *signal = CompletionSignal::Callback;
        }
        Ok(())
    }

    /// A stream ends its requests in order, so the next callback is this request's.
    fn wait_for_callback(&self, request: &Request) -> Result<()> {
        let (context, began) = (&self.context, Instant::now());
        let left = || context.timeout.saturating_sub(began.elapsed());
        let mut has_ended = false;
        while REPORTS.get() == 0 {
            // SAFETY: this thread is subscribed to the stream.
            let code =
                unsafe { context.library.api.aclrtProcessReport(REPORT_WAIT_MS.min(context.timeout_ms())) };
            if !NO_REPORT.contains(&code) {
                context.check_wait("aclrtProcessReport", code)?;
            } else if has_ended && left().is_zero() {
                return Err(context.timed_out());
            } else {
                // SAFETY: takes nothing. It clears this wait's text, which would else end up in a real error.
                unsafe { context.library.api.aclGetRecentErrMsg() };
                request.wait(milliseconds(left()))?;
                has_ended = true;
            }
        }
        REPORTS.set(REPORTS.get() - 1);
        Ok(())
    }

    fn finish(&self, slot: &mut Slot, signal: CompletionSignal) -> Result<()> {
        let refusal = slot.error.take().map_or(Ok(()), Err);
        if matches!(signal, CompletionSignal::Nothing) {
            return refusal;
        }
        self.context.health()?;
        let (request, _, outputs) = slot.parts::<Request>()?;
        if matches!(signal, CompletionSignal::Callback) {
            self.wait_for_callback(request)?;
        }
        // A callback is not told whether the request succeeded, so the event is always queried.
        request.wait(self.context.timeout_ms())?;
        refusal?;
        let collecting_ns = request.collect(outputs)?;
        let finished_at = now_ns();
        (slot.stages, slot.finished_at) = (Some(request.stages(collecting_ns)?), finished_at);
        Ok(())
    }

    fn finish_all(&self, stream: &Stream, feeder: &dyn Feeder) {
        let (mut handing_out, mut free_at) = (true, 0);
        while handing_out || stream.outstanding.load(Ordering::Acquire) > 0 {
            let Some((mut slot, mut signal)) = stream.queued.receive().flatten() else {
                handing_out = false;
                continue;
            };
            if matches!(signal, CompletionSignal::NotStarted) {
                signal = self.start(stream, &mut slot);
            }
            if let Err(error) = self.finish(&mut slot, signal) {
                (slot.error, slot.stages, slot.finished_at) = (Some(error), None, now_ns());
            }
            // The request started when the stream became free, or earlier if its measured stages need more time.
            let stages = slot.stages.unwrap_or_default();
            let busy_ns = stages.copy_in_ns + stages.compute_ns + stages.copy_out_ns;
            slot.started_at = slot.started_at.max(free_at.min(slot.finished_at.saturating_sub(busy_ns)));
            free_at = slot.finished_at;
            feeder.complete(slot);
            if let Some(next) = feeder.try_pull() {
                self.submit(stream, next);
            }
            stream.outstanding.fetch_sub(1, Ordering::AcqRel);
        }
    }

    /// The body of a stream's thread. With callbacks, this is also AscendCL's report thread for the stream.
    fn run_stream_thread(&self, stream: &Stream, ready: &Barrier, feeder: &dyn Feeder) {
        let (library, handle) = (self.context.library, stream.handle.ptr());
        // SAFETY: has no preconditions.
        let thread = unsafe { libc::pthread_self() };
        let subscribed = self.context.enter().and_then(|()| match self.uses_callbacks {
            // SAFETY: the stream is live, and this thread outlasts the subscription.
            true => unsafe { acl!(library, aclrtSubscribeReport(thread as _, handle)) }.map(|()| true),
            false => Ok(false),
        });
        let is_subscribed = subscribed.map_err(|error| self.context.fail(error)).unwrap_or(false);
        ready.wait();
        self.finish_all(stream, feeder);
        if is_subscribed {
            // SAFETY: as above.
            let ended = unsafe { acl!(library, aclrtUnSubscribeReport(thread as _, handle)) };
            let _ = ended.map_err(|error| self.context.fail(error));
        }
    }
}

impl Device for Npu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn bind(&self, slot: &mut Slot) -> Result<()> {
        request::bind(&self.context, &self.io_mapping, slot)
    }

    fn serve(&self, feeder: &dyn Feeder) {
        if let Err(error) = self.context.enter() {
            self.context.fail(error);
        }
        // The first pull starts the clock, so it waits until every thread is in place.
        let ready = Barrier::new(self.streams.len() + 1);
        std::thread::scope(|scope| {
            for stream in &self.streams {
                scope.spawn(|| self.run_stream_thread(stream, &ready, feeder));
            }
            ready.wait();
            let load = |stream: &&Stream| stream.outstanding.load(Ordering::Acquire);
            while let Some(slot) = feeder.pull() {
                self.submit(self.streams.iter().min_by_key(load).unwrap_or(&self.streams[0]), slot);
            }
            self.streams.iter().for_each(|stream| drop(stream.queue.send(None)));
        });
    }
}
