//! The released items of `accelrig-feeds`.

use std::collections::HashMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

use accelrig_feeds::{
    AtomicFile, DType, Dim, Element, Error, Fault, FeedEntry, FeedFile, FeedWriter, FileNames, FileSet,
    Result, StoredTensor, Tensor, TensorReader, TensorSpec, bf16, claim_folder, create_folder, f16, npu,
    onnx_tensor, popef, save_stored, save_tensor, sha256, sha256_of_files,
};

use crate::any;

fn atomic_file() {
    implements!(AtomicFile: std::io::Write, std::io::Seek, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Result<AtomicFile> = AtomicFile::create(any::<&Path>());
    AtomicFile::discard_all();
    let _: Result<()> = AtomicFile::save(any::<&Path>(), any::<&[u8]>());
    let _: Result<AtomicFile> = AtomicFile::holding(any::<&Path>(), any::<&[u8]>());
    let _: &Path = AtomicFile::path(any::<&AtomicFile>());
    let _: Result<()> = AtomicFile::commit(any::<AtomicFile>());
    fn commit_as_new(names: impl Iterator<Item = String>) {
        let _: Result<PathBuf> = AtomicFile::commit_as_new(any::<AtomicFile>(), names);
    }
    fn commit_with_data(naming: impl FnOnce(&str) -> Result<Vec<u8>>) {
        let _: Result<()> = AtomicFile::commit_with_data(any::<AtomicFile>(), any::<AtomicFile>(), naming);
    }
}

fn dtype() {
    implements!(DType: Clone, Copy, Debug, PartialEq, Eq, Hash, Display);
    implements!(DType: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [
        DType::Bool,
        DType::U8,
        DType::U16,
        DType::U32,
        DType::U64,
        DType::I8,
        DType::I16,
        DType::I32,
        DType::I64,
        DType::F16,
        DType::BF16,
        DType::F32,
        DType::F64,
    ];
    let _: &[DType] = DType::ALL;
    let _: usize = DType::size(any::<DType>());
    let _: bool = DType::is_float(any::<DType>());
    let _: i32 = DType::onnx_code(any::<DType>());
    let _: Option<DType> = DType::from_name(any::<&str>());
    let _: Option<DType> = DType::from_onnx_code(any::<i32>());
    let _: Option<usize> = DType::bytes_for(any::<DType>(), any::<&[usize]>());
}

fn dim() {
    implements!(Dim: Clone, Debug, PartialEq, Eq, Display, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [Dim::Fixed(any::<usize>()), Dim::Named(any::<String>()), Dim::Unknown];
    let (Dim::Fixed(..) | Dim::Named(..) | Dim::Unknown) = any();
    let _: Option<usize> = Dim::fixed(any::<&Dim>());
}

fn error() {
    implements!(Error: Clone, Debug, std::error::Error, Display);
    implements!(Error: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    fn input(message: impl Display) {
        let _: Error = Error::input(message);
    }
    fn system(message: impl Display) {
        let _: Error = Error::system(message);
    }
    fn in_file(cause: impl Display) {
        let _: Error = Error::in_file(any::<&Path>(), cause);
    }
    fn writing(cause: impl Display) {
        let _: Error = Error::writing(any::<&Path>(), cause);
    }
    let _: Error = Error::too_new(any::<&str>(), any::<u64>(), any::<u64>());
    fn context(subject: impl Display) {
        let _: Error = Error::context(any::<Error>(), subject);
    }
    fn advice(advice: impl Display) {
        let _: Error = Error::advice(any::<Error>(), advice);
    }
    let _: Fault = Error::fault(any::<&Error>());
}

fn fault() {
    implements!(Fault: Clone, Copy, Debug, PartialEq, Eq, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [Fault::Input, Fault::System];
}

fn feed_entry() {
    implements!(FeedEntry: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<FeedEntry>().name;
    let _: Vec<StoredTensor> = any::<FeedEntry>().parts;
    let _ = FeedEntry { name: any(), parts: any() };
}

fn feed_file() {
    implements!(FeedFile: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [
        FeedFile::Named(any::<Vec<FeedEntry>>()),
        FeedFile::Single(any::<FeedEntry>()),
        FeedFile::Raw { bytes: any::<u64>() },
    ];
    let (FeedFile::Named(..) | FeedFile::Single(..) | FeedFile::Raw { .. }) = any();
    let _: Result<FeedFile> = FeedFile::open(any::<&Path>());
}

fn feed_writer() {
    implements!(FeedWriter: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Result<FeedWriter> = FeedWriter::create(any::<&Path>(), any::<&[String]>());
    let _: Result<()> = FeedWriter::append(any::<&mut FeedWriter>(), any::<usize>(), any::<&Tensor>());
    let _: Result<()> = FeedWriter::finish(any::<FeedWriter>());
    fn finish_with(write: impl FnOnce(&Path, &[FeedEntry]) -> Result<()>) {
        let _: Result<()> = FeedWriter::finish_with(any::<FeedWriter>(), write);
    }
}

fn file_names() {
    implements!(FileNames: Debug, Default, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = FileNames::stem_for(any::<&mut FileNames>(), any::<&str>());
}

fn file_set() {
    implements!(FileSet: Default, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Result<()> = FileSet::add(any::<&mut FileSet>(), any::<AtomicFile>());
    FileSet::retire(any::<&mut FileSet>(), any::<PathBuf>());
    let _: Result<()> = FileSet::commit(any::<FileSet>());
    let _: Result<()> =
        FileSet::add_tensor(any::<&mut FileSet>(), any::<&Path>(), any::<&str>(), any::<&Tensor>());
    let _: Result<()> =
        FileSet::add_stored(any::<&mut FileSet>(), any::<&Path>(), any::<&str>(), any::<&StoredTensor>());
}

fn stored_tensor() {
    implements!(StoredTensor: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: StoredTensor = StoredTensor::in_memory(any::<Tensor>());
    let _: bool = StoredTensor::is_divisible(any::<&StoredTensor>());
    let _: Result<StoredTensor> = StoredTensor::raw(any::<&Path>(), any::<DType>(), any::<&[usize]>());
    let _: DType = StoredTensor::dtype(any::<&StoredTensor>());
    let _: &[usize] = StoredTensor::shape(any::<&StoredTensor>());
    let _: usize = StoredTensor::len(any::<&StoredTensor>());
    let _: bool = StoredTensor::is_empty(any::<&StoredTensor>());
    let _: &Path = StoredTensor::path(any::<&StoredTensor>());
    let _: Result<Tensor> = StoredTensor::read(any::<&StoredTensor>());
    let _: Result<TensorReader> = StoredTensor::reader(any::<&StoredTensor>());
}

fn tensor() {
    implements!(Tensor: Clone, PartialEq, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Result<Tensor> = Tensor::cast(any::<&Tensor>(), any::<DType>());
    let _: Result<()> = Tensor::cast_into(any::<&Tensor>(), any::<DType>(), any::<&mut Tensor>());
    fn from_f64(values: impl IntoIterator<Item = f64>) {
        let _: Result<Tensor> = Tensor::from_f64(any::<DType>(), any::<&[usize]>(), values);
    }
    let _: Result<()> = Tensor::check_rank(any::<usize>());
    let _: Tensor = Tensor::empty(any::<DType>());
    let _: Result<Tensor> = Tensor::zeros(any::<DType>(), any::<&[usize]>());
    let _: Result<Tensor> = Tensor::from_bytes(any::<DType>(), any::<&[usize]>(), any::<&[u8]>());
    fn from_slice<T: Element>() {
        let _: Result<Tensor> = Tensor::from_slice(any::<&[usize]>(), any::<&[T]>());
    }
    let _: Result<()> = Tensor::reset(any::<&mut Tensor>(), any::<DType>(), any::<&[usize]>());
    let _: Result<()> =
        Tensor::assign(any::<&mut Tensor>(), any::<DType>(), any::<&[usize]>(), any::<&[u8]>());
    let _: Result<()> = Tensor::copy_from(any::<&mut Tensor>(), any::<&Tensor>());
    let _: DType = Tensor::dtype(any::<&Tensor>());
    let _: &[usize] = Tensor::shape(any::<&Tensor>());
    let _: usize = Tensor::len(any::<&Tensor>());
    let _: bool = Tensor::is_empty(any::<&Tensor>());
    let _: &[u8] = Tensor::bytes(any::<&Tensor>());
    let _: &mut [u8] = Tensor::bytes_mut(any::<&mut Tensor>());
    fn as_slice<T: Element>() {
        let _: Option<&[T]> = Tensor::as_slice(any::<&Tensor>());
    }
    fn as_slice_mut<T: Element>() {
        let _: Option<&mut [T]> = Tensor::as_slice_mut(any::<&mut Tensor>());
    }
    fn view<T: Element>() {
        let _: Option<ndarray::ArrayViewD<'_, T>> = Tensor::view(any::<&Tensor>());
    }
    let _: &dyn ExactSizeIterator<Item = f64> = &Tensor::values_f64(any::<&Tensor>());
}

fn tensor_reader() {
    implements!(TensorReader: Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Result<()> = TensorReader::read_at(any::<&mut TensorReader>(), any::<usize>(), any::<&mut [u8]>());
}

fn tensor_spec() {
    implements!(TensorSpec: Clone, Debug, PartialEq, Eq, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<TensorSpec>().name;
    let _: DType = any::<TensorSpec>().dtype;
    let _: Option<Vec<Dim>> = any::<TensorSpec>().dims;
    let _ = TensorSpec { name: any(), dtype: any(), dims: any() };
    fn fixed(name: impl Into<String>) {
        let _: TensorSpec = TensorSpec::fixed(name, any::<DType>(), any::<&[usize]>());
    }
    let _: Option<Vec<usize>> = TensorSpec::fixed_shape(any::<&TensorSpec>());
    let _: String = TensorSpec::shape_text(any::<&TensorSpec>());
}

fn npu_dump_file() {
    implements!(npu::DumpFile: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: PathBuf = any::<npu::DumpFile>().path;
    let _: String = any::<npu::DumpFile>().op_type;
    let _: String = any::<npu::DumpFile>().op_name;
    let _: u64 = any::<npu::DumpFile>().time_us;
    let _: Vec<npu::DumpTensor> = any::<npu::DumpFile>().inputs;
    let _: Vec<npu::DumpTensor> = any::<npu::DumpFile>().outputs;
    fn is_dump(path: impl AsRef<Path>) {
        let _: bool = npu::DumpFile::is_dump(path);
    }
    fn open(path: impl AsRef<Path>) {
        let _: Result<npu::DumpFile> = npu::DumpFile::open(path);
    }
}

fn npu_dump_run() {
    implements!(npu::DumpRun: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: PathBuf = any::<npu::DumpRun>().folder;
    let _: Option<u32> = any::<npu::DumpRun>().device;
    let _: Option<String> = any::<npu::DumpRun>().model_name;
    let _: Option<u64> = any::<npu::DumpRun>().run_number;
    let _: Vec<npu::RunFile> = any::<npu::DumpRun>().files;
}

fn npu_dump_tensor() {
    implements!(npu::DumpTensor: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Option<DType> = any::<npu::DumpTensor>().dtype;
    let _: npu::Layout = any::<npu::DumpTensor>().layout;
    let _: Vec<usize> = any::<npu::DumpTensor>().shape;
    let _: Option<Vec<usize>> = any::<npu::DumpTensor>().original_shape;
    let _: Option<npu::Origin> = any::<npu::DumpTensor>().origin;
    let _: Result<Tensor> = npu::DumpTensor::read(any::<&npu::DumpTensor>());
    let _: Result<Tensor> =
        npu::DumpTensor::read_as(any::<&npu::DumpTensor>(), any::<&[usize]>(), any::<npu::Layout>());
    let _: bool =
        npu::DumpTensor::can_read_as(any::<&npu::DumpTensor>(), any::<&[usize]>(), any::<npu::Layout>());
    let _: Result<Tensor> = npu::DumpTensor::read_stored(any::<&npu::DumpTensor>());
    let _: Result<(Vec<usize>, npu::Layout)> = npu::DumpTensor::original(any::<&npu::DumpTensor>());
}

fn npu_layout() {
    implements!(npu::Layout: Clone, Copy, Debug, PartialEq, Eq, Hash, Display);
    implements!(npu::Layout: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [
        npu::Layout::Nd,
        npu::Layout::Nchw,
        npu::Layout::Nhwc,
        npu::Layout::Hwcn,
        npu::Layout::Chwn,
        npu::Layout::Ncdhw,
        npu::Layout::Ndhwc,
        npu::Layout::Dhwcn,
        npu::Layout::Nc1hwc0,
        npu::Layout::Ndc1hwc0,
        npu::Layout::FractalZ,
        npu::Layout::GroupedFractalZ,
        npu::Layout::FractalNz,
        npu::Layout::Other(any::<i32>()),
    ];
    let _: npu::Layout = npu::Layout::from_code(any::<i32>());
    let _: Option<npu::Layout> = npu::Layout::from_name(any::<&str>());
}

fn npu_origin() {
    implements!(npu::Origin: Clone, Debug, PartialEq, Eq, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<npu::Origin>().node;
    let _: usize = any::<npu::Origin>().output_index;
    let _: npu::Layout = any::<npu::Origin>().layout;
}

fn npu_run_file() {
    implements!(npu::RunFile: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: PathBuf = any::<npu::RunFile>().path;
    let _: String = any::<npu::RunFile>().name;
    let _: Result<npu::DumpFile> = npu::RunFile::open(any::<&npu::RunFile>());
}

fn popef_anchor() {
    implements!(popef::Anchor: Clone, Debug, PartialEq, Eq, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<popef::Anchor>().name;
    let _: String = any::<popef::Anchor>().handle;
    let _: popef::Direction = any::<popef::Anchor>().direction;
    let _: popef::TensorInfo = any::<popef::Anchor>().info;
    let _: Vec<u32> = any::<popef::Anchor>().programs;
    let _: bool = any::<popef::Anchor>().is_per_replica;
    let _: bool = any::<popef::Anchor>().use_remote_buffers;
    let _: u32 = any::<popef::Anchor>().repeats;
}

fn popef_data_blob() {
    implements!(popef::DataBlob: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<popef::DataBlob>().name;
    let _: String = any::<popef::DataBlob>().version;
    let _: popef::TensorInfo = any::<popef::DataBlob>().info;
    let _: usize = any::<popef::DataBlob>().count;
    let _: popef::Payload = any::<popef::DataBlob>().payload;
    let _: Result<StoredTensor> = popef::DataBlob::stored(any::<&popef::DataBlob>());
}

fn popef_direction() {
    implements!(popef::Direction: Clone, Copy, Debug, PartialEq, Eq);
    implements!(popef::Direction: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _ = [popef::Direction::Input, popef::Direction::Output, popef::Direction::Unknown];
}

fn popef_executable() {
    implements!(popef::Executable: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<popef::Executable>().name;
    let _: String = any::<popef::Executable>().version;
    let _: bool = any::<popef::Executable>().compressed;
    let _: popef::Payload = any::<popef::Executable>().payload;
}

fn popef_metadata() {
    implements!(popef::Metadata: Clone, Debug, Default, PartialEq, Eq);
    implements!(popef::Metadata: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<popef::Metadata>().executable;
    let _: String = any::<popef::Metadata>().version;
    let _: u32 = any::<popef::Metadata>().replication_factor;
    let _: u32 = any::<popef::Metadata>().num_ipus;
    let _: u32 = any::<popef::Metadata>().num_processes;
    let _: u32 = any::<popef::Metadata>().ipu_version;
    let _: u32 = any::<popef::Metadata>().device_iterations;
    let _: bool = any::<popef::Metadata>().is_pod;
    let _: bool = any::<popef::Metadata>().is_inference;
    let _: String = any::<popef::Metadata>().seed_handle;
    let _: Vec<popef::Anchor> = any::<popef::Metadata>().anchors;
    let _: Vec<u32> = any::<popef::Metadata>().load_programs;
    let _: Vec<u32> = any::<popef::Metadata>().main_programs;
    let _: Vec<u32> = any::<popef::Metadata>().save_programs;
    let _: Vec<(u32, String)> = any::<popef::Metadata>().program_names;
    let _: Vec<(String, String)> = any::<popef::Metadata>().engine_options;
    let _: Vec<(String, String)> = any::<popef::Metadata>().device_options;
}

fn popef_opaque() {
    implements!(popef::Opaque: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: String = any::<popef::Opaque>().name;
    let _: String = any::<popef::Opaque>().executable;
    let _: String = any::<popef::Opaque>().version;
    let _: popef::Payload = any::<popef::Opaque>().payload;
}

fn popef_packed_model() {
    implements!(popef::PackedModel: Clone, Debug, PartialEq, Eq);
    implements!(popef::PackedModel: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Vec<u8> = any::<popef::PackedModel>().onnx;
    let _: Vec<TensorSpec> = any::<popef::PackedModel>().inputs;
    let _: Vec<TensorSpec> = any::<popef::PackedModel>().outputs;
    let _: Result<Option<popef::PackedModel>> = popef::PackedModel::find(any::<&[popef::Popef]>());
}

fn popef_payload() {
    implements!(popef::Payload: Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Result<Vec<u8>> = popef::Payload::read(any::<&popef::Payload>());
}

fn popef_popef() {
    implements!(popef::Popef: Display, Clone, Debug, Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: PathBuf = any::<popef::Popef>().path;
    let _: Vec<popef::Executable> = any::<popef::Popef>().executables;
    let _: Vec<popef::Metadata> = any::<popef::Popef>().metadata;
    let _: Vec<popef::DataBlob> = any::<popef::Popef>().tensors;
    let _: Vec<popef::DataBlob> = any::<popef::Popef>().feeds;
    let _: Vec<popef::Opaque> = any::<popef::Popef>().opaques;
    let _: Result<popef::Popef> = popef::Popef::open(any::<&Path>());
    let _: Result<()> = popef::Popef::check_stamp(any::<&Path>());
    let _: bool = popef::Popef::is_popef(any::<&Path>());
}

fn popef_tensor_info() {
    implements!(popef::TensorInfo: Clone, Debug, PartialEq, Eq, Display);
    implements!(popef::TensorInfo: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe);
    let _: Vec<usize> = any::<popef::TensorInfo>().shape;
    let _: Option<DType> = popef::TensorInfo::dtype(any::<&popef::TensorInfo>());
}

fn functions() {
    let _: std::result::Result<u8, Error> = any::<Result<u8>>();
    let _: Result<bool> = claim_folder(any::<&Path>());
    let _: Result<()> = create_folder(any::<&Path>());
    let _: Result<()> = save_stored(any::<&Path>(), any::<&str>(), any::<&StoredTensor>());
    let _: Result<()> = save_tensor(any::<&Path>(), any::<&str>(), any::<&Tensor>());
    fn call_sha256(bytes: impl AsRef<[u8]>) {
        let _: String = sha256(bytes);
    }
    fn call_sha256_of_files(paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        let _: Result<String> = sha256_of_files(paths);
    }
    let _: Option<DType> = npu::dtype_from_code(any::<i32>());
    fn find_runs(path: impl AsRef<Path>) {
        let _: Result<Vec<npu::DumpRun>> = npu::find_runs(path);
    }
    let _: String = npu::mangle(any::<&str>());
    fn read_mapping(folder: impl AsRef<Path>) {
        let _: Result<HashMap<String, String>> = npu::read_mapping(folder);
    }
    let _: Result<Tensor> =
        npu::undo_layout(any::<&Tensor>(), any::<npu::Layout>(), any::<&[usize]>(), any::<npu::Layout>());
    let _: Result<Tensor> = onnx_tensor::decode_values(
        any::<DType>(),
        any::<&[usize]>(),
        any::<&[f32]>(),
        any::<&[i32]>(),
        any::<&[i64]>(),
        any::<&[f64]>(),
        any::<&[u64]>(),
    );
    let _: Result<()> = popef::write_feeds(any::<&Path>(), any::<&[FeedEntry]>());
    let _: Result<()> = popef::write_model(
        any::<&Path>(),
        any::<&str>(),
        any::<&[u8]>(),
        any::<&[TensorSpec]>(),
        any::<&[TensorSpec]>(),
    );
    let _: half::bf16 = any::<bf16>();
    let _: half::f16 = any::<f16>();
}

const _: (usize, bool, i32) = (DType::F32.size(), DType::F32.is_float(), DType::F32.onnx_code());

fn element<T: Element>(value: T) {
    let _: (DType, f64) = (T::DTYPE, value.to_f64());
    implements!(T: bytemuck::NoUninit, bytemuck::CheckedBitPattern, Send, Sync);
    let _ = (element::<bool>, element::<u8>, element::<u16>, element::<u32>, element::<u64>);
    let _ = (element::<i8>, element::<i16>, element::<i32>, element::<i64>);
    let _ = (element::<f16>, element::<bf16>, element::<f32>, element::<f64>);
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
struct OwnElement(u8);

impl Element for OwnElement {
    const DTYPE: DType = DType::U8;

    fn to_f64(self) -> f64 {
        any()
    }
}
