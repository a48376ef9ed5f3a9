//! Samples in memory, and the request that some arrivals make of them.

use accelrig_core::inputs::Requests;
use accelrig_feeds::{Error, Result, Tensor};
use accelrig_ffi::Slot;

/// The arrivals that one request serves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket {
    /// That of the load.
    pub round: u64,
    pub request: u64,
    pub first: u64,
    pub count: usize,
}

impl Ticket {
    /// Where every request before it had `count` arrivals too.
    #[inline]
    pub fn in_turn(request: u64, count: usize) -> Self {
        Self { round: 0, request, first: request * count as u64, count }
    }
}

/// What a request's service time depends on, padding included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Size {
    pub rows: usize,
    /// The elements of a row, over all inputs.
    pub length: usize,
}

pub struct Workload {
    samples: Vec<Sample>,
    anchor: usize,
    /// Each arrival is a sample drawn at random. Otherwise they take turns.
    pub is_shuffled: bool,
    pub batches: Option<Batches>,
}

struct Sample {
    inputs: Vec<Tensor>,
    items: u64,
    /// Of the anchor input.
    padding: u64,
    /// As in [`Size`].
    length: usize,
    /// In a batch, at the least.
    shapes: Vec<Vec<usize>>,
}

/// How single items are put together.
pub struct Batches {
    pub size: usize,
    /// Whether a batch always has `size` rows.
    pub is_full: bool,
    /// `None` for an input that the items of a batch share.
    pub axes: Vec<Option<usize>>,
    /// For `--verify`: request `n` holds whole batch `n % pooled`, whatever arrived.
    pub pooled: Option<u64>,
}

/// The elements of a request's anchor input that fill up the last batch of a feed.
pub fn padding_of(requests: &Requests, anchor: usize, inputs: &[Tensor], items: u64) -> u64 {
    let padding = |input: &Tensor| {
        let rows = *input.shape().get(requests.batch_axes()[anchor])? as u64;
        Some((input.len() as u64).checked_div(rows)? * rows.saturating_sub(items))
    };
    inputs.get(anchor).and_then(padding).unwrap_or(0)
}

