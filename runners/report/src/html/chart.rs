//! Charts, as SVG whose places are in percent. So a chart fills any width, and its text keeps its size.

use maud::{Markup, html};

use super::axis::Axis;
use super::parts::data;

/// A variable of the style sheet, which has a light and a dark shade of each.
pub type Colour = &'static str;

pub const BLUE: Colour = "blue";
pub const AMBER: Colour = "amber";
pub const RED: Colour = "red";
pub const GREY: Colour = "grey";
pub const GREEN: Colour = "green";
/// One for each run. Red is kept for limits and failures, and grey for what has no colour of its own.
pub const PALETTE: [Colour; 7] = [BLUE, AMBER, GREEN, "purple", "pink", "cyan", "olive"];

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Wide,
    Tall,
    /// Beside others, where there is room.
    Small,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Line,
    Faint,
    Dashes,
    Dots,
    Rings,
    Crosses,
    /// Each from half its point's x to that x.
    Octaves,
    /// A level across the whole chart, at its point's y.
    Limit,
}

#[derive(Clone)]
pub struct Point {
    pub at: (f64, f64),
    /// Shown when the pointer is near, or the arrow keys reach it.
    pub tip: String,
    /// The tensor that a click looks up.
    pub tensor: Option<usize>,
}

impl Point {
    pub fn new(x: f64, y: f64, tip: String) -> Self {
        Self { at: (x, y), tip, tensor: None }
    }
}

pub struct Series {
    /// For the legend; an empty one is left out.
    name: String,
    colour: Colour,
    mark: Mark,
    points: Vec<Point>,
}

pub struct Chart {
    title: &'static str,
    size: Size,
    axes: [Axis; 2],
    series: Vec<Series>,
}

pub fn css(colour: Colour) -> String {
    format!("color:var(--{colour})")
}

impl Chart {
    pub fn new(title: &'static str, size: Size, x: Axis, y: Axis) -> Self {
        Self { title, size, axes: [x, y], series: Vec::new() }
    }

    /// Points that the axes cannot show are left out.
    pub fn add(&mut self, name: &str, colour: Colour, mark: Mark, points: impl IntoIterator<Item = Point>) {
        let [x, y] = &self.axes;
        let fits = |it: &Point| (mark == Mark::Limit || x.can_show(it.at.0)) && y.can_show(it.at.1);
        let points: Vec<_> = points.into_iter().filter(fits).collect();
        if !points.is_empty() {
            self.series.push(Series { name: name.into(), colour, mark, points });
        }
    }

    pub fn add_limit(&mut self, name: &str, colour: Colour, level: f64) {
        self.add(name, colour, Mark::Limit, [Point::new(f64::NAN, level, String::new())]);
    }

    pub fn figure(&self, note: &str) -> Markup {
        html! {
            figure.chart {
                figcaption { (self.title) }
                @if self.series.iter().all(|it| it.mark == Mark::Limit) {
                    p.empty { "The result holds no figures for this chart." }
                } @else {
                    ul.legend {
                        @for it in self.series.iter().filter(|it| !it.name.is_empty()) {
                            li { span.key style=(css(it.colour)) { (it.mark.style().1) } (it.name) }
                        }
                    }
                    (self.plot())
                    @if !note.is_empty() { p.note { (note) } }
                }
            }
        }
    }

    fn fitted_axes(&self) -> [Axis; 2] {
        let corners = self.series.iter().flat_map(|series| {
            // A bar of one element needs some height too.
            let foot = |it: &Point| (series.mark == Mark::Octaves).then_some((it.at.0 / 2.0, 0.6));
            series.points.iter().flat_map(move |it| foot(it).into_iter().chain([it.at]))
        });
        [self.axes[0].fitted(corners.clone().map(|it| it.0)), self.axes[1].fitted(corners.map(|it| it.1))]
    }

