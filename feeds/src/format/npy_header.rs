//! The header of an `.npy` file: a signature, a version and a Python dictionary.

use std::io::{self, Read};

use crate::DType;
use crate::input_file::{ends_in, invalid};
use crate::stored::Order;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_DICTIONARY_BYTES: usize = 1 << 20;
const DATA_ALIGNMENT: usize = 64;

const TYPE_CODES: [(DType, &str); 12] = [
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
];

pub(super) struct Header {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub order: Order,
    /// Where the data starts.
    pub len: u64,
}

/// The header for a row-major array. A type that NumPy lacks is announced as its widened one.
pub(super) fn encode(dtype: DType, shape: &[usize]) -> Vec<u8> {
    let dtype = dtype.widened();
    let code = TYPE_CODES.iter().find(|(known, _)| *known == dtype).map_or("f4", |(_, code)| code);
    let byte_order = if dtype.size() == 1 { '|' } else { '<' };
    let sizes = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let dictionary =
        format!("{{'descr': '{byte_order}{code}', 'fortran_order': False, 'shape': ({sizes}{comma}), }}");

    let (version, length_bytes) = if dictionary.len() < 60_000 { (1, 2) } else { (2, 4) };
    let preamble = MAGIC.len() + 2 + length_bytes;
    let total = (preamble + dictionary.len() + 1).next_multiple_of(DATA_ALIGNMENT);
    let length = (total - preamble).to_le_bytes();
    let mut header = [MAGIC, &[version, 0], &length[..length_bytes], dictionary.as_bytes()].concat();
    header.resize(total - 1, b' ');
    header.push(b'\n');
    header
}

pub(super) fn read(mut source: impl Read) -> io::Result<Header> {
    let mut fill = |bytes: &mut [u8]| source.read_exact(bytes).map_err(ends_in("its header"));
    let mut start = [0; 8];
    fill(&mut start)?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([major, minor]) => {
            return Err(invalid(format!("has .npy version {major}.{minor}; versions 1 to 3 are supported")));
        }
        _ => return Err(invalid("is not an .npy array")),
    };
    let mut length = [0; 4];
    fill(&mut length[..length_bytes])?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_DICTIONARY_BYTES {
        let limit = MAX_DICTIONARY_BYTES >> 20;
        return Err(invalid(format!(
            "claims an .npy header of {length} bytes, and the limit is {limit} MiB"
        )));
    }
    let mut dictionary = vec![0; length];
    fill(&mut dictionary)?;
    parse(&String::from_utf8_lossy(&dictionary), (start.len() + length_bytes + length) as u64)
}

fn parse(dictionary: &str, len: u64) -> io::Result<Header> {
    let mut text = Literal(dictionary);
    let (mut descr, mut fortran, mut shape) = (None, None, None);
    text.expect("{")?;
    while !text.accept("}") {
        let key = text.string()?;
        text.expect(":")?;
        match key {
            "descr" if text.accept("[") => {
                return Err(invalid("holds a structured array; save each field as an array of its own"));
            }
            "descr" => descr = Some(text.string()?),
            "fortran_order" => fortran = Some(text.boolean()?),
            "shape" => shape = Some(text.sizes()?),
            _ => return Err(damaged()),
        }
        text.accept(",");
    }
    let (Some(descr), Some(fortran), Some(shape)) = (descr, fortran, shape) else {
        return Err(damaged());
    };
    let order = Order { big_endian: descr.starts_with('>'), fortran };
    Ok(Header { dtype: element_type(descr)?, shape, order, len })
}

fn element_type(descr: &str) -> io::Result<DType> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    if let Some((dtype, _)) = TYPE_CODES.iter().find(|(_, known)| *known == code) {
        return Ok(*dtype);
    }
    let content = match code.chars().next() {
        Some('O') => "pickled Python objects, which are never loaded",
        Some('U' | 'S' | 'a') => "strings",
        Some('c') => "complex numbers",
        Some('M' | 'm') => "dates or durations",
        Some('V') => "untyped bytes, which is how NumPy saves bfloat16 and float8",
        _ => "an unsupported type",
    };
    Err(invalid(format!("holds {content} ({descr:?}); save it as an array of integers, floats or bools")))
}

fn damaged() -> io::Error {
    invalid("has a damaged .npy header")
}

/// The unread rest of a Python literal. It has no nesting, so that no header can make parsing slow or deep.
struct Literal<'a>(&'a str);

impl<'a> Literal<'a> {
    fn accept(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> io::Result<()> {
        if self.accept(token) { Ok(()) } else { Err(damaged()) }
    }

    fn string(&mut self) -> io::Result<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.accept(quote)).ok_or_else(damaged)?;
        let (content, rest) = self.0.split_once(quote).ok_or_else(damaged)?;
        self.0 = rest;
        Ok(content)
    }

    fn boolean(&mut self) -> io::Result<bool> {
        if self.accept("True") { Ok(true) } else { self.expect("False").map(|()| false) }
    }

    fn sizes(&mut self) -> io::Result<Vec<usize>> {
        self.expect("(")?;
        let (sizes, rest) = self.0.split_once(')').ok_or_else(damaged)?;
        self.0 = rest;
        // Python 2 wrote long integers as `3L`.
        let parse = |size: &str| size.trim().trim_end_matches('L').parse().map_err(|_| damaged());
        sizes.trim().split_terminator(',').map(parse).collect()
    }
}
