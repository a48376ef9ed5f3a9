//! The compiled graph, as far as it is used. An .om holds it as protobuf, and `atc --mode=1` mirrors it as JSON.

use prost::Message;
use serde::{Deserialize, Deserializer};

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct ModelDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "7")]
    pub graph: Vec<GraphDef>,
    #[prost(message, repeated, tag = "11")]
    pub attr: Vec<Attribute>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct GraphDef {
    #[prost(message, repeated, tag = "6")]
    pub op: Vec<OpDef>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct OpDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    #[serde(rename = "type")]
    pub op_type: String,
    #[prost(string, repeated, tag = "5")]
    pub input: Vec<String>,
    #[prost(message, repeated, tag = "10")]
    pub attr: Vec<Attribute>,
    #[prost(message, repeated, tag = "33")]
    pub input_desc: Vec<TensorDef>,
    #[prost(message, repeated, tag = "34")]
    pub output_desc: Vec<TensorDef>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct TensorDef {
    #[prost(int32, tag = "2")]
    #[serde(deserialize_with = "type_code")]
    pub dtype: i32,
    #[prost(message, optional, tag = "3")]
    pub shape: Option<ShapeDef>,
    #[prost(string, tag = "4")]
    pub layout: String,
    #[prost(message, repeated, tag = "5")]
    pub attr: Vec<Attribute>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct ShapeDef {
    #[prost(int64, repeated, tag = "1")]
    pub dim: Vec<i64>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, optional, tag = "2")]
    pub value: Option<Value>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct Value {
    #[prost(message, optional, boxed, tag = "1")]
    pub list: Option<Box<List>>,
    /// Bytes, because some attributes hold binary data.
    #[prost(bytes = "vec", optional, tag = "2")]
    #[serde(deserialize_with = "text")]
    pub s: Option<Vec<u8>>,
    #[prost(int64, optional, tag = "3")]
    pub i: Option<i64>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub struct List {
    #[prost(bytes = "vec", repeated, tag = "2")]
    #[serde(deserialize_with = "texts")]
    pub s: Vec<Vec<u8>>,
    #[prost(int64, repeated, tag = "3")]
    pub i: Vec<i64>,
}

fn text<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Vec<u8>>, D::Error> {
    Ok(Option::<String>::deserialize(json)?.map(String::into_bytes))
}

fn texts<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<Vec<u8>>, D::Error> {
    Ok(Vec::<String>::deserialize(json)?.into_iter().map(String::into_bytes).collect())
}

/// The number of a type that JSON gives by name or number; 0, undefined, for one that tensors cannot hold.
fn type_code<'de, D: Deserializer<'de>>(json: D) -> Result<i32, D::Error> {
    const FROM_ONE: [&str; 12] = [
        "FLOAT", "FLOAT16", "INT8", "UINT8", "INT16", "UINT16", "INT32", "INT64", "UINT32", "UINT64", "BOOL",
        "DOUBLE",
    ];
    let value = serde_json::Value::deserialize(json)?;
    Ok(match value.as_str().and_then(|name| name.strip_prefix("DT_")) {
        Some("BF16") => 27,
        Some(name) => FROM_ONE.iter().position(|known| *known == name).map_or(0, |at| at as i32 + 1),
        None => value.as_i64().and_then(|code| code.try_into().ok()).unwrap_or(0),
    })
}