    fn plot(&self) -> Markup {
        let axes = self.fitted_axes();
        let (across, up) = (axes[0].ticks(if self.size == Size::Small { 6 } else { 12 }), axes[1].ticks(7));
        let widest = up.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
        let mut tips = Vec::new();
        for series in &self.series {
            let middle = if series.mark == Mark::Octaves { 0.5_f64.sqrt() } else { 1.0 };
            for point in series.points.iter().filter(|it| !it.tip.is_empty()) {
                let (x, y) = place(&axes, (point.at.0 * middle, point.at.1));
                tips.push((x, y, &point.tip, point.tensor));
            }
        }
        html! {
            div.plot.tall[self.size == Size::Tall] style={ "--labels:" (widest) "ch" } tabindex="0" role="application"
                aria-label={ (self.title) ". The arrow keys read its points." } {
                span.y-title { (axes[1].title) }
                span.x-title { (axes[0].title) }
                div.frame {
                    svg aria-hidden="true" {
                        g.x {
                            @for (x, label) in &across {
                                line x1={ (x) "%" } x2={ (x) "%" } y2="100%" {}
                                text x={ (x) "%" } y="100%" dy="16" { (label) }
                            }
                            line x2="100%" y1="100%" y2="100%" {}
                        }
                        g.y {
                            @for (height, label) in &up {
                                @let y = format!("{:.2}%", 100.0 - height);
                                line x2="100%" y1=(y) y2=(y) {}
                                text x="-6" y=(y) dy="4" { (label) }
                            }
                        }
                        @for series in &self.series { (series.draw(&axes)) }
                    }
                }
            }
            (data("tips", &tips))
        }
    }
}

/// In percent from the top left corner.
fn place([across, up]: &[Axis; 2], (x, y): (f64, f64)) -> (f64, f64) {
    (across.percent(x), (1e4 - 100.0 * up.percent(y)).round() / 100.0)
}

impl Series {
    fn draw(&self, axes: &[Axis; 2]) -> Markup {
        let places = Vec::from_iter(self.points.iter().map(|it| place(axes, it.at)));
        let is_line = matches!(self.mark, Mark::Line | Mark::Faint | Mark::Dashes) && places.len() > 1;
        html! {
            g class=(self.mark.style().0) style=(css(self.colour)) {
                @if is_line {
                    svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                        polyline points=(String::from_iter(places.iter().map(|(x, y)| format!("{x},{y} ")))) {}
                    }
                } @else {
                    @for (point, (x, y)) in self.points.iter().zip(&places) {
                        @let [left, top] = [x, y].map(|it| format!("{it}%"));
                        @match self.mark {
                            Mark::Limit => line x2="100%" y1=(top) y2=(top) {},
                            Mark::Crosses => svg x=(left) y=(top) { path d="M-4-4 4 4M-4 4 4-4" {} },
                            Mark::Rings => circle cx=(left) cy=(top) r="7" {},
                            Mark::Octaves => {
                                @let from = axes[0].percent(point.at.0 / 2.0);
                                @let [width, height] = [x - from, 100.0 - y].map(|it| format!("{it:.2}%"));
                                rect x={ (from) "%" } y=(top) width=(width) height=(height) {}
                            }
                            _ => circle cx=(left) cy=(top) r=(if places.len() > 100 { 2 } else { 4 }) {},
                        }
                    }
                }
            }
        }
    }
}

impl Mark {
    /// Its class in the style sheet, and its symbol in a legend.
    fn style(self) -> (&'static str, &'static str) {
        match self {
            Self::Line => ("solid", "━"),
            Self::Faint => ("pale", "━"),
            Self::Dashes => ("dashes", "╍"),
            Self::Limit => ("limit", "⋯"),
            Self::Dots => ("dots", "●"),
            Self::Rings => ("rings", "◯"),
            Self::Crosses => ("crosses", "✕"),
            Self::Octaves => ("octaves", "▮"),
        }
    }
}