/// SplitMix64's output function, so that a simulation can tell any arrival's sample without the ones before it.
pub fn scrambled(key: u64) -> u64 {
    let mixed = (key ^ (key >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

impl Workload {
    /// Holds the `drawn` requests, in that order.
    pub fn read(requests: &mut Requests, anchor: usize, drawn: impl Iterator<Item = u64>) -> Result<Self> {
        // Read in the feed's order, since going back in a compressed feed decompresses it again.
        let mut places = Vec::from_iter(drawn.zip(0_usize..));
        places.sort_unstable();
        let mut samples = Vec::new();
        for (request, place) in places {
            let (inputs, items) = (requests.sample(request)?, requests.items(request, anchor)?);
            let length = inputs.iter().map(Tensor::len).sum();
            let padding = padding_of(requests, anchor, &inputs, items);
            samples.push((place, Sample { inputs, items, padding, length, shapes: Vec::new() }));
        }
        samples.sort_unstable_by_key(|it| it.0);
        Ok(Self {
            samples: samples.into_iter().map(|it| it.1).collect(),
            anchor,
            is_shuffled: false,
            batches: None,
        })
    }

    /// For samples of one row each. On each axis where they differ, a sample grows to the next of `buckets`, which
    /// are sorted, or with `to_longest` to the largest that any needs.
    pub fn in_batches(mut self, batches: Batches, buckets: &[usize], to_longest: bool) -> Result<Self> {
        self.samples
            .iter_mut()
            .for_each(|it| it.shapes = it.inputs.iter().map(|input| input.shape().to_vec()).collect());
        for input in (0..batches.axes.len()).filter(|&input| batches.axes[input].is_some()) {
            let rank = self.samples[0].shapes[input].len();
            if self.samples.iter().any(|it| it.shapes[input].len() != rank) {
                return Err(Error::input(
                    "the samples differ in their number of axes, so they cannot share a batch",
                ));
            }
            for axis in 0..rank {
                let sizes = self.samples.iter().map(|it| it.shapes[input][axis]);
                let (least, most) = (sizes.clone().min().unwrap_or(0), sizes.max().unwrap_or(0));
                if let Some(last) = buckets.last().filter(|&&last| least < most && last < most) {
                    return Err(Error::input(format!(
                        "--buckets ends at {last}, but a sample's length is {most}; add a bucket for it"
                    )));
                }
                for size in
                    self.samples.iter_mut().map(|it| &mut it.shapes[input][axis]).filter(|_| least < most)
                {
                    let needed = if to_longest { most } else { *size };
                    *size = buckets.iter().copied().find(|&bucket| bucket >= needed).unwrap_or(needed);
                }
            }
        }
        self.samples
            .iter_mut()
            .for_each(|it| it.length = it.shapes.iter().map(|shape| shape.iter().product::<usize>()).sum());
        Ok(Self { batches: Some(batches), ..self })
    }

    /// In a batch, each size of `input` that is the same whichever samples it holds. That of the rows is 1.
    pub fn common_sizes(&self, input: usize) -> Vec<Option<usize>> {
        let is_common = |axis: usize, size: &usize| {
            self.samples.iter().all(|it| it.shapes[input].get(axis) == Some(size))
        };
        self.samples[0].shapes[input]
            .iter()
            .enumerate()
            .map(|(axis, size)| is_common(axis, size).then_some(*size))
            .collect()
    }

    pub fn has_padding(&self) -> bool {
        self.batches.is_some() || self.samples.iter().any(|it| it.padding > 0)
    }

    pub fn has_lengths(&self) -> bool {
        self.samples
            .iter()
            .any(|it| it.inputs.iter().zip(&self.samples[0].inputs).any(|(a, b)| a.shape() != b.shape()))
    }

    pub fn mean_items(&self) -> f64 {
        self.samples.iter().map(|it| it.items as f64).sum::<f64>() / self.samples.len() as f64
    }

    #[inline]
    fn sample(&self, round: u64, arrival: u64) -> &Sample {
        let key = || scrambled(scrambled(round).wrapping_add(arrival.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        &self.samples[((if self.is_shuffled { key() } else { arrival }) % self.samples.len() as u64) as usize]
    }

    fn members(&self, ticket: Ticket) -> impl Iterator<Item = &Sample> + Clone {
        let Ticket { round, first, count, .. } = match &self.batches {
            Some(Batches { size, pooled: Some(pooled), .. }) => {
                Ticket::in_turn(ticket.request % pooled, *size)
            }
            _ => ticket,
        };
        (first..first + count as u64).map(move |arrival| self.sample(round, arrival))
    }

    fn rows(&self, ticket: Ticket) -> usize {
        self.batches.as_ref().filter(|it| it.is_full).map_or(ticket.count, |it| it.size)
    }

    pub fn size(&self, ticket: Ticket) -> Size {
        Size { rows: self.rows(ticket), length: self.members(ticket).map(|it| it.length).max().unwrap_or(0) }
    }

    #[inline]
    pub fn fill(&self, slot: &mut Slot, ticket: Ticket) -> Result<()> {
        let Some(batches) = &self.batches else {
            let sample = self.sample(ticket.round, ticket.first);
            (slot.items, slot.padding) = (sample.items, sample.padding);
            return slot.inputs.iter_mut().zip(&sample.inputs).try_for_each(|(to, from)| to.copy_from(from));
        };
        let (members, rows) = (self.members(ticket), self.rows(ticket));
        for (index, (whole, axis)) in slot.inputs.iter_mut().zip(&batches.axes).enumerate() {
            let Some(first) = members.clone().next() else { break };
            let Some(axis) = *axis else {
                whole.copy_from(&first.inputs[index])?;
                continue;
            };
            let longest = |at: usize| members.clone().map(|it| it.shapes[index][at]).max().unwrap_or(0);
            let shape = Vec::from_iter(
                (0..first.shapes[index].len()).map(|at| if at == axis { rows } else { longest(at) }),
            );
            whole.reset(first.inputs[index].dtype(), &shape)?;
            if members.clone().map(|it| it.inputs[index].len()).min().unwrap_or(0) * rows < whole.len() {
                whole.bytes_mut().fill(0);
            }
            // Spare rows repeat real ones, which are valid input, as zeros may not be.
            members
                .clone()
                .cycle()
                .zip(0..rows)
                .try_for_each(|(it, row)| whole.paste(&it.inputs[index], axis, row))?;
        }
        let real: usize = members.take(ticket.count).map(|it| it.inputs[self.anchor].len()).sum();
        (slot.items, slot.padding) =
            (ticket.count as u64, slot.inputs[self.anchor].len().saturating_sub(real) as u64);
        Ok(())
    }

    /// The inputs of the whole batch that is `number`th in turn.
    pub fn batch(&self, number: u64) -> Result<Box<Slot>> {
        let count = self.batches.as_ref().map_or(1, |it| it.size);
        let mut slot = Slot::new(0, self.samples[0].inputs.clone());
        self.fill(&mut slot, Ticket::in_turn(number, count))?;
        Ok(slot)
    }
}
