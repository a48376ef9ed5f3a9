use std::collections::HashMap;

use accelrig_feeds::Result;
use accelrig_feeds::npu::read_mapping;
use accelrig_testkit::assert_refused;

const PLAIN: &str = "12345678901234567891,Add.卷积,a.1.2.3\n77.npy,b.0.5.npy\n";

fn read(content: impl AsRef<[u8]>) -> Result<HashMap<String, String>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mapping.csv"), content).unwrap();
    read_mapping(folder.path())
}

#[test]
fn a_file_that_was_saved_again_reads_the_same() {
    let expected = [("12345678901234567891", "Add.卷积,a.1.2.3"), ("77.npy", "b.0.5.npy")];
    let expected: HashMap<_, _> = expected.map(|(short, long)| (short.to_owned(), long.to_owned())).into();
    let utf16 = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        PLAIN.into(),
        format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")),
        format!("Long names\nhash,name\n,\n{}", PLAIN.replace('\n', ",note\r")),
        "sep=;\n\"12345678901234567891\";\"Add.卷积,a.1.2.3\";;\n 77.npy ; b.0.5.npy".into(),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(read(content).unwrap(), expected);
    }
    assert!(read_mapping(tempfile::tempdir().unwrap().path()).unwrap().is_empty());
}

#[test]
fn what_a_spreadsheet_destroyed_is_named() {
    assert_refused(read("1.23457E+19,Add.a.1.2.3"), "line 1: \"1.23457E+19\" is not the name of a file");
    assert_refused(read("12345678901234500000,Add.a.1.2.3"), "spreadsheet");
    assert_refused(read(b"1,Add.\xbe\xed.1.2.3"), "UTF-8");
    assert_refused(read("1,Add.a.1.2.3\n1,Add.b.1.2.3"), "line 2: \"1\" has a second name");
    assert_refused(read("0,55,Add.a.1.2.3"), "column before");
    assert_refused(read("55"), "no true name");
    assert_refused(read(b"PK\x03\x04"), "spreadsheet");
}
