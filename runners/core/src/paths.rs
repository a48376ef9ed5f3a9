//! The last part of a path: what it says, and what to call something new.

use std::path::{Path, PathBuf};

use accelrig_feeds::{Error, Result, claim_folder};

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// In either case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|it| extensions.iter().any(|wanted| it.eq_ignore_ascii_case(wanted)))
}

/// Names for something made now: the local time, and for when that is taken, each second after it.
pub fn time_stamps() -> impl Iterator<Item = String> {
    let next = |time: &jiff::civil::DateTime| time.checked_add(jiff::SignedDuration::from_secs(1)).ok();
    let times = std::iter::successors(Some(jiff::ZonedDateTime::now().datetime()), next);
    times.map(|time| time.strftime("%Y%m%d%H%M%S").to_string())
}

/// Makes a folder in `parent` under the first free time stamp.
pub fn claim_time_folder(parent: &Path) -> Result<PathBuf> {
    let claim = |folder: PathBuf| claim_folder(&folder).map(|is_ours| is_ours.then_some(folder)).transpose();
    let claimed = time_stamps().map(|stamp| parent.join(stamp)).find_map(claim);
    claimed.unwrap_or_else(|| Err(Error::writing(parent, "every name is taken")))
}
