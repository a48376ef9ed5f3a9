use accelrig_feeds::popef::write_model;
use accelrig_feeds::{DType, FeedFile, Tensor, TensorSpec, save_tensor};
use accelrig_testkit::{assert_refused, oracles, runner};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::{Folder, ramp, read_all, write_feed};

fn tensors() -> impl Strategy<Value = Tensor> {
    (select(DType::ALL), vec(0..4_usize, 0..4)).prop_flat_map(|(dtype, shape)| {
        let byte = 0..=if dtype == DType::Bool { 1 } else { u8::MAX };
        vec(byte, dtype.bytes_for(&shape).unwrap())
            .prop_map(move |bytes| Tensor::from_bytes(dtype, &shape, &bytes).unwrap())
    })
}

/// The name and content of a file.
type Sample = (&'static str, Vec<u8>);

/// One small file of each kind.
fn samples(folder: &Folder) -> Vec<Sample> {
    folder.python(
        "
np.save('a.npy', np.asfortranarray(ramp('int16')))
np.savez_compressed('deflated.npz', x=ramp('int16'), y=ramp('bool'))
onnx.save_tensor(helper.make_tensor('', onnx.TensorProto.INT8, [2], [1, -1]), 'typed.pb')",
    );
    save_tensor(&folder.path("raw.pb"), "x", &ramp(DType::U8)).unwrap();
    for name in ["a.npz", "a.safetensors", "a.popef"] {
        write_feed(&folder.path(name), &[("x", vec![ramp(DType::U8)]), ("y", vec![ramp(DType::F16)])]);
    }
    let anchors = [TensorSpec::fixed("x", DType::F32, &[1, 2])];
    write_model(&folder.path("model.popef"), "m", b"onnx", &anchors, &anchors).unwrap();
    let names =
        ["a.npy", "deflated.npz", "typed.pb", "raw.pb", "a.npz", "a.safetensors", "a.popef", "model.popef"];
    names.map(|name| (name, std::fs::read(folder.path(name)).unwrap())).into()
}

#[test]
fn tensors_round_trip_bit_for_bit() {
    let property = |(tensor, name, ending): (Tensor, String, &str)| {
        let folder = Folder::new();
        let path = folder.path(&format!("x.{ending}"));
        let mut expected = tensor.clone();
        if tensor.dtype() == DType::BF16 && !["pb", "safetensors"].contains(&ending) {
            let bits = tensor.as_slice::<accelrig_feeds::bf16>().unwrap().iter();
            let widened: Vec<f32> =
                bits.map(|half| f32::from_bits(u32::from(half.to_bits()) << 16)).collect();
            expected = Tensor::from_slice(tensor.shape(), &widened).unwrap();
        }
        if ["npy", "pb"].contains(&ending) {
            save_tensor(&path, &name, &tensor).unwrap();
        } else {
            expected.reset(expected.dtype(), &[&[1], tensor.shape()].concat()).unwrap();
            write_feed(&path, &[(&name, vec![tensor])]);
        }
        let name = if ending == "npy" { String::new() } else { name };
        prop_assert_eq!(read_all(&path).unwrap(), [(name, vec![expected])]);
        Ok(())
    };
    let endings = select(vec!["npy", "pb", "npz", "safetensors", "popef"]);
    runner(400).run(&(tensors(), "[a/01.:\"é ]{0,6}", endings), property).unwrap();
}

#[test]
fn every_truncation_is_refused_at_open() {
    let folder = Folder::new();
    for (name, bytes) in samples(&folder) {
        // The last two bytes of this one are its empty name, without which it is still a whole tensor.
        let needed = bytes.len() - if name == "typed.pb" { 2 } else { 0 };
        for len in 0..needed {
            let path = folder.path(&format!("{len}-{name}"));
            std::fs::write(&path, &bytes[..len]).unwrap();
            assert_refused(FeedFile::open(&path), name);
        }
    }
}

#[test]
fn corruption_gives_data_or_one_line() {
    let folder = Folder::new();
    let damage = vec((any::<Index>(), prop_oneof![any::<u8>(), Just(0), Just(255)]), 1..4);
    let property = |((name, mut bytes), damage): (Sample, Vec<(Index, u8)>)| {
        for (index, byte) in damage {
            *index.get_mut(&mut bytes) = byte;
        }
        let path = folder.path(name);
        std::fs::remove_file(&path).unwrap();
        std::fs::write(&path, bytes).unwrap();
        oracles::tensors::check(&path);
        if let Err(error) = read_all(&path) {
            assert_refused(Err::<(), _>(error), name);
        }
        Ok(())
    };
    runner(2000).run(&(select(samples(&folder)), damage), property).unwrap();
}
