//! Reading and writing one Cap'n Proto message, in the standard unpacked stream form.

use std::io::{self, Read};

use capnp::message::{self, ReaderOptions};
use capnp::{any_pointer, serialize};

use crate::input_file::invalid;

const MAX_MESSAGE_WORDS: u64 = 16 << 20;

/// The root of a message, before it is given a type.
pub(super) type Root<'a> = any_pointer::Reader<'a>;

/// Lets a decoder use `?` on both Cap'n Proto's errors and ours.
#[derive(Debug, thiserror::Error)]
pub(super) enum DecodeError {
    #[error("its description does not parse ({0})")]
    Malformed(#[from] capnp::Error),
    #[error(transparent)]
    Invalid(#[from] io::Error),
}

pub(super) type Decoded<T> = Result<T, DecodeError>;

/// Reads one message of at most `available` bytes, and hands its root to `decode`.
pub(super) fn read<T>(
    source: impl Read,
    available: u64,
    decode: impl FnOnce(Root<'_>) -> Decoded<T>,
) -> io::Result<T> {
    // This limit bounds both the allocation and the work that looping pointers can cause.
    let limit = (available / 4).min(MAX_MESSAGE_WORDS) as usize;
    let options = *ReaderOptions::new().traversal_limit_in_words(Some(limit));
    let read = || decode(serialize::read_message(source.take(available), options)?.get_root()?);
    read().map_err(invalid)
}

pub(super) fn encode(fill: impl FnOnce(any_pointer::Builder<'_>)) -> Vec<u8> {
    let mut message = message::Builder::new_default();
    fill(message.init_root());
    serialize::write_message_to_words(&message)
}

/// Bytes that are not UTF-8 are replaced, so that a file with such a name can still be listed.
pub(super) fn text(field: capnp::Result<capnp::text::Reader<'_>>) -> Decoded<String> {
    Ok(String::from_utf8_lossy(field?.as_bytes()).into_owned())
}
