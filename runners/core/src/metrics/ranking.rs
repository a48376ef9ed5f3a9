//! Whether the target picks the class that the reference picks, row by row.

#[derive(Clone)]
pub struct Ranking {
    classes: usize,
    rows: u64,
    top1_rows: u64,
    top5_rows: u64,
    /// The rest describes the row being read.
    column: usize,
    /// In falling order.
    reference_best: [f64; 5],
    target_best: f64,
    reference_at_target_best: f64,
}

impl Ranking {
    pub fn new(classes: usize) -> Self {
        Self {
            classes,
            rows: 0,
            top1_rows: 0,
            top5_rows: 0,
            column: 0,
            reference_best: [f64::NEG_INFINITY; 5],
            target_best: 0.0,
            reference_at_target_best: 0.0,
        }
    }

    pub fn classes(&self) -> usize {
        self.classes
    }

    #[inline]
    pub fn add(&mut self, reference: f64, target: f64) {
        // NaN wins, as in NumPy's argmax.
        let score = |value: f64| if value.is_nan() { f64::INFINITY } else { value };
        let (reference, target) = (score(reference), score(target));
        if self.column == 0 || target > self.target_best {
            (self.target_best, self.reference_at_target_best) = (target, reference);
        }
        if reference > self.reference_best[4] {
            let rank = self.reference_best.partition_point(|&best| best >= reference);
            self.reference_best.copy_within(rank..4, rank + 1);
            self.reference_best[rank] = reference;
        }
        self.column += 1;
        if self.column == self.classes {
            self.rows += 1;
            self.top1_rows += u64::from(self.reference_at_target_best >= self.reference_best[0]);
            self.top5_rows += u64::from(self.reference_at_target_best >= self.reference_best[4]);
            (self.column, self.reference_best) = (0, [f64::NEG_INFINITY; 5]);
        }
    }

    pub fn append(&mut self, later: &Self) {
        self.rows += later.rows;
        self.top1_rows += later.top1_rows;
        self.top5_rows += later.top5_rows;
    }

    pub fn top1_agreement(&self) -> f64 {
        self.top1_rows as f64 / self.rows as f64
    }

    pub fn top5_agreement(&self) -> f64 {
        self.top5_rows as f64 / self.rows as f64
    }
}
