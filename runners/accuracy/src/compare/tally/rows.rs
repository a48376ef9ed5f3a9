//! Each tensor's worst row over all samples.

use indexmap::{IndexMap, IndexSet};

use crate::compare::Row;

#[derive(Default)]
pub struct WorstRows {
    /// With whether the row covers all the tensor's samples at once.
    worst: IndexMap<String, (Row, bool)>,
    /// Every row, if that was asked for.
    pub(super) all: Option<Vec<Row>>,
    pub(super) unmatched: IndexSet<String>,
}

impl WorstRows {
    pub fn new(keep_all: bool) -> Self {
        Self { all: keep_all.then(Vec::new), ..Self::default() }
    }

    /// A row for a whole stack of samples. Its figures stand unless one sample fares worse.
    pub fn add_stack(&mut self, row: Row) {
        self.worst.insert(row.name.clone(), (row, true));
    }

    pub(super) fn add(&mut self, row: Row) {
        self.all.iter_mut().for_each(|all| all.push(row.clone()));
        let is_worse = |(kept, is_stack): &(Row, bool)| {
            row.status > kept.status
                || (row.status == kept.status && !is_stack && row.distance() > kept.distance())
        };
        if self.worst.get(&row.name).is_none_or(is_worse) {
            self.worst.insert(row.name.clone(), (row, false));
        }
    }

    pub fn add_unmatched(&mut self, name: &str) {
        self.unmatched.insert(name.into());
    }

    /// In the order in which the tensors first came.
    pub(super) fn take(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.worst).into_values().map(|(row, _)| row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::Status;

    #[test]
    fn a_tensor_keeps_its_place_and_its_worst_sample() {
        let mut rows = WorstRows::new(true);
        for (name, sample, status) in [
            ("b", "0", Status::Pass),
            ("a", "0", Status::Pass),
            ("b", "1", Status::Fail),
            ("b", "2", Status::Inherited),
        ] {
            rows.add(Row { name: name.into(), sample: Some(sample.into()), status, ..Row::default() });
        }
        let kept = Vec::from_iter(rows.take().into_iter().map(|row| row.name + &row.sample.unwrap()));
        assert_eq!((kept, rows.all.unwrap().len()), (vec!["b1".to_owned(), "a0".to_owned()], 4));
    }
}
