//! The true class of each item of a feed.

mod classes;
mod names;

use std::path::{Path, PathBuf};

use accelrig_feeds::table::{self, Row};
use accelrig_feeds::{DType, Error, Result, StoredTensor};

use super::SampleMap;
use super::files::entry_in;
use crate::Context;
use crate::paths::has_extension;

const HEADINGS: &[&str] = &["label", "labels", "class", "target", "y", "class_id", "class_index", "label_id"];
/// These count rows. Taken for classes, they would give a plausible and wrong accuracy.
const ROW_HEADINGS: &[&str] =
    &["", "unnamed:_0", "id", "index", "idx", "no", "no.", "row", "sample", "sample_id", "image_id"];
/// PyTorch's are among them so that they are refused as what they are.
const TENSOR_EXTENSIONS: &[&str] = &["npy", "npz", "pb", "popef", "pt", "pth", "safetensors"];
/// A label takes eight bytes in memory, and next to none in a compressed file.
const MOST_LABELS: usize = 100_000_000;

/// Which of a table's two orders the feed has.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum LabelOrder {
    /// That of the file's rows.
    Rows,
    /// That of their ids, sorted.
    Ids,
}

pub struct Labels {
    pub path: PathBuf,
    pub classes: Vec<u64>,
    /// How many classes there are, if their numbers come from sorting the names of folders.
    sorted_folders: Option<usize>,
}

impl Labels {
    /// `path` is a file, or the folder whose subfolders are the classes of `samples`.
    pub fn read(
        path: &Path,
        order: Option<LabelOrder>,
        samples: Option<&SampleMap>,
        context: &Context,
    ) -> Result<Self> {
        let in_file = |cause| Error::in_file(path, cause);
        let (classes, sorted_folders) = if path.is_dir() {
            classes::of_folders(path, samples)?
        } else if has_extension(path, TENSOR_EXTENSIONS) {
            (from_tensor(path)?, None)
        } else {
            let rows = table::read(path)?;
            let listed = samples.and_then(|it| classes::from_list(&rows, it));
            (listed.unwrap_or_else(|| from_rows(&rows, order, samples, context)).map_err(in_file)?, None)
        };
        Ok(Self { path: path.to_owned(), classes, sorted_folders })
    }

    /// Fails unless each of `own`, which are some of these labels, has a place among the `width` scores of `output`.
    pub fn check_scores(&self, own: &[u64], output: &str, width: usize) -> Result<()> {
        self.check_width(width)?;
        own.iter().find(|&&label| label >= width as u64).map_or(Ok(()), |label| {
            let cause =
                format!("holds the label {label}, but output '{output}' has {width} scores for an item");
            Err(Error::in_file(&self.path, cause))
        })
    }

    /// Sorted folders have the model's numbers only if every class has one.
    pub fn check_width(&self, scores: usize) -> Result<()> {
        match self.sorted_folders {
            Some(count) if count != scores => Err(Error::in_file(
                &self.path,
                format!(
                    "has {count} class folders, but the model has {scores} classes; pass --labels a file that names the model's classes, one a line"
                ),
            )),
            _ => Ok(()),
        }
    }
}

fn from_tensor(path: &Path) -> Result<Vec<u64>> {
    let mut classes = Vec::new();
    let parts = entry_in(path, "labels", None)?.map(|entry| entry.parts).unwrap_or_default();
    let count = parts.iter().map(StoredTensor::len).fold(0, usize::saturating_add);
    if count > MOST_LABELS {
        return Err(Error::in_file(path, format!("holds {count} labels, and the limit is {MOST_LABELS}")));
    }
    for part in parts {
        let whole = part.read()?.cast(DType::U64).map_err(|error| error.context(path.display()))?;
        classes.extend(whole.as_slice::<u64>().unwrap_or_default());
    }
    Ok(classes)
}

/// Also `7.0` and `7.000e+00`, as pandas and numpy.savetxt write whole numbers.
fn class_number(cell: &str) -> Option<u64> {
    let whole = |value: &f64| *value >= 0.0 && value.fract() == 0.0;
    let cell = table::narrow_digits(cell);
    let decimal = cell.strip_suffix(",0").or(cell.strip_suffix(",00")).unwrap_or(&cell);
    decimal.parse().ok().filter(whole).map(|value: f64| value as u64)
}

fn is_among(headings: &[&str], cell: &str) -> bool {
    let bare = |text: &str| text.to_lowercase().replace([' ', '-', '_'], "");
    headings.iter().any(|heading| bare(heading) == bare(cell))
}

