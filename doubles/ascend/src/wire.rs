//! Writes protobuf, sharing no code with the readers under test.

#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn number(self, field: u64, value: i64) -> Self {
        self.varint(field << 3).varint(value as u64)
    }

    /// As proto3 writes a plain field: not at all if it is 0.
    pub fn nonzero(self, field: u64, value: i64) -> Self {
        if value == 0 { self } else { self.number(field, value) }
    }

    pub fn bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Self {
        self = self.varint(field << 3 | 2).varint(value.as_ref().len() as u64);
        self.0.extend(value.as_ref());
        self
    }

    pub fn each(self, field: u64, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        values.into_iter().fold(self, |message, value| message.bytes(field, value))
    }

    pub fn packed(self, field: u64, values: &[i64]) -> Self {
        self.bytes(field, values.iter().fold(Self::default(), |packed, &value| packed.varint(value as u64)))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
