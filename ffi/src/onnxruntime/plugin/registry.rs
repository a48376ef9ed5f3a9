//! Finding a plugin's library, and registering it once.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use accelrig_feeds::{Error, Result};

use super::known::{KNOWN_PLUGINS, KnownPlugin};
use crate::LoadOptions;
use crate::onnxruntime::api::{EpDevice, NewerApi};
use crate::onnxruntime::error::cause_of;
use crate::onnxruntime::{Library, ProviderSpec, built_in};
use crate::quiet::without_stdout;
use crate::runtimes::{OnMissing, check_library};

/// Never unloaded: its sessions may be alive until the process ends.
pub struct Plugin {
    name: String,
    pub path: PathBuf,
    pub known: Option<&'static KnownPlugin>,
    pub api: &'static NewerApi,
    /// NPUs first, then GPUs, then the CPU.
    pub devices: Vec<EpDevice>,
    pub run_lock: Mutex<()>,
}

static REGISTERED: Mutex<Vec<&'static Plugin>> = Mutex::new(Vec::new());

/// Fails for a name that is neither ours nor given a library, before any runtime is fetched for it.
pub fn check_name(choice: &ProviderSpec, options: &LoadOptions) -> Result<()> {
    if let Some(known) = KnownPlugin::of(choice, options).filter(|_| built_in::named(&choice.name).is_some())
    {
        return Err(Error::input(format!(
            "--provider_library is not ort:{choice}'s; pass --device ort:{}",
            known.name
        )));
    } else if options.provider_library.is_some() || KnownPlugin::of(choice, options).is_some() {
        return Ok(());
    }
    let names = Vec::from_iter(
        KNOWN_PLUGINS
            .iter()
            .map(|provider| provider.name)
            .chain(built_in::ALL.iter().map(|provider| provider.name)),
    );
    Err(Error::input(format!(
        "--device ort:{choice}: the providers are cpu, {}; any other needs --provider_library FILE",
        names.join(", ")
    )))
}

impl Plugin {
    pub fn get(library: &Library, choice: &ProviderSpec, options: &LoadOptions) -> Result<&'static Self> {
        let api = library.newer.ok_or_else(|| {
            let cause = format!("a plugin provider needs ONNX Runtime 1.24 or later, not {}", library.title);
            Error::system(cause).advice("run `accelrig setup onnxruntime`, and unset ORT_DYLIB_PATH")
        })?;
        let known = KnownPlugin::of(choice, options);
        let name = known.map_or(choice.name.as_str(), |known| known.full_name);
        let mut registered = REGISTERED.lock().unwrap_or_else(PoisonError::into_inner);
        let register = |path: &Path| Self::register(library, api, name, path, known);
        let plugin =
            match (registered.iter().find(|plugin| plugin.name == name), &options.provider_library, known) {
                (Some(plugin), Some(path), _)
                    if path.canonicalize().ok() != plugin.path.canonicalize().ok() =>
                {
                    let cause = format!("ort:{choice} is {} already in this process", plugin.path.display());
                    return Err(
                        Error::in_file(path, cause).advice("run each library by a command of its own")
                    );
                }
                (Some(plugin), ..) => return Ok(plugin),
                (_, Some(path), _) => check_library(path)
                    .map_err(Error::input)
                    .and_then(|()| register(path))
                    .map_err(|error| error.context(format!("--provider_library {}", path.display())))?,
                (_, None, Some(known)) => known.runtime.open(OnMissing::Fail, register)?,
                (_, None, None) => {
                    return Err(Error::input(format!("ort:{choice} needs --provider_library")));
                }
            };
        let plugin = Box::leak(Box::new(plugin));
        registered.push(plugin);
        Ok(plugin)
    }

    fn register(
        library: &Library,
        api: &'static NewerApi,
        name: &str,
        path: &Path,
        known: Option<&'static KnownPlugin>,
    ) -> Result<Self> {
        // The runtime would look for a relative path beside its own library.
        let path =
            std::path::absolute(path).and_then(|path| path.metadata().map(|_| path)).map_err(Error::input)?;
        let mut devices =
            without_stdout(|| api.register(&library.environment, name, &path)).map_err(|error| {
                Error::input(format!("is no plugin provider that loads here: {}", cause_of(&error)))
            })?;
        if let Some((known, device)) =
            known.zip(devices.first()).filter(|(known, device)| known.vendor != device.provider_vendor)
        {
            let cause = format!("is a plugin of {}'s, not {}", device.provider_vendor, known.runtime);
            return Err(Error::input(cause).advice("name it otherwise in --device ort:NAME"));
        }
        // A simulator must be recognised even if its library was renamed.
        let is_that_simulator = |known: &&KnownPlugin| {
            known.only_simulates && devices.iter().any(|device| device.provider_vendor == known.vendor)
        };
        let known = known.or_else(|| KNOWN_PLUGINS.iter().find(is_that_simulator));
        // A provider such as `OpenVINOExecutionProvider.AUTO` chooses the hardware itself.
        let shortest_name = devices.iter().map(|device| device.provider.clone()).min_by_key(String::len);
        devices.retain(|device| Some(&device.provider) == shortest_name.as_ref());
        devices.sort_by_key(|device| device.kind);
        Ok(Self { name: name.into(), path, known, api, devices, run_lock: Mutex::default() })
    }

    pub fn device(&self, choice: &ProviderSpec) -> Result<&EpDevice> {
        self.devices.get(usize::from(choice.number)).ok_or_else(|| {
            let unavailable = |why: String| Error::system(format!("ort:{choice} is not available: {why}"));
            match self.devices.len() {
                0 => unavailable(format!("{} offers no device", self.path.display())).advice(self.needs()),
                count => {
                    unavailable(format!("the plugin has {count}, numbered from 0; see `accelrig devices`"))
                }
            }
        })
    }

    pub fn needs(&self) -> &'static str {
        self.known.map_or("check the hardware, its driver and the plugin's options", |known| known.needs)
    }

    /// Tells one installation from another, since a plugin's own version need not change with its vendor's libraries.
    pub fn fingerprint(&self) -> String {
        let real = self.path.canonicalize().unwrap_or_default();
        let files = real.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let libraries = files.filter(|file| file.file_name().to_string_lossy().contains(".so"));
        let stat = |path: PathBuf| {
            path.metadata().ok().map(|metadata| (path, metadata.len(), metadata.modified().ok()))
        };
        let mut stats =
            Vec::from_iter(libraries.map(|file| file.path()).chain([real.clone()]).filter_map(stat));
        stats.sort();
        format!("{stats:?}")
    }
}
