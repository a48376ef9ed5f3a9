//! `pt` and `cp`: the values of single tensors.

use std::path::{Path, PathBuf};

use accelrig_accuracy::compare::Value;
use accelrig_accuracy::compare::{Item, Stored, StoredOptions};
use accelrig_core::metrics::{self, Options};
use accelrig_core::paths::name_of;
use accelrig_core::units::plural;
use accelrig_feeds::npu::DumpFile;
use accelrig_feeds::text::printable;
use accelrig_feeds::{AtomicFile, Error, FileNames, Result, Tensor};

use super::convert::tensors_of;
use super::dumps::not_a_file;
use super::{Passed, Shell};
use crate::cli::PairArgs;
use crate::debugger::{Page, element_text, write_values};

impl Shell {
    /// A file is also looked for where `dc` writes, and in the two dumps.
    pub(super) fn file_named(&self, name: &str) -> Option<PathBuf> {
        let (paths, decoded) = (&self.paths, self.paths.temp.join("decode"));
        let folders = [
            Path::new(""),
            &decoded.join("dump_decode"),
            &decoded.join("dump_convert"),
            &paths.reference,
            &paths.target,
        ];
        folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
    }

    pub(super) fn print_tensors(&self, page: &mut Page, name: &str) -> Result<()> {
        let mut write = |title: String, tensor: Tensor| {
            page.line(0, format!("{title}: {} {:?}", tensor.dtype(), tensor.shape()));
            write_values(page, 1, &tensor);
        };
        match self.file_named(name) {
            Some(path) if DumpFile::is_dump(&path) => {
                for (title, stored) in tensors_of(&DumpFile::open(&path)?) {
                    // A header may lack the shape that undoing the layout needs.
                    let (_, layout) = stored.original().unwrap_or((Vec::new(), stored.layout));
                    let tensor =
                        if layout == stored.layout { stored.read_stored()? } else { stored.read()? };
                    write(format!("{title} ({layout})"), tensor);
                }
            }
            Some(path) => items_in(&path)?
                .iter()
                .try_for_each(|it| it.value.read(None).map(|tensor| write(it.name.clone(), tensor)))?,
            None => {
                for twins in self.dumps().map_err(|error| not_a_file(name, error))?.required(name)? {
                    for (item, side) in twins.items.iter().zip(["Left", "Right"]) {
                        if let Some(item) = item {
                            write(format!("{side} {}", twins.name), item.value.read(None)?);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn compare_pair(&self, page: &mut Page, args: &PairArgs) -> Result<Passed> {
        let names = if args.names.is_empty() { &args.positional } else { &args.names };
        let mut pairs = Vec::new();
        if let [left, right] = &names[..] {
            let title = format!("{} against {}", name_of(Path::new(left)), name_of(Path::new(right)));
            pairs.push((title, self.one_value(left, 0)?, self.one_value(right, 1)?));
        } else if self.file_named(&names[0]).is_some() {
            return Err(Error::input("cp: name two files, the left and then the right"));
        } else {
            for twins in self.dumps()?.required(&names[0])? {
                let [Some(left), Some(right)] = twins.items else {
                    return Err(Error::input(format!(
                        "'{}' is dumped on one side only",
                        printable(twins.name)
                    )));
                };
                pairs.push((twins.name.into(), left.value.clone(), right.value.clone()));
            }
        }
        let (mut passed, mut stems) = (true, FileNames::default());
        for (title, left, right) in pairs {
            let [left, right] = read_pair(&left, &right)?;
            passed &= write_differences(page, &title, &left, &right, args);
            if args.save && left.shape() == right.shape() {
                let path = self.paths.temp.join("compare").join(format!("{}.csv", stems.stem_for(&title)));
                save_elements(&path, &left, &right)?;
                page.line(0, format!("Wrote {}", path.display()));
            }
        }
        Ok(passed)
    }

    fn one_value(&self, name: &str, side: usize) -> Result<Value> {
        // Each operand is looked for in its own dump only, or one file could be compared with itself.
        let [own, other] =
            [side, 1 - side].map(|it| [&self.paths.target, &self.paths.reference][it].join(name));
        let is_typed_path = Path::new(name).is_file();
        let file = Some(own).filter(|it| it.is_file() && !is_typed_path).or_else(|| self.file_named(name));
        let items = match file
            .filter(|it| is_typed_path || *it != other || self.paths.target == self.paths.reference)
        {
            Some(path) => items_in(&path)?,
            None => {
                let found = self.dumps().map_err(|error| not_a_file(name, error))?.required(name)?;
                found.iter().filter_map(|twins| twins.items[side].cloned()).collect()
            }
        };
        match &items[..] {
            [only] => Ok(only.value.clone()),
            _ => Err(Error::input(format!(
                "'{}' stands for {} on its side; name one",
                printable(name),
                plural(items.len(), "tensor")
            ))),
        }
    }
}

fn items_in(file: &Path) -> Result<Vec<Item>> {
    Ok(Stored::open(file, None, StoredOptions::default())?.sample(0).into_owned().items)
}

/// Raw bytes, an NPU's tensor and a flat array take the other side's shape.
fn read_pair(left: &Value, right: &Value) -> Result<[Tensor; 2]> {
    if right.borrows_shape() && !left.borrows_shape() {
        return read_pair(right, left).map(|[right, left]| [left, right]);
    }
    let mut right = right.read(None)?;
    let mut left = left.read(Some((right.dtype(), right.shape())))?;
    if left.len() == right.len() && left.shape().len() == 1 {
        left.reset(left.dtype(), right.shape())?;
    } else if left.len() == right.len() && right.shape().len() == 1 {
        right.reset(right.dtype(), left.shape())?;
    }
    Ok([left, right])
}

fn write_differences(page: &mut Page, title: &str, left: &Tensor, right: &Tensor, args: &PairArgs) -> Passed {
    let sides =
        format!("left {} {:?}, right {} {:?}", left.dtype(), left.shape(), right.dtype(), right.shape());
    if left.shape() != right.shape() {
        page.line(0, format!("FAIL {title}: the shapes differ: {sides}"));
        return false;
    }
    let are_integers = !left.dtype().is_float() && !right.dtype().is_float();
    let differs = |&(index, (l, r)): &(usize, (f64, f64))| match (l, r) {
        // Past 2^53, unequal integers can be equal as floats.
        _ if are_integers => {
            l != r || (l.abs() > 1e15 && element_text(left, index) != element_text(right, index))
        }
        _ if l.is_finite() && r.is_finite() => (l - r).abs() > args.absolute + args.relative * r.abs(),
        _ => l != r && !(l.is_nan() && r.is_nan()),
    };
    let mut differing = left.values_f64().zip(right.values_f64()).enumerate().filter(differs);
    let shown = Vec::from_iter(differing.by_ref().take(args.limit));
    let count = shown.len() + differing.count();
    let rule = if are_integers {
        String::new()
    } else {
        format!(" by more than {} + {} * |right|", args.absolute, args.relative)
    };
    let figures = metrics::measure(right, left, &Options::default());
    page.line(0, format!("{} {title}: {sides}", if count == 0 { "PASS" } else { "FAIL" }));
    page.line(1, format!("{count} of {} differ{rule}", plural(left.len(), "element")));
    page.line(
        1,
        format!(
            "cosine {:.6}, relative L2 {:.2e}, largest error {:.2e}",
            figures.cosine, figures.rel_l2, figures.max_abs
        ),
    );
    for (index, _) in shown {
        let place = coordinates(index, left.shape());
        page.line(
            1,
            format!("{place:?}  left {}  right {}", element_text(left, index), element_text(right, index)),
        );
    }
    count == 0
}

fn coordinates(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut place = vec![0; shape.len()];
    for (coordinate, size) in place.iter_mut().zip(shape).rev() {
        (*coordinate, index) = (index % size, index / size);
    }
    place
}

fn save_elements(path: &Path, left: &Tensor, right: &Tensor) -> Result<()> {
    let mut table = csv::Writer::from_writer(AtomicFile::create(path)?);
    let rows = (0..left.len()).map(|at| [at.to_string(), element_text(left, at), element_text(right, at)]);
    let mut rows = [["Index", "Left", "Right"].map(String::from)].into_iter().chain(rows);
    rows.try_for_each(|row| table.write_record(row)).map_err(|cause| Error::writing(path, cause))?;
    table.into_inner().map_err(|cause| Error::writing(path, cause.error()))?.commit()
}
