//! Every live object, under one lock.

use std::any::{Any, type_name};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard};
use std::time::Duration;

/// No process can read here, so touching device memory from the host crashes.
const FIRST_HANDLE: usize = 0xd000 << 48;

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
static CHANGED: Condvar = Condvar::new();

thread_local! {
    pub static CONTEXT: Cell<usize> = const { Cell::new(0) };
}

pub enum Failure {
    /// The caller broke a rule, which fails the test.
    Broken(String),
    /// An error that a correct caller may meet.
    Code(i32, String),
}

pub type Outcome<T> = Result<T, Failure>;

pub fn broken<T>(rule: impl Into<String>) -> Outcome<T> {
    Err(Failure::Broken(rule.into()))
}

pub fn require(holds: bool, rule: &str) -> Outcome<()> {
    if holds { Ok(()) } else { broken(rule) }
}

pub struct Context {
    pub device: i32,
    /// The failure that stopped its streams.
    pub stopped_by: Option<(i32, String)>,
}

#[derive(Default)]
pub struct Dump {
    pub is_on: bool,
    pub folder: Option<PathBuf>,
}

struct Object {
    kind: &'static str,
    context: usize,
    value: Box<dyn Any + Send>,
}

#[derive(Default)]
pub struct State {
    pub is_initialised: bool,
    pub devices_set: Vec<i32>,
    pub dump: Dump,
    pub turns: BTreeMap<&'static str, u64>,
    /// For each task that has not ended, oldest first: its stream, and the handles that it uses.
    pub queued: Vec<(usize, Vec<usize>)>,
    objects: BTreeMap<usize, Object>,
}

fn kind<T>() -> &'static str {
    type_name::<T>().rsplit("::").next().unwrap()
}

impl State {
    /// How often `what` has now happened.
    pub fn count(&mut self, what: &'static str) -> u64 {
        *self.turns.entry(what).and_modify(|turn| *turn += 1).or_insert(1)
    }

    pub fn new_handle(&mut self) -> usize {
        FIRST_HANDLE + ((self.count("handle") as usize) << 28)
    }

    pub fn add<T: Any + Send>(&mut self, value: T) -> usize {
        let handle = self.new_handle();
        self.add_as(handle, value);
        handle
    }

    pub fn add_as<T: Any + Send>(&mut self, handle: usize, value: T) {
        self.objects
            .insert(handle, Object { kind: kind::<T>(), context: CONTEXT.get(), value: Box::new(value) });
    }

    pub fn context(&mut self) -> Outcome<&mut Context> {
        self.get(CONTEXT.get()).or_else(|_| broken("the thread has no current context"))
    }

    pub fn peek<T: Any>(&self, handle: usize) -> Option<&T> {
        self.objects.get(&handle)?.value.downcast_ref()
    }

    pub fn get<T: Any>(&mut self, handle: usize) -> Outcome<&mut T> {
        match self.objects.get_mut(&handle).filter(|object| object.value.is::<T>()) {
            None => broken(format!("the argument is no live {}", kind::<T>())),
            Some(object) if object.context != CONTEXT.get() => {
                broken(format!("the {} belongs to another context", object.kind))
            }
            Some(object) => Ok(object.value.downcast_mut().unwrap()),
        }
    }

    pub fn streams_using(&self, handle: usize) -> impl Iterator<Item = usize> {
        let tasks = self.queued.iter().filter(move |(_, used)| used.contains(&handle));
        tasks.map(|(stream, _)| *stream).filter(|stream| self.objects.contains_key(stream))
    }

    /// The object, if no queued work uses it.
    pub fn get_idle<T: Any>(&mut self, handle: usize) -> Outcome<&mut T> {
        let is_used = self.streams_using(handle).next().is_some();
        require(!is_used, &format!("queued work still uses the {}", kind::<T>()))?;
        self.get(handle)
    }

    pub fn remove<T: Any>(&mut self, handle: usize) -> Outcome<()> {
        self.get_idle::<T>(handle)?;
        self.objects.remove(&handle);
        Ok(())
    }

    pub fn all<T: Any>(&self) -> impl Iterator<Item = (usize, &T)> {
        self.objects.iter().filter_map(|(&handle, object)| Some((handle, object.value.downcast_ref()?)))
    }

    /// Fails if anything is left in that context, or with `None` in any.
    pub fn check_leaks(&self, context: Option<usize>) -> Outcome<()> {
        let is_left = |(handle, object): &(&usize, &Object)| {
            context.is_none_or(|context| object.context == context && **handle != context)
        };
        let left: Vec<_> = self.objects.iter().filter(is_left).map(|(_, object)| object.kind).collect();
        require(left.is_empty(), &format!("leaked {}", left.join(", ")))
    }
}

/// The state, held. Letting go of it wakes all who wait.
pub struct Locked(Option<MutexGuard<'static, State>>);

impl Locked {
    pub fn new() -> Self {
        Self(Some(STATE.lock().unwrap()))
    }

    /// Whether `is_over` came true in time; -1 waits for ever.
    pub fn wait(&mut self, ms: i32, mut is_over: impl FnMut(&State) -> bool) -> bool {
        CHANGED.notify_all();
        let patience = Duration::from_millis(u64::from(ms as u32));
        let (state, _) =
            CHANGED.wait_timeout_while(self.0.take().unwrap(), patience, |it| !is_over(it)).unwrap();
        is_over(self.0.insert(state))
    }

    pub fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.0 = None;
        CHANGED.notify_all();
        let result = work();
        self.0 = Some(STATE.lock().unwrap());
        result
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        CHANGED.notify_all();
    }
}

impl Deref for Locked {
    type Target = State;
    fn deref(&self) -> &State {
        self.0.as_ref().unwrap()
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut State {
        self.0.as_mut().unwrap()
    }
}
