//! Cap'n Proto structs addressed by position, through the layer that generated code calls.
//! That spares the build a schema compiler.

use std::io::{self, Read};

use capnp::introspect::{Introspect, Type, TypeVariant};
use capnp::message::{self, ReaderOptions};
use capnp::private::layout::{
    PointerBuilder, PointerReader, PrimitiveElement, StructBuilder, StructReader, StructSize,
};
use capnp::traits::{
    FromPointerBuilder, FromPointerReader, HasStructSize, IntoInternalStructReader, OwnedStruct, SetterInput,
};
use capnp::{Word, primitive_list, serialize, struct_list};

use crate::input_file::invalid;

const MAX_MESSAGE_WORDS: u64 = 16 << 20;

/// A struct of `WORDS` data words and `POINTERS` pointers.
pub(super) struct Size<const WORDS: u16, const POINTERS: u16>;

fn malformed(cause: capnp::Error) -> io::Error {
    invalid(format!("its description does not parse ({cause})"))
}

/// Reads one message of at most `available` bytes, and hands its root to `decode`.
pub(super) fn read<T>(
    source: impl Read,
    available: u64,
    decode: impl FnOnce(Record<'_>) -> io::Result<T>,
) -> io::Result<T> {
    // This limit bounds both the allocation and the work that looping pointers can cause.
    let limit = (available / 4).min(MAX_MESSAGE_WORDS) as usize;
    let options = *ReaderOptions::new().traversal_limit_in_words(Some(limit));
    let message = serialize::read_message(source.take(available), options).map_err(malformed)?;
    decode(message.get_root().map_err(malformed)?)
}

/// One message in the standard, unpacked stream form.
pub(super) fn encode<const W: u16, const P: u16>(
    size: Size<W, P>,
    fill: impl FnOnce(&mut RecordBuilder<'_>),
) -> Vec<u8> {
    let mut message = message::Builder::new_default();
    fill(&mut RecordBuilder::at(message.init_root::<RootPointer<'_>>().0, size));
    serialize::write_message_to_words(&message)
}

/// Numbers are addressed by byte offset, flags by bit offset and the rest by pointer index.
/// A field that the message lacks reads as zero or empty.
pub(super) struct Record<'a>(StructReader<'a>);

impl<'a> FromPointerReader<'a> for Record<'a> {
    fn get_from_pointer(pointer: &PointerReader<'a>, default: Option<&'a [Word]>) -> capnp::Result<Self> {
        pointer.get_struct(default).map(Self)
    }
}

impl<'a> Record<'a> {
    pub fn u16(&self, byte: usize) -> u16 {
        self.0.get_data_field(byte / 2)
    }

    pub fn u32(&self, byte: usize) -> u32 {
        self.0.get_data_field(byte / 4)
    }

    pub fn u64(&self, byte: usize) -> u64 {
        self.0.get_data_field(byte / 8)
    }

    pub fn flag(&self, bit: usize) -> bool {
        self.0.get_bool_field(bit)
    }

    pub fn text(&self, pointer: usize) -> io::Result<String> {
        let text = self.0.get_pointer_field(pointer).get_text(None).map_err(malformed)?;
        Ok(String::from_utf8_lossy(text.as_bytes()).into_owned())
    }

    pub fn child(&self, pointer: usize) -> io::Result<Record<'a>> {
        self.0.get_pointer_field(pointer).get_struct(None).map(Self).map_err(malformed)
    }

    pub fn numbers<T: PrimitiveElement>(&self, pointer: usize) -> io::Result<Vec<T>> {
        let list = primitive_list::Reader::<T>::get_from_pointer(&self.0.get_pointer_field(pointer), None);
        Ok(list.map_err(malformed)?.iter().collect())
    }

    pub fn children<T>(
        &self,
        pointer: usize,
        decode: impl Fn(Record<'a>) -> io::Result<T>,
    ) -> io::Result<Vec<T>> {
        // A reader takes the size from the message, so any will do here.
        let list =
            struct_list::Reader::<Size<0, 0>>::get_from_pointer(&self.0.get_pointer_field(pointer), None);
        list.map_err(malformed)?.iter().map(decode).collect()
    }
}

struct RootPointer<'a>(PointerBuilder<'a>);

impl<'a> FromPointerBuilder<'a> for RootPointer<'a> {
    fn init_pointer(pointer: PointerBuilder<'a>, _length: u32) -> Self {
        Self(pointer)
    }

    fn get_from_pointer(pointer: PointerBuilder<'a>, _default: Option<&'a [Word]>) -> capnp::Result<Self> {
        Ok(Self(pointer))
    }
}

