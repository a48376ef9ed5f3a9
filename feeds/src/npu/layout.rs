//! The names and numbers of tensor layouts.

use std::fmt;

/// The order in which a tensor's elements lie in memory. CANN calls it a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Row-major, with no meaning given to the axes.
    Nd,
    /// Also CANN's default label for a row-major tensor of any rank.
    Nchw,
    Nhwc,
    Hwcn,
    Chwn,
    Ncdhw,
    Ndhwc,
    Dhwcn,
    Nc1hwc0,
    Ndc1hwc0,
    FractalZ,
    /// The weights of a convolution of several groups, which cannot be undone.
    GroupedFractalZ,
    FractalNz,
    /// Any other, by its number. It cannot be undone.
    Other(i32),
}

const LAYOUTS: &[(i32, &str, Layout)] = &[
    (0, "NCHW", Layout::Nchw),
    (1, "NHWC", Layout::Nhwc),
    (2, "ND", Layout::Nd),
    (3, "NC1HWC0", Layout::Nc1hwc0),
    (4, "FRACTAL_Z", Layout::FractalZ),
    (12, "NC1HWC0_C04", Layout::Other(12)),
    (13, "FRACTAL_Z_C04", Layout::Other(13)),
    (14, "CHWN", Layout::Chwn),
    (16, "HWCN", Layout::Hwcn),
    (25, "C1HWNCoC0", Layout::Other(25)),
    (27, "NDHWC", Layout::Ndhwc),
    (28, "FRACTAL_ZZ", Layout::Other(28)),
    (29, "FRACTAL_NZ", Layout::FractalNz),
    (30, "NCDHW", Layout::Ncdhw),
    (31, "DHWCN", Layout::Dhwcn),
    (32, "NDC1HWC0", Layout::Ndc1hwc0),
    (33, "FRACTAL_Z_3D", Layout::Other(33)),
    (35, "NC", Layout::Nd),
    (38, "FRACTAL_ZN_LSTM", Layout::Other(38)),
    (39, "FRACTAL_Z_G", Layout::GroupedFractalZ),
    (40, "RESERVED", Layout::Other(40)),
    (47, "NCL", Layout::Nd),
];

impl Layout {
    /// From the number in a dump file or an `aclFormat`, whose second and third bytes may count groups.
    pub fn from_code(code: i32) -> Self {
        let known = LAYOUTS.iter().find(|entry| entry.0 == code & 0xff);
        known.map_or(Self::Other(code), |entry| entry.2.with_groups(code >> 8 & 0xffff))
    }

    /// From the name in a compiled model, such as `NC1HWC0`, or `FRACTAL_Z:32` for 32 groups.
    pub fn from_name(name: &str) -> Option<Self> {
        let (name, groups) = name.split_once(':').unwrap_or((name, "1"));
        let name = name.strip_prefix("FORMAT_").unwrap_or(name);
        let entry = LAYOUTS.iter().find(|entry| entry.1.eq_ignore_ascii_case(name))?;
        Some(entry.2.with_groups(groups.parse().ok()?))
    }

    pub(super) fn with_groups(self, groups: i32) -> Self {
        if self == Self::FractalZ && groups > 1 { Self::GroupedFractalZ } else { self }
    }

    /// A letter for each axis, for the layouts that only order named axes.
    pub(super) fn axes(self) -> Option<&'static [u8]> {
        use Layout::*;
        matches!(self, Nchw | Nhwc | Hwcn | Chwn | Ncdhw | Ndhwc | Dhwcn)
            .then(|| self.name())?
            .map(str::as_bytes)
    }

    fn name(self) -> Option<&'static str> {
        LAYOUTS.iter().find(|entry| entry.2 == self).map(|entry| entry.1)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name(), self) {
            (None, Self::Other(code)) => f.pad(&format!("format {code}")),
            (name, _) => f.pad(name.unwrap_or_default()),
        }
    }
}
