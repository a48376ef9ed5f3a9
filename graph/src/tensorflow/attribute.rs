//! The attributes of a node, and TensorFlow's element types.

use std::fmt;

use accelrig_feeds::{DType, Dim};

use super::messages::{List, ShapeProto, TensorProto, Value};

/// An attribute's value. It displays as it would be written in a listing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum TfAttribute {
    Text(String),
    Int(i64),
    Float(f32),
    Bool(bool),
    /// The name of an element type.
    Type(String),
    /// `None` when not even the rank is known.
    Shape(Option<Vec<Dim>>),
    /// The name of the element type, and the shape.
    Tensor(String, Option<Vec<Dim>>),
    Function(String),
    List(Vec<TfAttribute>),
}

impl TfAttribute {
    pub(super) fn new(value: Value) -> Self {
        match value {
            Value::List(list) => Self::List(items(*list).map(Self::new).collect()),
            Value::Text(bytes) => Self::Text(String::from_utf8_lossy(&bytes).into_owned()),
            Value::Int(number) => Self::Int(number),
            Value::Float(number) => Self::Float(number),
            Value::Bool(flag) => Self::Bool(flag),
            Value::Type(code) => Self::Type(type_name(code)),
            Value::Shape(shape) => Self::Shape(shape.known_dims()),
            Value::Tensor(tensor) => Self::Tensor(type_name(tensor.dtype), tensor.dims()),
            Value::Function(function) => Self::Function(function.name),
        }
    }
}

fn items(list: List) -> impl Iterator<Item = Value> {
    (list.texts.into_iter().map(Value::Text))
        .chain(list.ints.into_iter().map(Value::Int))
        .chain(list.floats.into_iter().map(Value::Float))
        .chain(list.bools.into_iter().map(Value::Bool))
        .chain(list.types.into_iter().map(Value::Type))
        .chain(list.shapes.into_iter().map(Value::Shape))
        .chain(list.tensors.into_iter().map(|tensor| Value::Tensor(Box::new(tensor))))
        .chain(list.functions.into_iter().map(Value::Function))
}

impl fmt::Display for TfAttribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list<T: ToString>(items: &[T]) -> String {
            format!("[{}]", items.iter().map(T::to_string).collect::<Vec<_>>().join(", "))
        }
        let shape = |dims: &Option<Vec<Dim>>| dims.as_deref().map_or("[...]".into(), list);
        match self {
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Type(name) | Self::Function(name) => name.fmt(f),
            Self::Shape(dims) => shape(dims).fmt(f),
            Self::Tensor(dtype, dims) => write!(f, "{dtype} {}", shape(dims)),
            Self::List(items) => list(items).fmt(f),
        }
    }
}

impl ShapeProto {
    pub fn known_dims(&self) -> Option<Vec<Dim>> {
        let dims = self.dims.iter().map(|dim| dim.size.try_into().map_or(Dim::Unknown, Dim::Fixed));
        (!self.unknown_rank).then(|| dims.collect())
    }
}

impl TensorProto {
    pub fn dims(&self) -> Option<Vec<Dim>> {
        self.shape.as_ref().map_or(Some(Vec::new()), ShapeProto::known_dims)
    }
}

const TYPE_CODES: [(i32, DType); 13] = [
    (1, DType::F32),
    (2, DType::F64),
    (3, DType::I32),
    (4, DType::U8),
    (5, DType::I16),
    (6, DType::I8),
    (9, DType::I64),
    (10, DType::Bool),
    (14, DType::BF16),
    (17, DType::U16),
    (19, DType::F16),
    (22, DType::U32),
    (23, DType::U64),
];

pub fn dtype_of(code: i32) -> Option<DType> {
    TYPE_CODES.iter().find(|(known, _)| *known == code).map(|(_, dtype)| *dtype)
}

pub fn type_name(code: i32) -> String {
    let name = match (dtype_of(code), code) {
        (Some(dtype), _) => return dtype.to_string(),
        (_, 0) => "undefined",
        (_, 7) => "string",
        (_, 8) => "complex64",
        (_, 11) => "qint8",
        (_, 12) => "quint8",
        (_, 13) => "qint32",
        (_, 15) => "qint16",
        (_, 16) => "quint16",
        (_, 18) => "complex128",
        (_, 20) => "resource",
        (_, 21) => "variant",
        _ => return format!("type {code}"),
    };
    name.into()
}
