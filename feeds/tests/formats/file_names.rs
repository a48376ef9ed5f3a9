use accelrig_feeds::FileNames;

#[test]
fn stems_are_safe_and_distinct() {
    let mut names = FileNames::default();
    for (name, stem) in [
        ("fc.1-out_0", "fc.1-out_0"),
        ("a.b", "a.b"),
        ("a/b", "a_b"),
        ("a:b", "a_b~2"),
        ("A b", "A_b~3"),
        ("../x", "_._x"),
        ("..", "_."),
        (".", "_"),
        ("", "_~2"),
        ("-rf", "_rf"),
        ("输出", "输出"),
    ] {
        assert_eq!(names.stem_for(name), stem);
    }
    assert_eq!(names.stem_for(&"层".repeat(100)), "层".repeat(66));
    assert_eq!(names.stem_for(&"层".repeat(101)), "层".repeat(66) + "~2");
}
