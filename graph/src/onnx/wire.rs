//! Protobuf's wire format, keeping every field that a message does not declare.
//!
//! `prost` drops such fields, and `protobuf` copies them. Here they stay as slices of the file, so
//! models from later ONNX versions survive an edit, and no weight is copied in any of its encodings.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::limits::MAX_ENTRIES;

/// The limit of protobuf's C++ parser, so no runtime loads more. It also bounds all our recursion.
const MAX_DEPTH: usize = 100;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED32: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WireError {
    Truncated,
    Malformed,
    TooDeep,
    TooMany,
}

pub type Parsed<T> = Result<T, WireError>;

/// The payload of one field.
pub enum Payload {
    Varint(u64),
    Fixed64(u64),
    Delimited(Bytes),
    Fixed32(u32),
}

fn take_varint(input: &mut Bytes) -> Parsed<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = input.try_get_u8().map_err(|_| WireError::Truncated)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(WireError::Malformed)
}

fn take_payload(wire_type: u64, input: &mut Bytes) -> Parsed<Payload> {
    Ok(match wire_type {
        VARINT => Payload::Varint(take_varint(input)?),
        FIXED64 => Payload::Fixed64(input.try_get_u64_le().map_err(|_| WireError::Truncated)?),
        FIXED32 => Payload::Fixed32(input.try_get_u32_le().map_err(|_| WireError::Truncated)?),
        DELIMITED => match usize::try_from(take_varint(input)?) {
            Ok(length) if length <= input.len() => Payload::Delimited(input.split_to(length)),
            _ => return Err(WireError::Truncated),
        },
        _ => return Err(WireError::Malformed),
    })
}

/// Where encoded bytes go: a buffer, or a count of them.
pub trait Sink {
    fn put(&mut self, bytes: &[u8]);

    fn put_message(&mut self, message: &impl Message, length: usize);

    fn put_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.put(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.put(&[value as u8]);
    }

    fn put_length(&mut self, number: u64, length: usize) {
        self.put_varint(number << 3 | DELIMITED);
        self.put_varint(length as u64);
    }
}

impl Sink for Vec<u8> {
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    fn put_message(&mut self, message: &impl Message, _: usize) {
        message.write_fields(self);
    }
}

/// Sends the bytes to a writer as they come, and keeps the first failure.
struct Stream<W>(W, io::Result<()>);

impl<W: Write> Sink for Stream<W> {
    fn put(&mut self, bytes: &[u8]) {
        if self.1.is_ok() {
            self.1 = self.0.write_all(bytes);
        }
    }

    fn put_message(&mut self, message: &impl Message, _: usize) {
        message.write_fields(self);
    }
}

struct ByteCount(usize);

impl Sink for ByteCount {
    fn put(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }

    fn put_message(&mut self, _: &impl Message, length: usize) {
        self.0 += length;
    }
}

pub trait Message: Default {
    /// Returns false if the message does not declare that field.
    fn merge_field(&mut self, number: u64, payload: Payload, depth: usize) -> Parsed<bool>;

    fn keep_undeclared(&mut self, fields: Bytes);

    fn write_fields(&self, sink: &mut impl Sink);

    fn merge_fields(&mut self, all: Bytes, depth: usize) -> Parsed<()> {
        if depth > MAX_DEPTH {
            return Err(WireError::TooDeep);
        }
        let mut input = all.clone();
        // Neighbouring undeclared fields share one slice: an unpacked array is a field per element.
        let mut undeclared = 0..0;
        while !input.is_empty() {
            let key = take_varint(&mut input)?;
            if key >> 3 == 0 {
                return Err(WireError::Malformed);
            }
            let declared = self.merge_field(key >> 3, take_payload(key & 7, &mut input)?, depth)?;
            let position = all.len() - input.len();
            if !declared {
                undeclared.end = position;
            }
            if declared || input.is_empty() {
                if !undeclared.is_empty() {
                    self.keep_undeclared(all.slice(undeclared));
                }
                undeclared = position..position;
            }
        }
        Ok(())
    }

    fn decode(bytes: Bytes) -> Parsed<Self> {
        let mut message = Self::default();
        message.merge_fields(bytes, 0)?;
        Ok(message)
    }

    fn encoded_len(&self) -> usize {
        let mut count = ByteCount(0);
        self.write_fields(&mut count);
        count.0
    }

    fn write_to(&self, writer: impl Write) -> io::Result<()> {
        let mut stream = Stream(writer, Ok(()));
        self.write_fields(&mut stream);
        stream.1
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.encoded_len());
        self.write_fields(&mut bytes);
        bytes
    }
}

/// What one field can hold.
pub trait Value: Default {
    /// Numbers can also come packed: many in one delimited field.
    const WIRE_TYPE: u64 = DELIMITED;
    const MAX_REPEATS: usize = usize::MAX;