fn from_rows(
    rows: &[Row],
    order: Option<LabelOrder>,
    samples: Option<&SampleMap>,
    context: &Context,
) -> std::result::Result<Vec<u64>, String> {
    let is_heading = |cell: &String| is_among(HEADINGS, cell);
    let has_number = |row: &Row| row.cells.iter().any(|cell| class_number(cell).is_some());
    // A title may hold a number too, so a row with a known heading ends the preamble wherever it is.
    let headed = rows.iter().take(10).enumerate().rev().find_map(|(position, row)| {
        Some((position + 1, Some(row.cells.iter().position(is_heading).filter(|_| !has_number(row))?)))
    });
    let numbered = rows.first().filter(|row| row.is_numbered_heading() && row.cells.len() == 2);
    let (start, column) = headed
        .or(numbered.map(|_| (1, Some(1))))
        .or_else(|| Some((rows.iter().position(has_number)?, None)))
        .ok_or("holds no class numbers; expected one whole number a line")?;
    let (heading, data) = (rows[..start].last(), &rows[start..]);
    let by_name = samples.filter(|_| order.is_none()).and_then(|it| names::rows_of(it, heading, data));
    let data = &by_name.unwrap_or_else(|| in_feed_order(heading, data, order, context))?[..];
    let cells: Vec<(usize, &str)> = match (data, column) {
        ([only], None) if only.cells.iter().all(|cell| class_number(cell).is_some()) => {
            only.cells.iter().map(|cell| (only.line, cell.as_str())).collect()
        }
        _ => {
            let column = column.map_or_else(|| only_number_column(data[0]), Ok)?;
            if let Some(above) = rows[..start].last()
                && let Some(heading) = above.cells.get(column).filter(|it| is_among(ROW_HEADINGS, it))
            {
                return Err(format!(
                    "line {}: column '{heading}' numbers the rows; put the heading 'label' above the classes",
                    above.line
                ));
            }
            let width = data.first().map_or(0, |row| row.cells.len());
            if let (Some(above), [first, ..]) = (rows[..start].last(), data)
                && width == above.cells.len() + 1
                && [0, column + 1]
                    .iter()
                    .all(|&at| first.cells.get(at).is_some_and(|it| class_number(it).is_some()))
            {
                return Err(format!(
                    "line {}: more cells than headings; give the index a heading too",
                    first.line
                ));
            }
            if let Some(odd) = data.iter().find(|row| width == 1 && row.cells.len() > 1) {
                return Err(format!("line {}: expected one class number, found several values", odd.line));
            }
            data.iter().map(|row| (row.line, row.cells.get(column).map_or("", String::as_str))).collect()
        }
    };
    if start > 0 && column.is_none() {
        context.note(format!(
            "the labels start on line {}; what is above is taken as a heading",
            rows[start].line
        ));
    }
    let class = |(line, cell)| {
        class_number(cell).ok_or_else(|| match cell {
            "" => format!("line {line}: the label is missing"),
            _ => format!("line {line}: '{}' is not a class number", table::shown(cell)),
        })
    };
    cells.into_iter().map(class).collect()
}

/// Shuffled ids are no proof of either order: pandas keeps them when it shuffles the samples too.
fn in_feed_order<'a>(
    heading: Option<&Row>,
    rows: &'a [Row],
    order: Option<LabelOrder>,
    context: &Context,
) -> std::result::Result<Vec<&'a Row>, String> {
    let mut rows = Vec::from_iter(rows);
    let headings = heading.map_or(&[][..], |row| &row.cells);
    let mut columns = (0..headings.len()).filter(|&at| is_among(ROW_HEADINGS, &headings[at]));
    // A named id says more than pandas' index before it.
    let column = columns.clone().find(|&at| !headings[at].is_empty()).or(columns.next());
    let has_ids = column.is_some();
    // File names are seldom meant as an order, so theirs is only remarked on.
    let names = || {
        rows.first()?.cells.iter().position(|cell| {
            cell.contains('.') && class_number(cell).is_none() && cell.contains(char::is_alphabetic)
        })
    };
    let Some(column) = column.or_else(names) else {
        return match order {
            Some(LabelOrder::Ids) => {
                Err("--feed-order ids needs a column headed 'id', or of file names".into())
            }
            _ => Ok(rows),
        };
    };
    let id = |row: &'a Row| row.cells.get(column).map_or("", String::as_str);
    // By length before text, so that img9 comes before img10.
    let key = |row: &&'a Row| (class_number(id(row)), id(row).len(), id(row));
    let is_sorted_text =
        || rows.iter().all(|row| key(row).0.is_none()) && rows.is_sorted_by_key(|row| id(row));
    match (order, rows.windows(2).find(|pair| key(&pair[1]) < key(&pair[0]))) {
        (Some(LabelOrder::Ids), _) => {
            rows.sort_by_cached_key(key);
            if let Some(pair) = rows.windows(2).find(|pair| id(pair[0]) == id(pair[1])) {
                return Err(format!(
                    "line {}: id '{}' is given twice",
                    pair[1].line,
                    table::shown(id(pair[1]))
                ));
            }
        }
        (None, Some(pair)) if !is_sorted_text() => {
            let doubt = format!(
                "line {}: id '{}' is out of order; pass --feed-order ids if the feed is sorted by id, \
                 or --feed-order rows if it has this file's order",
                pair[1].line,
                table::shown(id(pair[1]))
            );
            if has_ids {
                return Err(doubt);
            }
            context.warn(format!("--labels: {doubt}"));
        }
        _ => {}
    }
    Ok(rows)
}

