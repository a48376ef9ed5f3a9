//! Looking up attributes, whose names and text values a compressed model replaces by positions in tables.

use std::cell::Cell;

use accelrig_feeds::{Error, Result};

use super::messages::{Attribute, ModelDef, Value};

/// How many times its own size a graph's text may grow to when the tables are applied.
const MAX_EXPANSION: usize = 64;

pub struct Attributes<'a> {
    names: &'a [Vec<u8>],
    values: &'a [Vec<u8>],
    text_bytes_left: Cell<usize>,
}

impl<'a> Attributes<'a> {
    pub fn of(model: &'a ModelDef, encoded_len: usize) -> Self {
        let table = |key: &str| {
            let entry = model.attr.iter().find(|entry| entry.key == key);
            entry.and_then(|entry| entry.value.as_ref()?.list.as_ref()).map_or(&[][..], |list| &list.s)
        };
        let text_bytes_left = Cell::new(encoded_len.saturating_mul(MAX_EXPANSION));
        Self { names: table("attr_name_enum"), values: table("attr_value_enum"), text_bytes_left }
    }

    fn find<'b>(&self, entries: &'b [Attribute], key: &str) -> Result<Option<&'b Value>> {
        for entry in entries {
            let name = match entry.key.as_bytes() {
                [0, digits @ ..] => position(digits).and_then(|at| self.names.get(at)).ok_or_else(damaged)?,
                plain => plain,
            };
            if name == key.as_bytes() {
                return Ok(entry.value.as_ref());
            }
        }
        Ok(None)
    }

    pub fn int(&self, entries: &[Attribute], key: &str) -> Result<Option<i64>> {
        Ok(self.find(entries, key)?.and_then(|value| value.i))
    }

    pub fn ints(&self, entries: &[Attribute], key: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.find(entries, key)?.and_then(|value| Some(value.list.as_ref()?.i.clone())))
    }

    /// `None` for empty text too.
    pub fn text(&self, entries: &[Attribute], key: &str) -> Result<Option<String>> {
        let text = match self.find(entries, key)? {
            Some(Value { s: Some(bytes), .. }) => self.decode(bytes)?,
            Some(Value { i: Some(at), .. }) => self.table_value(*at)?,
            _ => return Ok(None),
        };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    pub fn texts(&self, entries: &[Attribute], key: &str) -> Result<Vec<String>> {
        let Some(Value { list: Some(list), .. }) = self.find(entries, key)? else { return Ok(Vec::new()) };
        let plain = list.s.iter().map(|bytes| self.decode(bytes));
        plain.chain(list.i.iter().map(|&at| self.table_value(at))).collect()
    }

    fn table_value(&self, at: i64) -> Result<String> {
        self.decode(usize::try_from(at).ok().and_then(|at| self.values.get(at)).ok_or_else(damaged)?)
    }

    fn decode(&self, bytes: &[u8]) -> Result<String> {
        self.text_bytes_left.set(self.text_bytes_left.get().checked_sub(bytes.len()).ok_or_else(damaged)?);
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

/// Base 127, low digit first, each digit stored plus 1.
fn position(digits: &[u8]) -> Option<usize> {
    let push = |high: usize, digit: &u8| high.checked_mul(127)?.checked_add(digit.checked_sub(1)?.into());
    digits.iter().rev().try_fold(0, push)
}

fn damaged() -> Error {
    Error::input("is damaged: its compressed attributes do not agree with their tables")
}
