//! ONNX Runtime's failures as our errors.

use accelrig_feeds::{Error, Result};
use ort::sys::OrtStatusPtr;

use crate::runtimes::one_line;

pub fn vendor_error<R>(error: ort::Error<R>) -> Error {
    use ort::ErrorCode::{InvalidArgument, InvalidGraph, InvalidProtobuf};
    let message = format!("ONNX Runtime: {}", one_line(error.message()));
    match error.code() {
        InvalidArgument | InvalidGraph | InvalidProtobuf => Error::input(message),
        _ => Error::system(message),
    }
}

#[inline]
pub fn check(status: OrtStatusPtr) -> Result<()> {
    if status.0.is_null() {
        return Ok(());
    }
    // SAFETY: the status comes straight from the runtime, and this call releases it.
    unsafe { ort::Error::result_from_status(status) }.map_err(vendor_error)
}

/// The runtime puts a file, a line and a function's signature before the cause, once for each layer that it passed.
pub fn cause_of(error: &Error) -> String {
    let message = error.to_string();
    let innermost = message.trim_start_matches("ONNX Runtime: ").rsplit(" : ").next().unwrap_or_default();
    let after_check = innermost.split_once(" was false. ");
    let after_signature = || innermost.split_once(") ").filter(|_| innermost.starts_with('/'));
    after_check
        .or_else(after_signature)
        .map_or(innermost, |(_, cause)| cause.trim_start_matches("const "))
        .into()
}