fn only_number_column(row: &Row) -> std::result::Result<usize, String> {
    let mut numbers = (0..row.cells.len()).filter(|&column| class_number(&row.cells[column]).is_some());
    match (numbers.next(), numbers.next()) {
        (Some(column), None) => Ok(column),
        _ => Err(format!(
            "line {} has several numbers; put the heading 'label' above the right column",
            row.line
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &[u8]) -> Result<Vec<u64>> {
        read_in(None, content)
    }

    fn read_in(order: Option<LabelOrder>, content: &[u8]) -> Result<Vec<u64>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        Labels::read(file.path(), order, None, &Context::default()).map(|labels| labels.classes)
    }

    #[test]
    fn labels_read_the_same_however_they_were_saved() {
        let utf16: Vec<u8> = "\u{feff}7\r\n2\r\n10\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for content in [
            &b"7\n2\n10\n"[..],
            b"7\r2\r10",
            b"\xef\xbb\xbf7 \r\n\r\n 2\r\n10\r\n\r\n",
            &utf16,
            b"# made by hand\n7.000000e+00\n2.0\n\"10\"\n",
            b"7, 2, 10\n",
            "７\n２\n１０\n".as_bytes(),
            b"```csv\nid,label\n1,7\n2,2\n3,10\n```\n",
            b"# id,label\n0,7\n1,2\n2,10\n",
            b"digit\n7\n2\n10\n",
            b"a.jpg 7\nb.jpg 2\nc.jpg 10\n",
            b",0\n0,7\n1,2\n2,10\n",
            b"id,label\nimg8,7\nimg9,2\nimg10,10\n",
            b",Label\n0,7\n1,2\n2,10\n",
            b"sep=;\nExport 2024;;\n;;\nid;label;file\n1;7,0;\"a;b\"\n2;2,0;caf\xe9\n3;10,0;c\n;;\n",
        ] {
            assert_eq!(read(content).unwrap(), [7, 2, 10], "{}", String::from_utf8_lossy(content));
        }
    }

    #[test]
    fn shuffled_ids_need_their_order_stated() {
        for content in [
            "ImageId,Label\n3,3\n1,1\n2,2",
            "id,label\n10,3\n8,1\n9,2",
            ",0\n2,3\n0,1\n1,2",
            ",id,y\n0,a10,3\n1,a08,1\n2,a09,2",
        ] {
            assert!(read(content.as_bytes()).unwrap_err().to_string().contains("line 3: id '"), "{content}");
            assert_eq!(read_in(Some(LabelOrder::Ids), content.as_bytes()).unwrap(), [1, 2, 3]);
            assert_eq!(read_in(Some(LabelOrder::Rows), content.as_bytes()).unwrap(), [3, 1, 2]);
        }
        assert_eq!(read_in(Some(LabelOrder::Ids), b"c.jpg 3\na.jpg 1\nb.jpg 2").unwrap(), [1, 2, 3]);
        for (content, cause) in [("id,label\n1,3\n1,2", "given twice"), ("3\n2", "needs a column")] {
            let message = read_in(Some(LabelOrder::Ids), content.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn doubtful_labels_are_refused_with_their_line() {
        for (content, cause) in [
            ("7\n\ncat\n", "line 3: 'cat'"),
            ("7\n#N/A\n2\n", "line 2: '#N/A'"),
            ("label,file\n7,a\n2,\"b\n10,c\n", "line 3: a quote is not closed"),
            ("file,label\na,\"1\n2\"", "line 2: '1\\n2'"),
            ("7\n2.5\n", "line 2: '2.5'"),
            ("7\n-1\n", "line 2: '-1'"),
            ("7\n2 3\n4\n", "line 2: expected one"),
            ("0,7\n1,2\n", "heading 'label'"),
            ("id,file\n1,a.png\n2,b.png\n", "column 'id' numbers the rows"),
            (",label\n0,7\n1,\n", "line 3: the label is missing"),
            ("   label\n0  2\n1  0\n", "line 2: more cells than headings"),
            ("cat\ndog\n", "no class numbers"),
        ] {
            let message = read(content.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