/// Addressed like [`Record`]. capnp trusts positions when it writes, so they are checked here.
pub(super) struct RecordBuilder<'a> {
    fields: StructBuilder<'a>,
    size: StructSize,
}

impl<'a> RecordBuilder<'a> {
    fn at<const W: u16, const P: u16>(pointer: PointerBuilder<'a>, _: Size<W, P>) -> Self {
        let size = ListItem::<W, P>::STRUCT_SIZE;
        Self { fields: pointer.init_struct(size), size }
    }

    pub fn u16(&mut self, byte: usize, value: u16) {
        self.data(byte).set_data_field(byte / 2, value);
    }

    pub fn u32(&mut self, byte: usize, value: u32) {
        self.data(byte).set_data_field(byte / 4, value);
    }

    pub fn u64(&mut self, byte: usize, value: u64) {
        self.data(byte).set_data_field(byte / 8, value);
    }

    pub fn flag(&mut self, bit: usize, value: bool) {
        self.data(bit / 8).set_bool_field(bit, value);
    }

    pub fn text(&mut self, pointer: usize, text: &str) {
        self.pointer(pointer).set_text(text.into());
    }

    pub fn child<const W: u16, const P: u16>(
        &mut self,
        pointer: usize,
        size: Size<W, P>,
    ) -> RecordBuilder<'_> {
        RecordBuilder::at(self.pointer(pointer), size)
    }

    pub fn numbers<T: PrimitiveElement + Copy>(&mut self, pointer: usize, values: &[T]) {
        let mut list = primitive_list::Builder::<T>::init_pointer(self.pointer(pointer), values.len() as u32);
        (0..).zip(values).for_each(|(index, &value)| list.set(index, value));
    }

    pub fn children<T, const W: u16, const P: u16>(
        &mut self,
        pointer: usize,
        _: Size<W, P>,
        items: &[T],
        fill: impl Fn(&mut RecordBuilder<'_>, &T),
    ) {
        let mut list =
            struct_list::Builder::<Size<W, P>>::init_pointer(self.pointer(pointer), items.len() as u32);
        for (index, item) in (0..).zip(items) {
            fill(&mut list.reborrow().get(index).0, item);
        }
    }

    fn data(&self, byte: usize) -> &StructBuilder<'a> {
        assert!(byte / size_of::<Word>() < self.size.data.into());
        &self.fields
    }

    fn pointer(&mut self, index: usize) -> PointerBuilder<'_> {
        assert!(index < self.size.pointers.into());
        self.fields.reborrow().get_pointer_field(index)
    }
}

// What capnp asks of the items in a list of structs.

pub(super) struct ListItem<'a, const W: u16, const P: u16>(RecordBuilder<'a>);

impl<const W: u16, const P: u16> OwnedStruct for Size<W, P> {
    type Reader<'a> = Record<'a>;
    type Builder<'a> = ListItem<'a, W, P>;
}

impl<const W: u16, const P: u16> Introspect for Size<W, P> {
    fn introspect() -> Type {
        TypeVariant::AnyPointer.into()
    }
}

impl<const W: u16, const P: u16> HasStructSize for ListItem<'_, W, P> {
    const STRUCT_SIZE: StructSize = StructSize { data: W, pointers: P };
}

impl<'a, const W: u16, const P: u16> From<StructBuilder<'a>> for ListItem<'a, W, P> {
    fn from(fields: StructBuilder<'a>) -> Self {
        Self(RecordBuilder { fields, size: Self::STRUCT_SIZE })
    }
}

impl<'a> From<StructReader<'a>> for Record<'a> {
    fn from(fields: StructReader<'a>) -> Self {
        Self(fields)
    }
}

impl<'a> IntoInternalStructReader<'a> for Record<'a> {
    fn into_internal_struct_reader(self) -> StructReader<'a> {
        self.0
    }
}

impl<const W: u16, const P: u16> SetterInput<Size<W, P>> for Record<'_> {
    fn set_pointer_builder(
        mut pointer: PointerBuilder<'_>,
        record: Self,
        canonical: bool,
    ) -> capnp::Result<()> {
        pointer.set_struct(&record.0, canonical)
    }
}