    fn read(&mut self, payload: Payload, depth: usize) -> Parsed<()>;

    fn write(&self, number: u64, sink: &mut impl Sink);
}

macro_rules! numbers {
    ($($rust:ty: $wire_type:ident $payload:ident, $from_wire:expr, |$value:ident, $sink:ident| $put:expr;)*) => {$(
        impl Value for $rust {
            const WIRE_TYPE: u64 = $wire_type;

            fn read(&mut self, payload: Payload, _: usize) -> Parsed<()> {
                let Payload::$payload(bits) = payload else { return Err(WireError::Malformed) };
                *self = $from_wire(bits);
                Ok(())
            }

            fn write(&self, number: u64, $sink: &mut impl Sink) {
                let $value = *self;
                $sink.put_varint(number << 3 | $wire_type);
                $put;
            }
        }
    )*};
}

numbers! {
    i32: VARINT Varint, |bits| bits as i32, |value, sink| sink.put_varint(value as u64);
    i64: VARINT Varint, u64::cast_signed, |value, sink| sink.put_varint(value as u64);
    u64: VARINT Varint, u64::from, |value, sink| sink.put_varint(value);
    f32: FIXED32 Fixed32, f32::from_bits, |value, sink| sink.put(&value.to_le_bytes());
    f64: FIXED64 Fixed64, f64::from_bits, |value, sink| sink.put(&value.to_le_bytes());
}

impl Payload {
    fn delimited(self) -> Parsed<Bytes> {
        match self {
            Self::Delimited(bytes) => Ok(bytes),
            _ => Err(WireError::Malformed),
        }
    }
}

impl Value for Bytes {
    fn read(&mut self, payload: Payload, _: usize) -> Parsed<()> {
        *self = payload.delimited()?;
        Ok(())
    }

    fn write(&self, number: u64, sink: &mut impl Sink) {
        sink.put_length(number, self.len());
        sink.put(self);
    }
}

impl Value for String {
    fn read(&mut self, payload: Payload, _: usize) -> Parsed<()> {
        *self = String::from_utf8(payload.delimited()?.to_vec()).map_err(|_| WireError::Malformed)?;
        Ok(())
    }

    fn write(&self, number: u64, sink: &mut impl Sink) {
        sink.put_length(number, self.len());
        sink.put(self.as_bytes());
    }
}

impl<M: Message + Clone> Value for Arc<M> {
    const MAX_REPEATS: usize = MAX_ENTRIES;

    fn read(&mut self, payload: Payload, depth: usize) -> Parsed<()> {
        Arc::make_mut(self).merge_fields(payload.delimited()?, depth + 1)
    }

    fn write(&self, number: u64, sink: &mut impl Sink) {
        let length = self.encoded_len();
        sink.put_length(number, length);
        sink.put_message(&**self, length);
    }
}

/// An optional or a repeated field.
pub trait Field {
    fn merge(&mut self, payload: Payload, depth: usize) -> Parsed<()>;
}

impl<T: Value> Field for Option<T> {
    fn merge(&mut self, payload: Payload, depth: usize) -> Parsed<()> {
        self.get_or_insert_default().read(payload, depth)
    }
}

impl<T: Value> Field for Vec<T> {
    fn merge(&mut self, payload: Payload, depth: usize) -> Parsed<()> {
        match payload {
            Payload::Delimited(mut packed) if T::WIRE_TYPE != DELIMITED => {
                while !packed.is_empty() {
                    self.merge(take_payload(T::WIRE_TYPE, &mut packed)?, depth)?;
                }
            }
            _ if self.len() == T::MAX_REPEATS => return Err(WireError::TooMany),
            single => {
                let mut value = T::default();
                value.read(single, depth)?;
                self.push(value);
            }
        }
        Ok(())
    }
}

/// Declares messages as `Name { number => field: Option<T> or Vec<T>, ... }`.
/// A message inside another is held in an `Arc`, so that an edited model shares all that is unchanged.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($number:literal => $field:ident: $kind:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq)]
        pub struct $name {
            $(pub $field: $kind,)*
            pub undeclared: Vec<Bytes>,
        }

        impl Message for $name {
            fn merge_field(&mut self, number: u64, payload: Payload, depth: usize) -> Parsed<bool> {
                match number {
                    $($number => Field::merge(&mut self.$field, payload, depth).map(|()| true),)*
                    _ => Ok(false),
                }
            }

            fn keep_undeclared(&mut self, fields: Bytes) {
                self.undeclared.push(fields);
            }

            fn write_fields(&self, sink: &mut impl Sink) {
                $(self.$field.iter().for_each(|value| Value::write(value, $number, sink));)*
                self.undeclared.iter().for_each(|fields| sink.put(fields));
            }
        }
    )*};
}

pub(super) use messages;
