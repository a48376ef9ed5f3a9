//! Charts, drawn as SVG by plotters. Only our own words reach it: names go in the legend and the tips.

use maud::{Markup, PreEscaped, html};
use plotters::coord::ranged1d::Ranged;
use plotters::element::DashedPathElement;
use plotters::prelude::{
    ChartBuilder, Circle, Color, Cross, DrawingAreaErrorKind, IntoDrawingArea, IntoFont, LineSeries,
    RGBColor, Rectangle, SVGBackend,
};

use super::axis::Axis;
use super::parts::data;

pub const BLUE: RGBColor = RGBColor(37, 99, 235);
pub const AMBER: RGBColor = RGBColor(217, 119, 6);
pub const RED: RGBColor = RGBColor(220, 38, 38);
pub const GREY: RGBColor = RGBColor(100, 116, 139);
pub const GREEN: RGBColor = RGBColor(5, 150, 105);
/// One for each run. Red is kept for limits and failures.
pub const PALETTE: [RGBColor; 7] =
    [BLUE, AMBER, GREEN, RGBColor(147, 51, 234), RGBColor(219, 39, 119), RGBColor(6, 182, 212), GREY];
const GRID: RGBColor = RGBColor(229, 233, 240);

/// In units of half a pixel, because plotters rounds to whole ones.
pub const WIDE: (u32, u32) = (2240, 500);
pub const TALL: (u32, u32) = (2240, 760);
pub const HALF: (u32, u32) = (1080, 500);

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
    /// Shown when the pointer is near.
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
    colour: RGBColor,
    mark: Mark,
    points: Vec<Point>,
}

pub struct Chart {
    title: &'static str,
    size: (u32, u32),
    axes: [Axis; 2],
    series: Vec<Series>,
}

pub fn css(RGBColor(red, green, blue): RGBColor) -> String {
    format!("color:#{red:02x}{green:02x}{blue:02x}")
}

type Tip<'a> = (i32, i32, &'a str, Option<usize>);

impl Chart {
    pub fn new(title: &'static str, size: (u32, u32), x: Axis, y: Axis) -> Self {
        Self { title, size, axes: [x, y], series: Vec::new() }
    }

    /// Points that the axes cannot show are left out.
    pub fn add(&mut self, name: &str, colour: RGBColor, mark: Mark, points: impl IntoIterator<Item = Point>) {
        let [x, y] = &self.axes;
        let fits = |it: &Point| (mark == Mark::Limit || x.can_show(it.at.0)) && y.can_show(it.at.1);
        let points: Vec<_> = points.into_iter().filter(fits).collect();
        if !points.is_empty() {
            self.series.push(Series { name: name.into(), colour, mark, points });
        }
    }

    pub fn add_limit(&mut self, name: &str, colour: RGBColor, level: f64) {
        self.add(name, colour, Mark::Limit, [Point::new(f64::NAN, level, String::new())]);
    }

    pub fn figure(&self, note: &str) -> Markup {
        let mut svg = String::new();
        let tips = self.series.iter().any(|it| it.mark != Mark::Limit).then(|| self.draw(&mut svg));
        html! {
            figure.chart {
                figcaption { (self.title) }
                ul.legend {
                    @for it in self.series.iter().filter(|it| !it.name.is_empty()) {
                        li { span.key style=(css(it.colour)) { (it.mark.symbol()) } (it.name) }
                    }
                }
                @match tips {
                    Some(Ok(tips)) => {
                        div.plot role="img" aria-label=(self.title) { (PreEscaped(&svg)) }
                        (data("tips", &tips))
                    }
                    Some(Err(cause)) => p.warning { "This chart could not be drawn: " (cause) },
                    None => p.empty { "The result holds no figures for this chart." },
                }
                @if !note.is_empty() { p.note { (note) } }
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

    fn draw(&self, svg: &mut String) -> Result<Vec<Tip<'_>>, DrawingAreaErrorKind<std::io::Error>> {
        let [x, y] = self.fitted_axes();
        let (across, floor) = (x.range(), y.range().start);
        let area = SVGBackend::with_string(svg, self.size).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin_top(16)
            .margin_right(40)
            .x_label_area_size(80)
            .y_label_area_size(160)
            .build_cartesian_2d(x, y)?;
        let font = || ("sans-serif", 29).into_font().color(&GREY);
        chart
            .configure_mesh()
            .max_light_lines(0)
            .x_labels(self.size.0 as usize / 130)
            .y_labels(7)
            .bold_line_style(GRID.stroke_width(2))
            .axis_style(GRID.stroke_width(2))
            .set_all_tick_mark_size(8)
            .label_style(font())
            .axis_desc_style(font())
            .x_desc(self.axes[0].title)
            .y_desc(self.axes[1].title)
            .draw()?;

        let mut tips = Vec::new();
        for Series { colour, mark, points, .. } in &self.series {
            let (places, stroke) = (points.iter().map(|it| it.at), colour.stroke_width(3));
            let dashes = |path: Vec<_>| [DashedPathElement::new(path, 12, 10, stroke)];
            let radius = if points.len() > 100 { 4 } else { 7 };
            match mark {
                Mark::Line | Mark::Dashes if points.len() == 1 => {
                    chart.draw_series(places.map(|at| Circle::new(at, radius, colour.filled())))
                }
                Mark::Line => chart.draw_series(LineSeries::new(places, stroke)),
                Mark::Faint => chart.draw_series(LineSeries::new(places, colour.mix(0.35).stroke_width(3))),
                Mark::Dashes => chart.draw_series(dashes(places.collect())),
                Mark::Limit => chart
                    .draw_series(places.flat_map(|(_, y)| dashes(vec![(across.start, y), (across.end, y)]))),
                Mark::Dots => chart.draw_series(places.map(|at| Circle::new(at, radius, colour.filled()))),
                Mark::Rings => {
                    chart.draw_series(places.map(|at| Circle::new(at, 14, colour.stroke_width(4))))
                }
                Mark::Crosses => chart.draw_series(places.map(|at| Cross::new(at, 8, stroke))),
                Mark::Octaves => chart.draw_series(places.map(|(x, y)| {
                    let mut bar = Rectangle::new([(x / 2.0, y), (x, floor)], colour.mix(0.85).filled());
                    bar.set_margin(0, 0, 1, 1);
                    bar
                })),
            }?;
            for point in points.iter().filter(|it| !it.tip.is_empty()) {
                let middle = if *mark == Mark::Octaves { 0.5_f64.sqrt() } else { 1.0 };
                let (x, y) = chart.backend_coord(&(point.at.0 * middle, point.at.1));
                tips.push((x, y, point.tip.as_str(), point.tensor));
            }
        }
        area.present()?;
        Ok(tips)
    }
}

impl Mark {
    fn symbol(self) -> &'static str {
        match self {
            Self::Line | Self::Faint => "━",
            Self::Dashes | Self::Limit => "╍",
            Self::Dots => "●",
            Self::Rings => "◯",
            Self::Crosses => "✕",
            Self::Octaves => "▮",
        }
    }
}
