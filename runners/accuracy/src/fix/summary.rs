//! What is reported of a search that has ended.

use std::collections::{BTreeSet, HashMap};

use super::mender::Mender;
use super::result::{FrontierPoint, Kept};
use super::search::{predicted, ranked};

const MOST_PREDICTED_POINTS: usize = 24;

impl Mender<'_> {
    /// The regions that hold a node that overflows.
    pub fn overflowing(&self) -> Vec<usize> {
        let overflows = |&region: &usize| {
            self.plan.regions()[region].nodes.iter().any(|&it| self.plan.required(it).is_some())
        };
        (0..self.plan.regions().len()).filter(overflows).collect()
    }

    /// `unchecked` has the effects of the regions that overflow, where those were measured.
    pub fn kept(&self, unchecked: &HashMap<usize, f64>) -> Vec<Kept> {
        let (plan, mut listed, mut kept) = (&self.plan, BTreeSet::new(), Vec::new());
        let effect = |region: usize| {
            let ranked = self.prospects.get(region).filter(|_| self.best.0.contains(&region));
            unchecked.get(&region).copied().or(ranked.map(|it| it.squares[0].sqrt()).filter(|&it| it > 0.0))
        };
        let mut regions =
            Vec::from_iter(BTreeSet::from_iter([self.best.0.clone(), self.overflowing()].concat()));
        regions.sort_by(|&a, &b| effect(b).unwrap_or(0.0).total_cmp(&effect(a).unwrap_or(0.0)));
        let nodes = plan.kept_nodes(&self.best.0);
        for (number, region) in regions.into_iter().enumerate() {
            for &node in
                plan.regions()[region].nodes.iter().filter(|&it| nodes.contains(it) && listed.insert(*it))
            {
                let (proto, reason) = (&plan.model.nodes()[node], plan.required(node).cloned());
                let (node, op, remedy) = (proto.name().into(), proto.op().into(), plan.remedy(region));
                kept.push(Kept { node, op, effect: effect(region), remedy, region: number, reason });
            }
        }
        kept
    }

    fn point(&self, kept: &[usize], rel_l2: f64, measured: bool) -> FrontierPoint {
        let nodes = self.plan.kept_nodes(kept);
        let kept_work = self.plan.work(nodes.iter().copied().chain(self.plan.unconverted()));
        FrontierPoint { kept: nodes.len(), kept_work, rel_l2, measured }
    }

    /// The models that were tried and that no other beats, and the errors predicted for keeping ever more.
    pub fn frontier(&self) -> Vec<FrontierPoint> {
        let mut tried =
            Vec::from_iter(self.history.iter().map(|(kept, score)| self.point(kept, score.rel_l2, true)));
        tried.sort_by(|a, b| a.kept.cmp(&b.kept).then(a.rel_l2.total_cmp(&b.rel_l2)));
        let mut points = Vec::<FrontierPoint>::new();
        for point in tried {
            if points.iter().all(|it| point.rel_l2 < it.rel_l2) {
                points.push(point);
            }
        }
        let order =
            ranked(&self.prospects, (0..self.prospects.len()).filter(|&it| self.prospects[it].gain() > 0.0));
        let length =
            |point: usize| (order.len() as f64).powf(point as f64 / MOST_PREDICTED_POINTS as f64) as usize;
        let lengths =
            BTreeSet::from_iter((0..MOST_PREDICTED_POINTS).map(length).filter(|&it| it < order.len()));
        for kept in lengths.into_iter().map(|length| &order[..length]) {
            let error = predicted(&self.prospects, kept).sqrt();
            points.extend((error < 1.0).then(|| self.point(kept, error, false)));
        }
        points.sort_by_key(|it| it.kept);
        points
    }
}
