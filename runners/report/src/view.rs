//! The kinds of result that have views.

use accelrig_accuracy::compare::Verdict;
use accelrig_accuracy::dump::DumpReport;
use accelrig_accuracy::fix::FixReport;
use accelrig_accuracy::jobs::CompareReport;
use accelrig_bench::jobs::{CapacityReport, SelfTestReport};
use accelrig_bench::profile::ProfileReport;
use accelrig_bench::result::BenchReport;
use accelrig_core::compile::CompileReport;
use accelrig_core::survey::Survey;
use serde::Serialize;

/// A result that can be shown as text, JSON and a page.
pub trait View: Send + Sync {
    #[doc(hidden)]
    fn view(&self) -> AnyResult<'_>;
}

impl View for Box<dyn View> {
    fn view(&self) -> AnyResult<'_> {
        (**self).view()
    }
}

macro_rules! results {
    ($($variant:ident($result:ty) = $kind:literal,)*) => {
        #[derive(Clone, Copy, Serialize)]
        #[serde(untagged)]
        pub enum AnyResult<'a> {
            $($variant(&'a $result),)*
        }

        impl AnyResult<'_> {
            /// The JSON's `kind`.
            pub fn kind(self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $kind,)*
                }
            }
        }

        $(impl View for $result {
            fn view(&self) -> AnyResult<'_> {
                AnyResult::$variant(self)
            }
        })*
    };
}

results! {
    Bench(BenchReport) = "bench",
    Capacity(CapacityReport) = "capacity",
    Compare(CompareReport) = "compare",
    Compile(CompileReport) = "compile",
    Devices(Survey) = "devices",
    Dump(DumpReport) = "dump",
    Fix(FixReport) = "fix",
    Profile(ProfileReport) = "profile",
    SelfTest(SelfTestReport) = "self-test",
}

impl<'a> AnyResult<'a> {
    pub fn warnings(self) -> &'a [String] {
        match self {
            Self::Bench(result) => &result.warnings,
            Self::Capacity(result) => &result.warnings,
            Self::Compare(result) => &result.warnings,
            Self::Compile(result) => &result.warnings,
            Self::Devices(_) => &[],
            Self::Dump(result) => &result.manifest.warnings,
            Self::Fix(result) => &result.warnings,
            Self::Profile(result) => &result.warnings,
            Self::SelfTest(result) => &result.warnings,
        }
    }

    pub fn dump_tree(self) -> Option<&'a std::path::Path> {
        if let Self::Dump(result) = self { Some(&result.path) } else { None }
    }

    /// Whether the job ran to its end, and every check that was asked for passed.
    pub fn passed(self) -> bool {
        match self {
            Self::Bench(result) => result.throughput.complete && result.passed(),
            Self::Capacity(result) => result.passed(),
            Self::Compare(result) => result.verdict == Verdict::Pass,
            Self::Fix(result) => result.mending.met,
            Self::Profile(result) => result.passed(),
            Self::SelfTest(result) => result.passed,
            Self::Compile(_) | Self::Devices(_) | Self::Dump(_) => true,
        }
    }
}
