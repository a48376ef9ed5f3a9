//! Hands a fatal signal over to an ordinary thread, which can then say what happened.

use std::ffi::{c_int, c_void};
use std::io::{self, PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, Ordering};

/// The thread that reports may need a lock that the crashed one holds. The signal then takes its course.
const PATIENCE_S: u32 = 10;

/// A handler can be given no argument.
static PIPE: AtomicI32 = AtomicI32::new(-1);

/// The signal, the address of the instruction, and the address that it accessed.
type Record = [usize; 3];

pub struct Crash {
    pub signal: c_int,
    /// The program or library whose code was running.
    pub code_file: Option<PathBuf>,
    /// The mapped file that it accessed.
    pub data_file: Option<PathBuf>,
}

/// For a program's `main`. A library must leave the process's signals alone.
pub struct CrashHandler(PipeReader);

impl CrashHandler {
    /// A thread that gets one of `signals` stops, to give the caller of [`wait`](Self::wait) time to end the process.
    pub fn install(signals: &[c_int]) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        PIPE.store(writer.into_raw_fd(), Ordering::Release);
        for &signal in signals {
            // SAFETY: zeros are a valid action with an empty mask, and the handler has the type that SA_SIGINFO asks for.
            let status = unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = handle as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(signal, &action, std::ptr::null_mut())
            };
            if status != 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(Self(reader))
    }

    pub fn wait(mut self) -> io::Result<Crash> {
        let mut word = || {
            let mut bytes = [0; size_of::<usize>()];
            self.0.read_exact(&mut bytes).map(|()| usize::from_ne_bytes(bytes))
        };
        let [signal, code, data]: Record = [word()?, word()?, word()?];
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        Ok(Crash {
            signal: signal as c_int,
            code_file: file_at(&maps, code),
            data_file: file_at(&maps, data),
        })
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both pointers, and each call is one that a handler may make.
    unsafe {
        // A signal that a process has sent carries no address.
        let is_fault = (*info).si_code > 0;
        let data = if is_fault { (*info).si_addr().addr() } else { 0 };
        let code = if is_fault { instruction(&*context.cast()) } else { 0 };
        let record: Record = [signal as usize, code, data];
        libc::write(PIPE.load(Ordering::Acquire), record.as_ptr().cast(), size_of::<Record>());
        for _ in 0..PATIENCE_S {
            libc::sleep(1);
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn instruction(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
}

#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
fn instruction(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.pc as usize
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn instruction(_: &libc::ucontext_t) -> usize {
    0
}

/// `maps` is the text of `/proc/self/maps`.
fn file_at(maps: &str, address: usize) -> Option<PathBuf> {
    maps.lines().find_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let path = line[line.find('/')?..].trim_end_matches(" (deleted)");
        range.contains(&address).then(|| path.into())
    })
}
