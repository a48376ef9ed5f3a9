//! The C allocator's settings.

/// Keeps freed blocks of up to 32 MiB for reuse. A graph run in parts frees and allocates gigabytes, and
/// by default every page of them is a fresh page fault.
pub fn reuse_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt only changes thresholds, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
    }
}

/// Lets each thread reuse what another has freed. Tensors pass from a runtime's thread to the job's, and with a heap
/// each they would take a sixth more memory. Threads then share a lock, so no benchmark may follow in this process.
pub fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: as above.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
