//! Tensor files, feed files and plain folders: named arrays that may each hold many samples.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use accelrig_core::inputs::tensor_files;
use accelrig_core::paths::has_extension;
use accelrig_core::sdk_feeds;
use accelrig_feeds::popef::Popef;
use accelrig_feeds::{DType, Error, FeedFile, Result, StoredTensor};
use accelrig_graph::is_graph_def;

use super::value::Rows;
use super::{Item, Kind, Sample, Stored, StoredData, Value};

/// With more arrays than this, none stays open between samples.
const MOST_OPEN: usize = 128;

pub struct Columns(pub Vec<Column>);

pub struct Column {
    pub name: String,
    /// The file's name less its extension, which stands in for a name that matches nothing.
    pub stem: String,
    pub is_input: bool,
    /// Each is one sample, until [`Columns::split`] makes each row one.
    parts: Vec<Value>,
    /// The format says that the first axis counts samples.
    is_counted: bool,
    /// Each split array, and the number of samples up to its end.
    rows: Vec<(Arc<Rows>, usize)>,
}

impl Column {
    fn arrays(&self) -> impl Iterator<Item = &StoredTensor> {
        self.parts.iter().filter_map(|part| if let Value::Stored(array) = part { Some(array) } else { None })
    }

    /// The one array that holds everything, if there is just one.
    pub fn only_array(&self) -> Option<&StoredTensor> {
        self.arrays().next().filter(|_| self.parts.len() == 1)
    }

    /// The rank of one sample, where the format settles it.
    pub fn settled_rank(&self) -> Option<usize> {
        let rank = self.arrays().next()?.shape().len();
        if self.is_counted { rank.checked_sub(1) } else { (self.parts.len() > 1).then_some(rank) }
    }

    /// How many samples it has if it is a stack of them.
    fn stack_length(&self) -> Option<usize> {
        match self.only_array().map(StoredTensor::shape) {
            _ if self.is_counted => self.arrays().map(|array| array.shape().first()).sum(),
            Some([length, ..]) => Some(*length),
            _ => self.settled_rank().map(|_| self.parts.len()),
        }
    }

    pub fn is_raw(&self) -> bool {
        self.parts.iter().any(Value::is_raw)
    }

    pub fn is_split(&self) -> bool {
        !self.rows.is_empty()
    }

    fn len(&self) -> usize {
        self.rows.last().map_or(self.parts.len(), |(_, end)| *end)
    }

    fn value(&self, index: usize) -> Option<Value> {
        if !self.is_split() {
            return self.parts.get(index).cloned();
        }
        let (rows, end) = self.rows.get(self.rows.partition_point(|(_, end)| *end <= index))?;
        Some(Value::Row(rows.clone(), index + rows.array.shape()[0] - end))
    }
}

impl Columns {
    pub fn sample_count(&self) -> usize {
        self.0.iter().map(Column::len).max().unwrap_or(0)
    }

    pub fn sample(&self, index: usize) -> Sample {
        let item = |column: &Column| {
            Some(Item { is_input: column.is_input, ..Item::new(&column.name, column.value(index)?) })
        };
        Sample { items: self.0.iter().filter_map(item).collect(), ..Sample::default() }
    }

    /// Of several that share a name, the first.
    pub fn by_name(&self) -> HashMap<&str, &Column> {
        self.0.iter().rev().map(|column| (column.name.as_str(), column)).collect()
    }

    /// Whether the arrays look like requests stacked on a first axis: all equally long, and not just vectors.
    pub fn look_stacked(&self) -> bool {
        let first = self.0.first().and_then(Column::stack_length);
        let has_data = self.0.iter().flat_map(Column::arrays).any(|array| !array.is_empty());
        let is_vector = |column: &Column| {
            column.settled_rank().is_none() && column.arrays().all(|array| array.shape().len() == 1)
        };
        has_data
            && !self.0.iter().all(is_vector)
            && first.is_some()
            && self.0.iter().all(|column| column.stack_length() == first)
    }

    /// Makes each row a sample, in the columns that their format or `wanted` says are stacked.
    pub fn split(&mut self, wanted: &[bool]) {
        let stays_open = self.0.len() <= MOST_OPEN;
        for (column, _) in
            self.0.iter_mut().zip(wanted).filter(|(column, wanted)| column.is_counted || **wanted)
        {
            let mut end = 0;
            let rows = column.arrays().filter_map(|array| {
                end += *array.shape().first()?;
                Some((Rows::new(array.clone(), stays_open), end))
            });
            column.rows = rows.collect();
        }
    }
}

fn columns_of(path: &Path, raw_dtype: Option<DType>) -> Result<(Kind, Vec<Column>)> {
    let (stem, is_counted) =
        (path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), Popef::is_popef(path));
    let column = |name: String, parts| {
        let name = if name.is_empty() { stem.clone() } else { name };
        Column { name, stem: stem.clone(), is_input: false, parts, is_counted, rows: Vec::new() }
    };
    let values = |parts: Vec<StoredTensor>| parts.into_iter().map(Value::Stored).collect();
    Ok(match sdk_feeds::open(path)? {
        FeedFile::Named(entries) => {
            (Kind::FeedFile, entries.into_iter().map(|it| column(it.name, values(it.parts))).collect())
        }
        FeedFile::Single(entry) => (Kind::TensorFile, vec![column(entry.name, values(entry.parts))]),
        FeedFile::Raw { .. } => {
            (Kind::TensorFile, vec![column(String::new(), vec![Value::Raw(path.into(), raw_dtype)])])
        }
    })
}

pub fn open_file(path: &Path, raw_dtype: Option<DType>) -> Result<Stored> {
    let (kind, columns) = columns_of(path, raw_dtype)?;
    Ok(Stored::new(path, kind, StoredData::Columns(Columns(columns))))
}

pub fn open_folder(path: &Path, raw_dtype: Option<DType>) -> Result<Stored> {
    let mut columns: Vec<Column> = Vec::new();
    for (stem, file) in tensor_files(path)?.into_iter().filter(|(_, file)| !is_graph_def(file)) {
        // A .bin beside a file with a header is a copy of it.
        let is_raw = has_extension(&file, &["bin"]);
        if !is_raw || !["npy", "pb"].iter().any(|other| path.join(format!("{stem}.{other}")).exists()) {
            columns.extend(columns_of(&file, raw_dtype)?.1);
        }
    }
    let mut names = HashSet::new();
    if let Some(repeat) = columns.iter().find(|column| !names.insert(&column.name)) {
        return Err(Error::in_file(path, format!("several files hold a tensor '{}'; keep one", repeat.name)));
    } else if columns.is_empty() {
        return Err(Error::in_file(path, "holds no dump, and no .npy, .pb or .bin file"));
    }
    Ok(Stored::new(path, Kind::Folder, StoredData::Columns(Columns(columns))))
}
