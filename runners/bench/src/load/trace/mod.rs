//! Recorded arrival times, from plain lines or a table.

mod doubts;
mod parse;
mod times;

use std::path::Path;

use accelrig_core::Context;
use accelrig_feeds::{Error, Result, table};

pub use parse::Layout;
use parse::parse;
pub use times::TimeFormat;

pub struct Trace {
    /// From the first arrival, in order. The last is above zero.
    seconds: Vec<f64>,
}

impl Trace {
    pub fn read(path: &Path, layout: &Layout, context: &Context) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::in_file(path, "is a folder; name a file of timestamps"));
        }
        let mut seconds = parse(table::open(path)?, layout).map_err(|cause| Error::in_file(path, cause))?;
        if !seconds.is_sorted() {
            context.note(format!("{}: the timestamps were put in order", path.display()));
            seconds.sort_unstable_by(f64::total_cmp);
        }
        let first = seconds[0];
        seconds.iter_mut().for_each(|time| *time -= first);
        let trace = Self { seconds };
        match trace.rate() {
            1e-6..=1e9 => Ok(trace),
            0.0..1e-6 => Err(Error::in_file(path, "spans years; put the unit in a heading, such as time_ns")),
            _ => Err(Error::in_file(path, "needs at least two different timestamps")),
        }
    }

    pub fn arrivals(&self) -> u64 {
        self.seconds.len() as u64
    }

    /// Arrivals a second, as recorded.
    pub fn rate(&self) -> f64 {
        (self.seconds.len() - 1) as f64 / self.seconds[self.seconds.len() - 1]
    }

    /// When arrival `index` is due, counted in mean gaps. One mean gap after its end, the trace starts over.
    pub fn in_gaps(&self, index: u64) -> f64 {
        let place = index % self.arrivals();
        (index - place) as f64 + self.seconds[place as usize] * self.rate()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Trace> {
        read_as(text, "", "")
    }

    fn read_as(text: &str, column: &str, format: &str) -> Result<Trace> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let column = Some(column.to_owned()).filter(|it| !it.is_empty());
        Trace::read(file.path(), &Layout { column, format: format.parse().ok() }, &Context::default())
    }

    #[test]
    fn common_forms_give_the_same_times() {
        for text in [
            "0\n0.25\n1\n",
            "1\n0.25\n0\n",
            "\u{feff}time\r\n5.0\r\n\r\n5.25\r\n6\r\n",
            "time (ms)\n0\n250\n1000",
            "arrivalTimeMs\n0\n250\n1000",
            "date,time,url\n2025-01-31,23:59:59.5,/a\n2025-01-31,23:59:59.75,/b\n2025-02-01,00:00:00.5,/c",
            "# time_ms\n0.0e+00\n2.5e+02\n1.0e+03\n",
            "# id,time (us)\n1,0\n2,250000\n3,1000000",
            "# arrivals in us-east\n0\n0.25\n1",
            "０．０\n0.25\n1",
            "0ms\n250ms\n1s",
            "1700000000000\n1700000000250\n1700000001000",
            "id,arrival_us,response time\n1,0,9\n2,250000,9\n3,1000000,9",
            "Export of 3 rows\nid;Timestamp\n1;0,0\n2;0,25\n3;1,0",
            "2025-01-31 23:59:59.5\n2025-01-31 23:59:59.75\n2025-02-01 00:00:00.5",
            "7,2025-01-31T12:00:00Z\n8,2025-01-31T13:00:00.25+01:00\n9,2025-01-31T12:00:01Z",
            "9:00:00\n9:00:00.250\n9:00:01",
            "23:59:59.5\n23:59:59.75\n00:00:00.5",
            "00:00:00.5\n23:59:59.75\n23:59:59.5",
            ",0\n0,5.0\n1,5.25\n2,6.0",
            ",0\n0,2026-03-04 10:00:00.00\n1,2026-03-04 10:00:00.25\n2,2026-03-04 10:00:01.00",
            "0\n1700000000.0\n1700000000.25\n1700000001.0",
            "time\n0 ms\n250 ms\n1000 ms",
            "0\n0.0\n0.25\n1.0",
            "Mar 4 10:00:00 a\nMar 4 10:00:00.25 b\nMar 4 10:00:01 c",
            "time_s\n46085\n46085.25\n46086",
            "id;time\n1;10:00:00,000\n2;10:00:00,250\n3;10:00:01,000",
        ] {
            let trace = read(text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
            let micros: Vec<_> = trace.seconds.iter().map(|time| (time * 1e6).round()).collect();
            assert_eq!(micros, [0.0, 250_000.0, 1_000_000.0], "{text:?}");
        }
    }

    #[test]
    fn doubtful_traces_are_refused_by_line() {
        for (text, phrase) in [
            ("", "no timestamps"),
            ("# arrival times in ms\n0\n100\n200", "'time_ms'"),
            ("# timestamp_us\n\n0\n100\n200", "'time_us'"),
            ("0\n1\nsoon\n3", "line 3: 'soon'"),
            ("0\n#VALUE!\n2\n3", "line 2: '#VALUE!'"),
            ("time,url\n0,/a\n1,\"/b\n2,/c\n3,/d", "line 3: a quote is not closed"),
            ("id,time\n1,0\n2,\"1\n2\"", "line 3: '1\\n2'"),
            ("1x\n2\n3", "line 1: '1x'"),
            ("nan\n1\n2", "line 1: 'nan'"),
            ("4\n4\n4", "two different"),
            ("4", "two different"),
            ("0,5\n1,5\n2,5", "line 1: cannot tell"),
            ("time\n0,5\n1,5\n2,5", "line 2: cannot tell"),
            ("id;time\n1;1,000\n2;2,000", "line 2: '1,000'"),
            ("0.3\n0.1\n0.4\n0.2", "line 2: '0.1' is earlier"),
            ("2026-03-04 10:00:00,850\n2026-03-04 10:00:01,860", "'%Y-%m-%d %H:%M:%S,%f'"),
            ("time\n10:00:00,850 - INFO - a\n10:00:01,860 - INFO - b", "'%H:%M:%S,%f'"),
            ("timestamp\n46085.5\n46085.50001157", "line 2: '46085.5' may be a spreadsheet's date"),
            ("20260304100059\n20260304100100", "a date in digits"),
            ("20260304100059850\n20260304100100850", "a date in digits"),
            ("20260228\n20260301", "a date in digits"),
            ("260304100059\n260304100100", "is no Unix time"),
            ("400000000000000\n400001000000000", "is no Unix time"),
            ("100058\n100059\n100100", "a time of day in digits"),
            (",0,1\n0,5,7\n1,6,9", "--arrivals-column"),
            ("2026-03-04 10:00:00.1 done, 200\n2026-03-04 10:00:00.2 done, 404", "'200' may not be"),
            ("   time  n\n0  0.0  7\n1  0.1  7", "'0' may not be"),
            ("0\n5.0\n5.1\n5.2", "pandas' heading"),
            ("Date,Time\n3/1/2026,10:00:00\n3/2/2026,10:00:01", "line 3: '3/2/2026' is a part"),
            ("Mar 4 10:00:00 a\nMar 5 10:00:01 a", "line 2: '5' is a part"),
            ("10:00:00 AM\n11:00:00 PM", "line 2: 'PM' is a part"),
            ("2026-03-29 01:59:59 +0100\n2026-03-29 03:00:00 +0200", "'+0200' is a part"),
            ("95959\n100000", "a time of day in digits"),
            ("100059900\n100100000", "a time of day in digits"),
            ("2026030423\n2026030500", "a date in digits"),
            ("1.77262E+12\n1.77263E+12", "was rounded"),
            ("gap_ms\n1\n2\n3", "lengths of time"),
        ] {
            let error = read(text).err().unwrap_or_else(|| panic!("{text:?} was read")).to_string();
            assert!(error.contains(phrase), "{text:?}: {error}");
        }
    }

    #[test]
    fn a_stated_column_and_format_settle_the_doubt() {
        for (text, column, format, last) in [
            (
                "2026-03-04 10:00:00,850 - INFO - a\n2026-03-04 10:00:02,100 - INFO - b, c",
                "",
                "%F %T,%f",
                1.25,
            ),
            ("10:00:00,200\n10:00:02,404", "", "%T", 2.0),
            ("46085.5\n46085.75", "", "days", 21_600.0),
            ("46085.5\n46085.75", "", "s", 0.25),
            ("20260304235959\n20260305000001", "", "%Y%m%d%H%M%S", 2.0),
            ("95959\n100001", "", "%H%M%S", 2.0),
            ("time (min)\n1\n3", "", "", 120.0),
            ("INFO 2026-03-04 10:00:00,850 x\nWARNING 2026-03-04 10:00:01,850 y", "", "%F %T,%f", 1.0),
            (
                "a [04/Mar/2026:10:00:00] \"b, c\"\na [04/Mar/2026:10:00:04] \"b, c\"",
                "",
                "[%d/%b/%Y:%T]",
                4.0,
            ),
            ("235959\n000001", "", "%H%M%S", 2.0),
            ("Mar 31 23:59:59 host a\nApr 01 00:00:02 host b", "", "%b %d %T", 3.0),
            (
                "a - [04/Mar/2026:10:00:00 +0000] x\nb - [04/Mar/2026:11:00:05 +0100] y",
                "",
                "[%d/%b/%Y:%T %z]",
                5.0,
            ),
            ("sent,seen\n1,10\n2,30", "Seen", "ms", 0.02),
            ("1,10\n2,30", "2", "", 20.0),
        ] {
            let trace = read_as(text, column, format).unwrap_or_else(|error| panic!("{text:?}: {error}"));
            assert!(trace.seconds.len() == 2 && (trace.seconds[1] - last).abs() < 1e-6, "{text:?}");
        }
        for (column, format, phrase) in [("1", "%T", "does not fit"), ("seen", "", "the headings are 'time'")]
        {
            let error = read_as("time\n10:00:00.5\n10:00:01.5", column, format).err().unwrap();
            assert!(error.to_string().contains(phrase), "{error}");
        }
    }

    #[test]
    fn a_trace_repeats_at_its_own_rate() {
        let trace = read("0\n0.25\n1").unwrap();
        assert_eq!([0, 1, 2, 3, 4].map(|index| trace.in_gaps(index)), [0.0, 0.5, 2.0, 3.0, 3.5]);
    }
}
